"""What each public name means, written once for `help()`, the command line and the manual.

After a change here or in a public docstring, `python -m docs.fill` renews the manual's tables.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

_Described = TypeVar("_Described", bound=Callable)

TREES = {
    "n_estimators": (
        "The number of trees. One tree serves all classes or targets. Trials choose it."
    ),
    "learning_rate": "The share of each tree that is added, above 0 and up to 1. Trials choose it.",
    "n_models": (
        "Train so many models that differ in their seeds, and keep their mean as one model. They "
        "share one set of trials, and each has `n_estimators` trees."
    ),
    "max_depth": "From 1 to 16; usually 6. With `max_leaves` it may be up to 64, and usually is.",
    "max_leaves": (
        'From 2 to 65,536. Setting it alone selects `"lossguide"`, for which it is usually 31. '
        "None leaves the bound to `max_depth`."
    ),
    "grow_policy": (
        '`"symmetric"`, the usual one, has one split a level. `"depthwise"` has one a node, and '
        'grows level by level. `"lossguide"` splits the leaves that gain most, up to `max_leaves`. '
        "A short fit or a large, clean table gets one of the last two."
    ),
    "boosting_type": (
        '`"plain"`, the usual one, or `"ordered"`. Target statistics are ordered in both.'
    ),
    "score_function": (
        '`"gain"`, the usual one, or `"cosine"`, which resists over-training and fits more slowly.'
    ),
    "reg_lambda": "Added to each leaf's hessian; usually 10, and less if hessians are small.",
    "reg_alpha": "Taken off the size of each leaf's sum of gradients, as an L1 penalty.",
    "shrink_to_parent": (
        "Whether `reg_lambda` pulls a leaf toward its parent's value, as is usual. With False it "
        "pulls toward 0, as in other libraries."
    ),
    "min_split_gain": (
        "The least `G²/(H+λ)` of the children minus the parent's; for a symmetric tree, summed "
        "over the level."
    ),
    "min_child_weight": (
        "The least sum of hessians in a leaf; usually 0. A symmetric tree cannot refuse a lighter "
        "leaf, and gives it no value of its own."
    ),
    "min_samples_leaf": (
        "The least rows in a leaf; usually 1. As in LightGBM, a child's rows are estimated from "
        "its part of its parent's hessians. A symmetric tree gives a smaller leaf no value of its "
        "own."
    ),
    "subsample": "The share of rows for each tree; usually 1.",
    "colsample_bytree": "The fraction of the features that each tree may use; usually 1.",
    "colsample_bylevel": "The share of features for each level; usually 0.5.",
    "random_strength": "Noise on split scores, which fades as the model grows; usually 2.",
    "newton_steps": (
        "For each leaf; usually 1. Not for squared error, quantiles, ranking or your own loss."
    ),
    "max_bin": "The most bins of a numeric column, from 2 to 255.",
    "max_ctr_complexity": "The most columns in a combination; usually 4, and 1 turns them off.",
    "rotated_splits": (
        "Whether trees may split sums and differences of two numeric columns; usually True."
    ),
    "date_instants": (
        "Whether trees may split a date anywhere, as is usual, or only into six eras. Its "
        "calendar parts are always used."
    ),
}
LOSSES = {
    "loss": (
        'For a regressor `"squared_error"`, `"absolute_error"`, `"quantile"`, `"huber"`, '
        '`"poisson"`, `"gamma"`, `"tweedie"`, `"gaussian"`, `"aft"` or `"log_loss"`. For a '
        'classifier `"log_loss"`, `"exponential"` or `"savage"`. Or a function `(y, raw) -> '
        "(gradient, hessian)`."
    ),
    "quantile": "For the quantile loss: a level, or ascending levels, which never cross.",
    "quantile_shift": (
        "Added to each quantile. Trials set it to cover that share of the held-out rows, even with "
        "`n_estimators` set."
    ),
    "huber_delta": "In the target's units; by default its median absolute deviation.",
    "tweedie_power": "From 1 to 2; by default 1.5.",
    "aft_loss_distribution": (
        'Of the logarithm of a time about its median: `"normal"`, the default, `"logistic"`, '
        'or `"extreme"`, which makes the time Weibull\'s.'
    ),
    "aft_loss_distribution_scale": (
        "The scale of that distribution. By default a few trials fit it to held-out rows, even "
        "with `n_estimators` set."
    ),
    "class_weight": (
        'A dict or a Series by label, or `"balanced"`. It steers training and stopping.'
    ),
}
DATA = {
    "cat_features": (
        "Names, positions or a mask of the columns to read only as categories, such as "
        "numbers that are codes. Text and categorical types need no listing."
    ),
    "text_features": (
        "Names, positions or a mask of the columns to read only as free text. Words are "
        "recognised without it."
    ),
    "has_time": (
        "True keeps the rows' order as the permutation, and holds out the last rows. False "
        'denies any order. `"auto"` looks for one.'
    ),
    "monotone_constraints": (
        '`{"price": -1}`, or -1, 0 or 1 for each column. Not for categories without an order, '
        "or more than two classes."
    ),
    "interaction_constraints": (
        'Lists of columns that may meet in a branch, or `"no_interactions"`. Unlisted columns '
        "form one more group."
    ),
}
WATCHING = {
    "eval_metric": (
        "A name, a metric or scorer of scikit-learn, a `CustomMetric`, or a list, of which the "
        "last decides. By default the loss's own."
    ),
    "early_stopping_rounds": (
        "Stop after so many trees without a better last metric on the last set, and keep the "
        "best. Without `n_estimators`, up to 10,000 trees."
    ),
    "validation_fraction": (
        "The share of rows to hold out in place of `eval_set`; 0.1 if early stopping needs one."
    ),
    "validation_split": (
        'Which rows trials, `validation_fraction` and `cv` hold out: `"random"` ones, `"adjacent"` '
        'runs of them, or the `"last"`. `"auto"` takes random ones, and is cautious if rows seem '
        "to depend on each other."
    ),
    "cv": (
        "Also cross-validate: a number of folds, which follow `validation_split` and `groups`, a "
        "splitter of scikit-learn, or a list of `(train, test)` rows. The model trains on all rows."
    ),
    "return_train_score": (
        'Also log the metrics on the training rows, as `evals_result_["train"]`. It costs as '
        "much as an evaluation set of that size, and changes no tree."
    ),
    "callbacks": (
        "Functions that get a `Progress` after each tree, and stop the fit by returning True. "
        "They see neither folds nor trials, which get up to half of a `TimeLimit`."
    ),
    "checkpoint_path": (
        "A file that the fit saves itself to, resumes from, and deletes at the end. A path "
        "that cannot be written is refused first; a later failure only warns."
    ),
    "checkpoint_interval": "Seconds between two checkpoints.",
    "random_state": "The seed of every random draw. None is 0.",
    "device": (
        '`"auto"` takes a GPU that passes its check, and warns of one that does not. `"cuda"` '
        'and `"cuda:1"` raise instead. Or `"cpu"`.'
    ),
    "n_jobs": "CPU threads; by default all that the container may use. It never changes the model.",
    "verbose": (
        "A terminal or a notebook gets a bar with the watched metric. Elsewhere None is silent, "
        "a number logs every so many trees to standard error, and True every 100. False, 0 or "
        "less is silent everywhere."
    ),
}
PARAMETERS = TREES | LOSSES | DATA | WATCHING
ENCODER = {
    "smooth": (
        "The weight of the prior, 0 or more. With 0, a level's first row still gets the prior."
    ),
    "target_type": (
        '`"continuous"`, `"categorical"`, or `"auto"`, which takes floats as continuous, and '
        "whole numbers of over 10 values."
    ),
    "has_time": "True keeps the rows' order, in place of a random one.",
    "random_state": WATCHING["random_state"],
    "device": WATCHING["device"],
}
ARGUMENTS = {
    "X": (
        "A frame, an array, a sparse matrix, a dict of columns, a list of rows, a Parquet path "
        "or a Dask collection. To predict, also one row as a dict or a pandas Series."
    ),
    "y": (
        "A target for each row, or several columns of them, in which NaN is a gap. Named columns "
        "are matched by name, and text such as `$2.39` is read as a number. With a path "
        "or a Dask frame, it and the other arguments by row may name columns."
    ),
    "sample_weight": (
        "A weight for each row. They are scaled to a mean of 1, so 2 is not the same as a "
        "repeated row. Rows of weight 0 leave no trace. A ranker also takes one for each "
        "query: a dict or Series by id, or an array if the ids first appear in ascending order."
    ),
    "groups": (
        "Marks rows that belong together, such as a customer's, where the model is for new groups."
    ),
    "group_id": "The query of each row. Rows may come in any order.",
    "offset": (
        "Added to the raw output, such as the logarithm of an exposure. A model that was "
        "trained with one needs one to predict; 0 asks for the rate."
    ),
    "eval_set": "A pair `(X, y)` to validate on, or a list of pairs, of which the last decides.",
    "sample_weight_eval_set": (
        "The weights of one evaluation set, or a list with an entry for each."
    ),
    "offset_eval_set": "The offsets of one evaluation set, or a list with an entry for each.",
    "group_id_eval_set": "The queries of one evaluation set, or a list with an entry for each.",
    "X_val": (
        "With `y_val`, one evaluation set as scikit-learn spells it, which a `Pipeline` can "
        "transform."
    ),
    "y_val": "The targets of `X_val`.",
    "sample_weight_val": "The weights of `X_val`.",
    "init_model": (
        "A `Model`, a fitted estimator or a file, to which the new trees are added. It may "
        "lack some of the columns. Its monotone and interaction constraints pass on where the "
        "estimator's are None; it must itself keep any that are set."
    ),
    "n_trees": "Use only so many of the first trees; by default all.",
    "return_std": "For the Gaussian loss: give the mean and the standard deviation.",
    "path": (
        "The file. If it is written, one that is already there stays whole until the new one is."
    ),
}
ATTRIBUTES = {
    "model_": "The `Model`.",
    "columns_": "How each column is read, and whether it is used.",
    "params_": "The settings that were chosen. Passing `**params_` gives the same model.",
    "device_": "Where it was trained; None after `load_model`.",
    "n_estimators_": "The trees in the model.",
    "best_iteration_": "The best new tree, counted from 0.",
    "evals_result_": 'Each metric after each tree: `{"validation_0": {"rmse": [...]}}`.',
    "learning_curves_": (
        'The held-out scores of the trial that chose the length, and of each fold: `{"trials": '
        '{"trees": [...], "scores": {"rmse": [...]}}, "fold_0": ...}`.'
    ),
    "cv_scores_": 'With `cv`, each metric on each fold: `{"rmse": [...]}`.',
    "oof_predictions_": (
        "With `cv`, each row's prediction, or a classifier's probabilities, by the fold that held "
        "it out. NaN for a row that none did, or of weight 0."
    ),
    "validation_scores_": (
        "The model's metrics on the last set; without one, the mean over `cv`, or else what "
        "trials expect of it. Empty if there were none, if the fit was cut short, or if "
        "`init_model` may have seen those rows."
    ),
    "validation_split_": (
        "Which rows were held out and why, and the scores of each hold-out that was tried; None "
        "if there are no scores."
    ),
    "oob_improvement_": (
        "With `subsample` under 1, what each tree gained on the rows that it left out. Not for "
        "ranking or your own loss."
    ),
    "feature_importances_": "Each column's share of the gain of all splits.",
    "n_features_in_": "The number of columns.",
    "feature_names_in_": "Their names, if X had any.",
    "classes_": "A classifier's labels.",
}
PARAMETERS_HEADING = "\n\nParameters\n----------\n"


def with_arguments(method: _Described) -> _Described:
    """Add to a method's docstring what its arguments mean."""
    names = [name for name in inspect.signature(method).parameters if name in ARGUMENTS]
    method.__doc__ = summary(method) + PARAMETERS_HEADING + _entries(names, ARGUMENTS)
    return method


def described_as(original: Callable) -> Callable[[_Described], _Described]:
    """For a method that does what another does."""

    def describe(method: _Described) -> _Described:
        method.__doc__ = summary(original)
        return with_arguments(method)

    return describe


def with_parameters(
    meanings: Mapping[str, str], attributes: Mapping[str, str] | None = None
) -> Callable[[_Described], _Described]:
    """Add to a class's docstring what its constructor takes, and what a fit leaves."""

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
    """A docstring as it was written."""
    return inspect.cleandoc(described.__doc__ or "").partition(PARAMETERS_HEADING)[0]


def _entries(names: Iterable[str], meanings: Mapping[str, str]) -> str:
    return "".join(_entry(name, meanings[name]) for name in names)


def _entry(heading: str, meaning: str) -> str:
    return f"{heading}\n{textwrap.indent(textwrap.fill(meaning, 88), '    ')}\n"
