import inspect
import pydoc
from functools import partial

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import gpuboost
from gpuboost import (
    GPUBoostClassifier,
    GPUBoostRanker,
    GPUBoostRegressor,
    other_libraries,
    parameter_docs,
)
from tests.tables import content, linear

X, Y = linear(60)


def test_every_foreign_name_of_a_call_is_translated_at_once():
    with pytest.raises(TypeError) as caught:
        GPUBoostClassifier(iterations=5, l2_leaf_reg=1, auto_class_weights="Balanced", eval_set=1)
    words = [
        "calls it n_estimators",
        "calls it reg_lambda",
        'class_weight="balanced"',
        "eval_set to fit",
    ]
    assert all(
        word in line for word, line in zip(words, str(caught.value).splitlines(), strict=True)
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda m: m.fit(X, Y, early_stopping_rounds=5),
            "early_stopping_rounds to the constructor",
        ),
        (lambda m: m.fit(X, Y, verbose_eval=5), "verbose to the constructor"),
        (lambda m: m.fit(X, Y, base_margin=Y), "calls it offset"),
        (lambda m: m.fit(X, Y, use_best_model=True), "early_stopping_rounds"),
        (lambda m: m.predict(X, ntree_end=3), "calls it n_trees"),
        (lambda m: m.predict(X, output_margin=True), "predict_raw"),
        (lambda m: GPUBoostRanker().fit(X, Y, qid=Y), "calls it group_id"),
        (lambda m: GPUBoostRanker(objective="rank:ndcg"), "This estimator has no loss"),
        (lambda m: GPUBoostRegressor(max_dept=3), "Did you mean max_depth"),
        (lambda m: GPUBoostRegressor(num_leafs=3), "mean num_leaf.* calls it max_leaves"),
        (lambda m: GPUBoostRegressor(text_of_trees=3), "help.. lists"),
        (lambda m: GPUBoostRegressor(extra_trees=True), "no random thresholds"),
        (lambda m: GPUBoostRegressor(ignored_features=[0]), "Drop those columns"),
        (lambda m: GPUBoostRegressor(tree_method="hist"), "always grown from histograms"),
        (lambda m: GPUBoostRegressor(missing=-999), "Put NaN in the place"),
        (lambda m: GPUBoostRegressor(num_iteration=5), "calls it n_estimators"),
        (lambda m: m.predict(X, num_iteration=5), "calls it n_trees"),
        (lambda m: m.fit(X, Y, callbacks=[]), "set early_stopping_rounds.* to the constructor"),
    ],
)
def test_a_misplaced_argument_is_shown_its_place(call, words):
    with pytest.raises(TypeError, match=words):
        call(GPUBoostRegressor())


@pytest.mark.parametrize(
    ("settings", "ours"),
    [
        ({"depth": 3}, "max_depth"),
        ({"loss": "RMSE"}, "'squared_error'"),
        ({"loss": "reg:absoluteerror"}, "'absolute_error'"),
        ({"loss": "Quantile:alpha=0.9"}, "'quantile', with quantile="),
        ({"grow_policy": "SymmetricTree"}, "'symmetric'"),
        ({"device": "GPU"}, "'cuda'"),
        ({"eval_metric": "l1"}, "'mae'"),
    ],
)
def test_a_foreign_choice_gets_ours(settings, ours):
    with pytest.raises(ValueError, match=f"gpuboost calls it {ours}"):
        GPUBoostRegressor().set_params(**settings).fit(X, Y, eval_set=(X, Y))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"max_depth": -1}, "set max_leaves"),
        ({"boosting_type": "dart"}, "no DART"),
        ({"eval_metric": "mse"}, "'rmse', which orders models alike"),
        ({"loss": "reg:pseudohubererror"}, "nearest is 'huber'"),
        ({"callbacks": [object()]}, "a function of a Progress"),
    ],
)
def test_a_choice_with_no_equal_is_told_the_difference(settings, words):
    with pytest.raises(ValueError, match=words):
        GPUBoostRegressor(**settings).fit(X, Y, eval_set=(X, Y))


def test_every_translation_leads_to_one_of_our_names():
    ours = parameter_docs.PARAMETERS.keys() | parameter_docs.ARGUMENTS.keys()
    homes = {
        *other_libraries._SAME_MEANING.values(),
        *(home for home, _ in other_libraries._OTHER_MEANING.values()),
    }
    theirs = [
        *other_libraries._SAME_MEANING,
        *other_libraries._OTHER_MEANING,
        *other_libraries._WITHOUT_COUNTERPART,
    ]
    assert homes <= ours and ours & set(theirs) == {"callbacks"} and len(set(theirs)) == len(theirs)


def keywords_of(library):
    """All that its estimators take, and for LightGBM the main name of every other parameter."""
    module = pytest.importorskip(library)
    prefix = {"catboost": "CatBoost", "lightgbm": "LGBM", "xgboost": "XGB"}[library]
    kinds = [getattr(module, prefix + task) for task in ("Classifier", "Regressor", "Ranker")]
    kinds += [getattr(module, prefix + "Model")] if library != "catboost" else []
    functions = [getattr(kind, name) for kind in kinds for name in ("__init__", "fit", "predict")]
    names = {name for one in functions for name in inspect.signature(one).parameters}
    if library == "lightgbm":
        names |= module.basic._ConfigAliases._get_all_param_aliases().keys()
    return names - {"self", "kwargs"}


