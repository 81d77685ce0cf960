import inspect
import pydoc

import numpy as np
import pytest

import gpuboost
from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor, descriptions, peers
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


def test_every_translation_leads_to_one_of_our_names():
    ours = descriptions.PARAMETERS.keys() | descriptions.ARGUMENTS.keys()
    assert set(peers._NAMES.values()) <= ours and not ours & {*peers._NAMES, *peers._ADVICE}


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
            arguments = inspect.signature(function).parameters.keys() & descriptions.ARGUMENTS
            lines = function.__doc__.splitlines()
            assert lines[0] and arguments <= set(lines), method
