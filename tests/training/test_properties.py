"""What must hold for any combination of parameters."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuboost import GPUBoostRegressor
from tests.properties import MONOTONE, TASKS, cases, examples
from tests.tables import content, mixed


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
