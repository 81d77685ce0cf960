import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from gpuboost import GPUBoostRegressor
from gpuboost.runtime import container
from gpuboost.tables.bins import bins_of
from tests.explain.test_shap import RICH, expected_output
from tests.kernels.cases import Case, numbers
from tests.tables import mixed, sparse_table


def brute_force(ensemble, row):
    """Half of Shapley's interaction index, with every column as a player."""
    n = len(row)
    bins = [bins_of(one.borders, row[[one.input]])[0] for one in ensemble.features]
    trees = [ensemble.trees[t : t + 1].nodes for t in range(len(ensemble.trees))]

    def worth(*columns):
        known = {f for f, one in enumerate(ensemble.features) if one.input in columns}
        return sum(expected_output(tree, 0, bins, known) for tree in trees)

    values = np.zeros((n, n, len(ensemble.bias)))
    for i, j in combinations(range(n), 2):
        for size in range(n - 1):
            for others in combinations(set(range(n)) - {i, j}, size):
                change = (
                    worth(i, j, *others) - worth(i, *others) - worth(j, *others) + worth(*others)
                )
                values[[i, j], [j, i]] += change / (2 * (n - 1) * math.comb(n - 2, size))
    return values


@pytest.mark.parametrize("grow_policy", ["symmetric", "depthwise"])
@pytest.mark.parametrize("task", ["regression", 3])
def test_interactions_equal_brute_force(task, grow_policy):
    X, y = numbers(90, 4, missing=0.1)
    y = y + np.nan_to_num(X[:, 1] * X[:, 2])
    model = Case((X, y), task, weighted=True, max_depth=5).fit(grow_policy=grow_policy)
    found = model.shap_interaction_values(X).reshape(90, 4, 4, -1)
    found[:, range(4), range(4)] = 0
    assert np.abs(found).max() > 0.01
    for row in (0, 41, 89):
        assert found[row] == pytest.approx(brute_force(model.model_.ensemble, X[row]), abs=1e-10)


@pytest.mark.parametrize("task", ["regression", 3])
@pytest.mark.parametrize("table", [mixed(), sparse_table(80)], ids=["mixed", "sparse"])
def test_they_are_symmetric_and_sum_to_the_shap_values(table, task):
    model, X = Case(table, task, **RICH).fit(), table[0]
    X = X.assign(colour=["blue", "red"] * 150) if isinstance(X, pd.DataFrame) else X
    values = model.shap_interaction_values(X)
    assert np.array_equal(values, values.swapaxes(1, 2))
    assert np.allclose(values.sum(axis=2), model.shap_values(X)[:, :-1])
    assert np.allclose(model.shap_interaction_values(X[3:4]), values[3:4])


def test_through_rotated_splits_a_product_interacts_and_a_sum_does_not():
    X = np.random.default_rng(0).normal(size=(4_000, 4))
    model = GPUBoostRegressor(n_estimators=300).fit(X, X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3])
    values = model.shap_interaction_values(X[:300])
    assert np.std(values[:, 0, 1] - X[:300, 0] * X[:300, 1] / 2) < 0.15
    assert np.std(values[:, 2, 3]) < 0.06


def test_through_a_combination_two_categories_interact():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 20, (2, 20_000))
    joint = rng.normal(size=(20, 20))
    joint = joint - joint.mean(axis=0) - joint.mean(axis=1, keepdims=True) + joint.mean()
    X = pd.DataFrame({"a": a, "b": b}).astype("category")
    model = GPUBoostRegressor(n_estimators=150).fit(X, joint[a, b] + a / 5)
    values = model.shap_interaction_values(X[:300])
    assert np.std(values[:, 0, 1] - joint[a, b][:300] / 2) < 0.15


def test_a_model_without_splits_has_none():
    model = GPUBoostRegressor(n_estimators=2).fit([[1.0, 2.0]], [3.0])
    assert np.array_equal(model.shap_interaction_values([[0, 0]]), np.zeros((1, 2, 2)))


def test_an_answer_too_large_for_memory_is_refused_first(monkeypatch):
    model = Case(numbers()).fit()
    monkeypatch.setattr(container, "free_bytes", lambda: 10_000)
    with pytest.raises(MemoryError, match="fewer rows"):
        model.shap_interaction_values(numbers()[0])