@pytest.mark.parametrize("library", ["catboost", "lightgbm", "xgboost"])
def test_every_keyword_of_a_peer_has_advice_that_is_no_guess(library):
    advice = {name: other_libraries.advice(name, "fit", ()) for name in keywords_of(library)}
    assert len(advice) > 50
    assert [name for name, words in advice.items() if words.startswith(("Did", "help"))] == []


@pytest.mark.parametrize(
    ("library", "theirs"),
    [
        ("lightgbm", {"num_leaves": 3}),
        ("lightgbm", {"min_child_samples": 40}),
        ("lightgbm", {"min_sum_hessian_in_leaf": 12}),
        ("lightgbm", {"lambda_l1": 4}),
        ("lightgbm", {"lambda_l2": 30}),
        ("lightgbm", {"min_gain_to_split": 6}),
        ("xgboost", {"gamma": 6}),
        ("xgboost", {"eta": 0.4}),
    ],
)
def test_a_renamed_parameter_gives_the_peers_trees(library, theirs):
    """Each value of a column has a bin of its own, so all libraries try the same splits."""
    module, rng = pytest.importorskip(library), np.random.default_rng(0)
    table = rng.integers(1, 7, (400, 3)) * 1.0
    labels = table @ [1, -0.6, 0.3] + rng.logistic(size=400) > 3.5
    common = {"n_estimators": 1, "max_depth": 3, "n_jobs": 1}
    if library == "lightgbm":
        peer = partial(module.LGBMClassifier, learning_rate=1, min_child_samples=1, verbose=-1)
    else:
        peer = partial(module.XGBClassifier, min_child_weight=0, reg_lambda=0)
        theirs = {"eta": 1} | theirs
    plain = {"learning_rate": 1, "reg_lambda": 0, "min_samples_leaf": 1, "min_child_weight": 0}
    plain |= {"random_strength": 0, "rotated_splits": False, "shrink_to_parent": False}
    plain |= {"subsample": 1, "colsample_bylevel": 1, "colsample_bytree": 1}
    renamed = {other_libraries.our_name(name): value for name, value in theirs.items()}
    ours = GPUBoostClassifier(grow_policy="lossguide", **common, **plain | renamed)
    unset = {"eta": 1} if library == "xgboost" else {}
    found, expected, without = (
        one.fit(table, labels).predict_proba(table)
        for one in (ours, peer(**common, **theirs), peer(**common, **unset))
    )
    assert found == pytest.approx(expected, abs=1e-3) and np.abs(expected - without).max() > 0.02


def test_the_advice_on_the_least_rows_of_a_leaf_lets_a_rare_class_be_learnt():
    table, signal = linear(6_000)
    labels = signal + np.random.default_rng(1).normal(size=6_000) > 5.7  # 1% of the rows
    renamed = {other_libraries.our_name("min_child_samples"): 50}
    model = GPUBoostClassifier(n_estimators=30, **renamed).fit(table[:3_000], labels[:3_000])
    assert roc_auc_score(labels[3_000:], model.predict_raw(table[3_000:])) > 0.94


@pytest.mark.parametrize(
    ("library", "container"),
    [("catboost", "Pool"), ("lightgbm", "Dataset"), ("xgboost", "DMatrix")],
)
def test_a_peers_container_is_told_what_to_pass(library, container):
    rows = getattr(pytest.importorskip(library), container)(X, Y)
    model = GPUBoostRegressor(n_estimators=1).fit(X, Y)
    for call in (
        lambda: model.fit(rows),
        lambda: model.fit(X, Y, eval_set=rows),
        lambda: model.fit(X, Y, eval_set=[rows]),
        lambda: model.predict(rows),
        lambda: model.model_.shap_values(rows),
    ):
        with pytest.raises(TypeError, match=f"cannot read a {container}. Pass the frame"):
            call()


def test_a_callback_of_lightgbm_is_refused_before_the_fit():
    callbacks = [pytest.importorskip("lightgbm").early_stopping(5)]
    with pytest.raises(TypeError, match="set early_stopping_rounds"):
        GPUBoostRegressor(callbacks=callbacks).fit(X, Y)


def test_choices_match_in_any_letter_case():
    choices = {
        "loss": "Exponential",
        "eval_metric": "AUC",
        "boosting_type": "Ordered",
        "grow_policy": "Depthwise",
        "score_function": "Cosine",
        "class_weight": "Balanced",
        "device": "CPU",
        "max_depth": "Auto",
    }
    lower = {name: choice.lower() for name, choice in choices.items()}
    first, second = (
        GPUBoostClassifier(n_estimators=2, **one).fit(X, Y > 0, eval_set=(X, Y > 0))
        for one in (choices, lower)
    )
    assert content(first) == content(second) and first.evals_result_ == second.evals_result_
    assert np.all(GPUBoostRegressor(loss="Poisson", n_estimators=1).fit(X, Y * Y).predict(X) > 0)


@pytest.mark.parametrize(
    "name",
    ["GPUBoostClassifier", "GPUBoostRegressor", "GPUBoostRanker", "OrderedTargetEncoder", "Model"],
)
def test_help_describes_every_parameter_method_and_argument(name):
    kind = getattr(gpuboost, name)
    for parameter in kind().get_params() if name != "Model" else ():
        assert f"{parameter} : default=" in pydoc.render_doc(kind)
    for method, function in inspect.getmembers(kind, inspect.isfunction):
        if method[0] != "_" and function.__module__.startswith("gpuboost"):
            arguments = inspect.signature(function).parameters.keys() & parameter_docs.ARGUMENTS
            lines = function.__doc__.splitlines()
            assert lines[0] and arguments <= set(lines), method
