"""The meaning of each parameter, argument and attribute, for `help()`, `--help` and the manual.

After a change here or in a public docstring, `python -m docs.fill` renews the manual's tables.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

_Described = TypeVar("_Described", bound=Callable)


def _unwrapped(**texts: str) -> dict[str, str]:
    """Return each text on one line."""
    return {name: " ".join(text.split()) for name, text in texts.items()}


TREES = _unwrapped(
    n_estimators="""The number of trees. Each tree serves all classes or targets. By default, quick
        trial fits on held-out rows choose it.""",
    learning_rate="""The factor by which each tree is scaled, above 0 and up to 1. By default it is
        chosen together with the number of trees.""",
    n_models="""Train this many models with different seeds, and keep their mean as one model. They
        all get the same settings, and each has `n_estimators` trees.""",
    max_depth="""The greatest depth of a tree, from 1 to 16; usually 6. If `max_leaves` limits the
        tree, it may be up to 64, which is the usual value for leaf-wise trees.""",
    max_leaves="""The greatest number of leaves in a tree, from 2 to 65,536. Unless you also set
        `grow_policy`, it selects leaf-wise trees. `grow_policy="lossguide"` alone gives 31 leaves.
        With None, only `max_depth` limits the tree.""",
    grow_policy="""How trees grow. `"symmetric"` uses one split for a whole level, as CatBoost does.
        `"depthwise"` gives each node its own split, level by level, as XGBoost does. `"lossguide"`
        splits the leaves that gain most, as LightGBM does. Trees are usually symmetric, but a fit
        of few trees, or a large table with little noise, gets one of the others.""",
    boosting_type="""`"plain"`, which is usual, or `"ordered"`, in which splits are scored on rows
        that did not fit their leaves. Target statistics are ordered in both modes.""",
    score_function="""How splits are scored: by `"gain"`, which is usual, or by `"cosine"`, which
        overfits less and learns more slowly.""",
    reg_lambda="""The L2 penalty on leaf values, which is added to each leaf's sum of hessians. It
        is usually 10, and less for a small table, a fit of few trees, or a loss with small
        hessians.""",
    reg_alpha="""The L1 penalty on leaf values. Each leaf's sum of gradients is moved this far
        toward 0.""",
    shrink_to_parent="""With True, which is usual, `reg_lambda` pulls a leaf's value toward its
        parent's. With False it pulls toward 0, as in other libraries.""",
    min_split_gain="""The least gain for which a split is made. The gain is `G²/(H+λ)` of the
        children minus that of the parent. In a symmetric tree it is summed over the level.""",
    min_child_weight="""The least sum of hessians in a leaf; usually 0. A symmetric tree cannot
        refuse a split for one light leaf, so it treats that leaf as empty.""",
    min_samples_leaf="""The least number of rows in a leaf; usually 1. As in LightGBM, the rows are
        estimated from the hessians. Above 1 it selects leaf-wise or depthwise trees, unless you ask
        for symmetric ones, which treat a smaller leaf as empty.""",
    subsample="The fraction of the rows that each tree is trained on; usually 1.",
    colsample_bytree="The fraction of the features that each tree may use; usually 1.",
    colsample_bylevel="""The fraction of the features that each level of a tree may use; usually
        0.5.""",
    random_strength="""The strength of the random noise that is added to the scores of splits;
        usually 2. The noise fades as the model grows.""",
    newton_steps="""The number of Newton steps that fit each leaf's value; usually 1. It must be 1
        for squared error, absolute error, quantiles, ranking and a loss of your own.""",
    max_bin="The greatest number of bins for a numeric column, from 2 to 255.",
    max_ctr_complexity="""The greatest number of columns in a combination of categories, from 1 to
        8; usually 4. With 1, there are no combinations.""",
    rotated_splits="""Whether trees may split on sums and differences of two numeric columns;
        usually True.""",
    date_instants="""With True, which is usual, trees may split a date column at any point in time.
        With False they may only divide it into six periods. They can always split on its month,
        day, weekday and hour.""",
)
LOSSES = _unwrapped(
    loss="""The loss to minimise. A regressor takes `"squared_error"`, `"absolute_error"`,
        `"quantile"`, `"huber"`, `"poisson"`, `"gamma"`, `"tweedie"`, `"gaussian"`, `"aft"` or
        `"log_loss"`. A classifier takes `"log_loss"`, `"exponential"` or `"savage"`. Both also take
        a function `(y, raw) -> (gradient, hessian)`.""",
    quantile="""For the quantile loss, the quantile to predict, such as 0.9, or an ascending list of
        them. The predictions of several quantiles never cross.""",
    quantile_shift="""A constant that is added to each predicted quantile. By default, trials choose
        it so that the right fraction of held-out rows falls below the prediction, even if you set
        `n_estimators`.""",
    huber_delta="""The residual at which the Huber loss turns from squared to linear, in the
        target's units. By default it is the target's median absolute deviation.""",
    tweedie_power="The variance power of the Tweedie loss, from 1 to 2; by default 1.5.",
    aft_loss_distribution="""For censored times, the distribution of the noise in the logarithm of a
        time: `"normal"`, which is the default, `"logistic"`, or `"extreme"`, which gives Weibull
        times.""",
    aft_loss_distribution_scale="""For censored times, the scale of the noise in the logarithm of a
        time. By default a few trials fit it to held-out rows, even if you set `n_estimators`.""",
    class_weight="""A weight for each class, as a dict or a Series by label, or `"balanced"` to give
        all classes the same total weight. It affects both training and early stopping.""",
)
DATA = _unwrapped(
    cat_features="""The columns to read only as categories, such as numbers that are codes. Give
        names, positions or a mask. Text and categorical types are recognised without it.""",
    text_features="""The columns to read only as free text. Give names, positions or a mask. Columns
        of words are recognised without it.""",
    has_time="""True says that the rows are in time order: target statistics then use only earlier
        rows, and the last rows are held out. False says that their order means nothing. `"auto"`
        looks for signs of an order, and then also checks the score on later rows.""",
    monotone_constraints="""The direction in which the prediction must follow a column: 1 for up, -1
        for down, or 0 for either. Give a dict such as `{"price": -1}`, or one value for each
        column. It does not work for unordered categories, or with more than two classes.""",
    interaction_constraints="""Lists of the columns that may appear together in one branch of a
        tree, or `"no_interactions"`. The columns that you do not list form one more group.""",
)
WATCHING = _unwrapped(
    eval_metric="""What to measure on held-out rows: a name, a metric or scorer of scikit-learn, a
        `CustomMetric`, or a list of these. The last one decides when to stop. By default it is the
        loss.""",
    early_stopping_rounds="""Stop after this many trees without an improvement, and cut the model at
        its best tree. The last metric on the last evaluation set decides. Unless you set
        `n_estimators`, the fit may grow up to 10,000 trees.""",
    validation_fraction="""The fraction of the rows to hold out as the evaluation set, in place of
        `eval_set`. If early stopping has no other rows to watch, it is 0.1.""",
    validation_split="""Which rows are held out for trials, `validation_fraction` and `cv`:
        `"random"` rows, blocks of `"adjacent"` rows, or the `"last"` rows. `"auto"` takes random
        rows, and also checks a more cautious split if the rows seem to depend on each other.""",
    cv="""Also cross-validate the model's settings. Give a number of folds, which follow
        `validation_split` and `groups`, a splitter of scikit-learn, or a list of `(train, test)`
        rows. The model itself is still trained on all rows.""",
    return_train_score="""Also log the metrics on the training rows, as `evals_result_["train"]`. It
        costs as much as an evaluation set of that size, and changes no tree.""",
    callbacks="""A list of functions that are called with a `Progress` after each tree. One that
        returns True stops the fit. They are not called for trials or for the folds of `cv`. Trials
        may use up to half of a `TimeLimit`.""",
    checkpoint_path="""A file in which the fit saves its progress. If the fit is killed, the same
        call resumes from the file, which is deleted at the end. A path that cannot be written is
        refused before training; a later failure to write only warns.""",
    checkpoint_interval="The number of seconds between two checkpoints.",
    random_state="The seed of every random draw. None means 0, so a fit is always repeatable.",
    device="""Where to train: `"cpu"`, `"cuda"`, or a card such as `"cuda:1"`. A GPU that cannot be
        used is then an error. `"auto"` uses a GPU that passes its self-test, and otherwise the CPU,
        with a warning if there is a GPU.""",
    n_jobs="""The number of CPU threads; by default all that the process may use. It never changes
        the model.""",
    verbose="""How to show progress. A terminal or a notebook gets a progress bar. Elsewhere None is
        silent, a number logs a line to standard error after every so many trees, and True means
        100. False, 0 and negative numbers are silent everywhere.""",
)
PARAMETERS = TREES | LOSSES | DATA | WATCHING
ENCODER = _unwrapped(
    smooth="""The weight of the prior, counted in rows: 0 or more. Even with 0, the first row of a
        level gets the prior.""",
    target_type="""Whether `y` is `"continuous"` or `"categorical"`. `"auto"` treats it as
        continuous if it holds floats, or more than 10 different whole numbers.""",
    has_time="""With True, each row is encoded by the rows before it in the table. With False the
        order is random.""",
    random_state=WATCHING["random_state"],
    device=WATCHING["device"],
)
ARGUMENTS = _unwrapped(
    X="""The table: a frame, an array, a sparse matrix, a dict of columns, a list of rows, a Parquet
        path or a Dask collection. Prediction also takes one row, as a dict or a pandas Series.""",
    y="""The target of each row, or several columns of targets, in which NaN marks a missing one.
        Named columns are matched by name, and text such as `$2.39` is read as a number. If `X` is a
        path or a Dask frame, `y` and the other arguments with a value for each row may be names of
        its columns.""",
    sample_weight="""A weight for each row. Weights are scaled to a mean of 1, so a weight of 2 is
        not quite the same as a repeated row. Rows of weight 0 have no effect on the model. A ranker
        also takes one weight for each query, as a dict or Series by id, or as an array if the ids
        first appear in ascending order.""",
    groups="""A label for each row, such as its customer, if the model will be used on new groups. A
        group's rows are held out together, and do not see each other's targets.""",
    group_id="The query of each row. Rows may come in any order.",
    offset="""A value for each row that is added to the raw output, such as the logarithm of an
        exposure. A model that was trained with an offset needs one to predict. Pass 0 to predict
        without one, which gives the rate for one unit of exposure.""",
    eval_set="""A pair `(X, y)` to validate on, or a list of pairs. The last pair decides when to
        stop.""",
    sample_weight_eval_set="""The weights of the evaluation set, or a list with an entry for each
        set.""",
    offset_eval_set="The offsets of the evaluation set, or a list with an entry for each set.",
    group_id_eval_set="The queries of the evaluation set, or a list with an entry for each set.",
    X_val="""With `y_val`, one evaluation set under scikit-learn's names, which a `Pipeline` can
        transform.""",
    y_val="The targets of `X_val`.",
    sample_weight_val="The weights of `X_val`.",
    init_model="""A `Model`, a fitted estimator or a model file, to which the new trees are added.
        `X` may have columns that it lacks. If the estimator's monotone or interaction constraints
        are None, those of `init_model` apply. If they are set, `init_model` must already satisfy
        them.""",
    n_trees="Use only this many of the first trees; by default all.",
    return_std="For the Gaussian loss, return both the mean and the standard deviation.",
    path="""The file. When it is written, an existing file is replaced only once the new one is
        complete.""",
)
ATTRIBUTES = _unwrapped(
    model_="The trained `Model`.",
    columns_="How each column is read, and whether it is used.",
    params_="""The settings that the fit used, including those that it chose. Set them as parameters
        to train the same model again without choosing them.""",
    device_="The device that trained the model; None after `load_model`.",
    n_estimators_="The number of trees in the model.",
    best_iteration_="""The tree with the best score on the last evaluation set, or without one the
        last tree. It counts from 0, and does not count the trees of `init_model`.""",
    evals_result_="""Each metric on each evaluation set after each tree, as `{"validation_0":
        {"rmse": [...]}}`.""",
    learning_curves_="""The held-out scores of the trial that chose the number of trees, and of each
        fold of `cv`, as `{"trials": {"trees": [...], "scores": {"rmse": [...]}}, "fold_0":
        ...}`.""",
    cv_scores_="""With `cv`, each metric on each fold, as `{"rmse": [...]}`.""",
    oof_predictions_="""With `cv`, each row's prediction from the fold that held it out; for a
        classifier, its probabilities. It is NaN for a row that no fold held out, or whose weight is
        0.""",
    validation_scores_="""The model's metrics on the last evaluation set. Without one, they are the
        means over `cv`, or else the trials' estimates. If a more cautious split scored clearly
        worse, they are that split's. It is empty if no rows were held out, if a fit with only the
        trials' estimates was cut short, or if `init_model` may have seen the held-out rows.""",
    validation_split_="""Which rows were held out and why, with the scores of each split that was
        tried. It is None if there are no scores.""",
    oob_improvement_="""With `subsample` under 1, how much each tree lowered the loss of the rows
        that it was not trained on. Ranking and a loss of your own have none.""",
    feature_importances_="Each column's fraction of the total gain of all splits.",
    n_features_in_="The number of columns.",
    feature_names_in_="The names of the columns, if `X` had any.",
    classes_="A classifier's labels.",
)
PARAMETERS_HEADING = "\n\nParameters\n----------\n"


