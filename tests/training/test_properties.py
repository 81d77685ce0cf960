"""What must hold for any combination of parameters."""

import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuboost import GPUBoostRegressor
from tests.kernels.cases import Case
from tests.tables import content, mixed

TASKS = [
    ("regression", {}),
    ("regression", {"loss": "absolute_error"}),
    ("regression", {"loss": "quantile", "quantile": [0.2, 0.9]}),
    ("regression", {"loss": "huber", "newton_steps": 2}),
    ("regression", {"loss": "tweedie"}),
    ("regression", {"loss": "gaussian"}),
    (2, {"class_weight": "balanced", "newton_steps": 3}),
    (2, {"loss": "exponential"}),
    (2, {"loss": "savage"}),
    (3, {}),
    (6, {}),
    ("ranking", {}),
]
CHOICES = {
    "boosting_type": ["plain", "ordered"],
    "grow_policy": ["symmetric", "depthwise"],
    "score_function": ["gain", "cosine"],
    "max_depth": [3, 1, 5],
    "reg_lambda": [3, 0],
    "min_split_gain": [0, 0.5],
    "min_child_weight": [0, 4],
    "subsample": [1, 0.6],
    "colsample_bylevel": [1, 0.4],
    "random_strength": [0, 5],
    "max_bin": [255, 7],
    "max_ctr_complexity": [3, 1],
    "rotated_splits": [True, False],
    "has_time": [False, True],
    "random_state": [0, 1, 2**62],
}
MONOTONE = {"a": -1, "hour": 1}  # the first is against the data


def examples(count):
    checks = [HealthCheck.function_scoped_fixture]
    return settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=checks,
    )


@st.composite
def cases(draw, tasks=TASKS):
    task, loss = draw(st.sampled_from(tasks))
    chosen = {name: draw(st.sampled_from(values)) for name, values in CHOICES.items()}
    if task not in (3, 6) and draw(st.booleans()):
        chosen["monotone_constraints"] = MONOTONE
    if draw(st.booleans()):
        chosen["interaction_constraints"] = [["a", "shop"], ["b", "hour", "colour"]]
    X, y = mixed(draw(st.sampled_from([150, 97])))
    return Case((X, np.exp(y / 3)), task, draw(st.booleans()), draw(st.booleans()), **chosen | loss)


@examples(40)
@given(cases())
def test_the_gpu_gives_the_model_of_the_cpu(gpu, case):
    on_gpu, on_cpu = case.fit(device="cuda"), case.fit(device="cpu")
    assert (content(on_gpu), on_gpu.evals_result_) == (content(on_cpu), on_cpu.evals_result_)


@examples(60)
@given(cases())
def test_saving_and_loading_changes_nothing(case):
    model, X = case.fit(n_estimators=30).model_, mixed(seed=1)[0]
    loaded = pickle.loads(pickle.dumps(model))
    assert content(loaded) == content(model)
    assert np.array_equal(loaded.predict_raw(X), model.predict_raw(X))


@examples(100)
@given(cases([pair for pair in TASKS if pair[0] not in (3, 6)]), st.sampled_from([-1, 1]))
def test_monotone_constraints_hold_exactly(case, sign):
    directions = {name: sign * direction for name, direction in MONOTONE.items()} | {"b": sign}
    model, X = case.fit(n_estimators=30, monotone_constraints=directions), mixed(40, seed=1)[0]
    X.loc[::7, ["colour", "shop"]] = "unseen"
    predict = getattr(model, "decision_function", model.predict)
    for name, direction in directions.items():
        curves = np.array([predict(X.assign(**{name: v})) for v in np.linspace(-3, 5, 25)])
        assert (direction * np.diff(curves, axis=0) >= 0).all()


@examples(60)
@given(cases())
def test_columns_of_different_groups_never_interact(case):
    groups = [["a", "shop"], ["b", "hour", "colour"]]
    raw = case.fit(n_estimators=30, interaction_constraints=groups).model_.predict_raw
    X, Z = mixed(seed=1)[0], mixed(seed=2)[0]
    crossed = [one.assign(a=other.a, shop=other.shop) for one, other in ((X, Z), (Z, X))]
    assert raw(X) + raw(Z) == pytest.approx(sum(map(raw, crossed)), abs=1e-9)


@pytest.mark.parametrize("grow_policy", ["symmetric", "depthwise"])
@pytest.mark.parametrize(
    "constraint",
    [
        {"monotone_constraints": {"a": 1, "b": -1}},
        {"interaction_constraints": [["hour", "colour"]]},
    ],
)
def test_a_constraint_that_the_data_obeys_costs_nothing(grow_policy, constraint):
    free, bound = (
        GPUBoostRegressor(n_estimators=200, grow_policy=grow_policy, **more)
        .fit(*mixed(2_000))
        .score(*mixed(2_000, seed=1))
        for more in ({}, constraint)
    )
    assert bound > free - 0.01