def with_arguments(method: _Described) -> _Described:
    """Add to a method's docstring what its arguments mean."""
    names = [name for name in inspect.signature(method).parameters if name in ARGUMENTS]
    method.__doc__ = summary(method) + PARAMETERS_HEADING + _entries(names, ARGUMENTS)
    return method


def described_as(original: Callable) -> Callable[[_Described], _Described]:
    """Return a decorator that gives a method the docstring of `original`, which does the same."""

    def describe(method: _Described) -> _Described:
        method.__doc__ = summary(original)
        return with_arguments(method)

    return describe


def with_parameters(
    meanings: Mapping[str, str], attributes: Mapping[str, str] | None = None
) -> Callable[[_Described], _Described]:
    """Return a decorator that lists a class's parameters and attributes in its docstring."""

    def describe(kind: _Described) -> _Described:
        parameters = inspect.signature(kind).parameters
        names = [name for name in meanings if name in parameters]
        text = summary(kind) + PARAMETERS_HEADING
        for name in names:
            text += _entry(f"{name} : default={parameters[name].default!r}", meanings[name])
        if attributes:
            text += "\nAttributes\n----------\n" + _entries(attributes, attributes)
        kind.__doc__ = text
        return kind

    return describe


def summary(described: object) -> str:
    """Return a docstring as it was written, without the arguments that were added to it."""
    return inspect.cleandoc(described.__doc__ or "").partition(PARAMETERS_HEADING)[0]


def _entries(names: Iterable[str], meanings: Mapping[str, str]) -> str:
    return "".join(_entry(name, meanings[name]) for name in names)


def _entry(heading: str, meaning: str) -> str:
    return f"{heading}\n{textwrap.indent(textwrap.fill(meaning, 88), '    ')}\n"
