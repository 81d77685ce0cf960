"""Depthwise and leaf-wise trees, and the settings that bound a tree."""

from dataclasses import asdict, replace
from unittest import mock

import numpy as np
import pytest
from scipy.special import logit

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.engine import cache, planning
from gpuboost.engine.histogram_plan import HistogramPlan
from gpuboost.engine.scratch import scratch_bytes
from gpuboost.engine.waves import wave_sizes
from gpuboost.training.tuning.defaults import USUAL
from tests.kernels.cases import Case, numbers, one_hots
from tests.tables import content, mixed, sparse_table
from tests.training import reference, tree_reference
from tests.training.tree_reference import Rules

EXACT = {
    "boosting_type": "plain",
    "rotated_splits": False,
    "colsample_bylevel": 1.0,
    "colsample_bytree": 1.0,
    "subsample": 1.0,
    "random_strength": 0.0,
    "min_samples_leaf": 1,
    "shrink_to_parent": False,
    "validation_split": "random",
    "device": "cpu",
    "verbose": False,
}


def leaves_of(model, X):
    by_tree = model.apply(X).T
    return [{frozenset(np.flatnonzero(at == leaf).tolist()) for leaf in set(at)} for at in by_tree]


def graded(n_rows=1_500):
    rng = np.random.default_rng(5)
    X = rng.integers(0, 9, (n_rows, 4)).astype(float)
    X[:, :2][rng.random((n_rows, 2)) < 0.15] = np.nan
    filled = np.nan_to_num(X, nan=6.0)
    y = np.sin(filled[:, 0]) * filled[:, 1] / 3 + (filled[:, 2] > 5) * filled[:, 3] / 2
    return X, y + rng.normal(0, 0.5, n_rows), rng.uniform(0.2, 3, n_rows)


RULES = {
    "plain": Rules(5, 3.0),
    "L1 and least hessians": Rules(5, 1.0, reg_alpha=0.7, min_child_weight=2.5),
    "least rows, toward the parent": Rules(5, 9.0, min_samples_leaf=25, shrink_to_parent=True),
}
SHAPES = {
    "depthwise": ({"grow_policy": "depthwise", "max_depth": 4}, [1, 2, 4, 8]),
    "depthwise, cut short": ({"grow_policy": "depthwise", "max_leaves": 11}, [1, 2, 4, 3]),
    "best first": ({"max_leaves": 14}, [1] * 13),
    "in waves": ({"max_leaves": 80, "max_depth": 9}, None),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("is_binary", [False, True])
def test_trees_are_those_of_a_plain_reference(shape, rules, is_binary):
    (X, y, weights), (settings, sizes) = graded(), SHAPES[shape]
    rules = replace(RULES[rules], max_depth=settings.get("max_depth", 5))
    sizes = sizes or wave_sizes(replace(USUAL, grow_policy="lossguide", **settings))
    kind, derivatives = GPUBoostRegressor, reference.squared
    start = np.average(y, weights=weights)
    if is_binary:
        y, kind, derivatives = (y > 0.6) * 1.0, GPUBoostClassifier, reference.logistic
        start = logit(np.average(y, weights=weights))
    raw, trees = tree_reference.boost(X, y, weights, derivatives, start, 2, 0.5, rules, sizes)
    model = kind(n_estimators=2, learning_rate=0.5, **EXACT | asdict(rules) | settings)
    model.fit(X, y, weights)
    assert leaves_of(model, X) == trees
    np.testing.assert_allclose(model.model_.predict_raw(X).ravel(), raw, atol=1e-5)


@pytest.mark.parametrize("n_leaves", [2, 65, 66, 255, 1_023, 65_536])
def test_a_leaf_wise_tree_reaches_its_leaves_in_few_waves(n_leaves):
    sizes = wave_sizes(replace(USUAL, grow_policy="lossguide", max_depth=32, max_leaves=n_leaves))
    assert sum(sizes) == n_leaves - 1 and len(sizes) == min(64, n_leaves - 1)
    assert 1 <= min(sizes) <= max(sizes) <= 1 + n_leaves // 32


def test_a_tree_goes_as_deep_as_the_data_asks():
    """Each split can only take off the row with the largest target."""
    X = np.eye(70)
    y = 1.1 ** np.arange(70)
    settings = EXACT | {"n_estimators": 1, "learning_rate": 1.0, "reg_lambda": 0.0}
    model = GPUBoostRegressor(max_leaves=1_000, max_depth=64, **settings).fit(X, y)
    assert len(model.model_.ensemble.trees.splits_by_depth) == 64
    np.testing.assert_allclose(model.predict(X)[-30:], y[-30:], rtol=1e-4)


def test_a_tree_can_have_the_most_leaves():
    X = np.column_stack(np.unravel_index(np.arange(80_000), (50, 40, 40)))
    y = X @ [1.0, 1.01, 1.02]
    settings = EXACT | {"n_estimators": 1, "learning_rate": 1.0, "reg_lambda": 0.0}
    model = GPUBoostRegressor(max_leaves=65_536, **settings).fit(X, y)
    assert model.params_["grow_policy"] == "lossguide"
    assert len(np.unique(model.apply(X))) == 65_536
    assert np.abs(model.predict(X) - y).max() < 1.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"grow_policy": "symmetric", "max_leaves": 8}, "takes no max_leaves"),
        ({"max_depth": 17}, "unless max_leaves bounds"),
        ({"max_leaves": 65_537}, "from 2 to 65,536"),
        ({"max_leaves": 8, "max_depth": 65}, "from 1 to 64"),
    ],
)
def test_bounds_that_cannot_hold_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        GPUBoostRegressor(**settings).fit(*numbers())


@pytest.mark.parametrize("policy", ["depthwise", "lossguide"])
def test_no_leaf_has_fewer_rows_than_asked(policy):
    X, y = numbers(600)
    settings = EXACT | {"n_estimators": 3, "grow_policy": policy, "max_depth": 8}

    def smallest(least):
        model = GPUBoostRegressor(**settings | {"min_samples_leaf": least}).fit(X, y)
        return min(len(rows) for tree in leaves_of(model, X) for rows in tree)

    assert smallest(1) < 20 == smallest(20)


@pytest.mark.parametrize("to_parent", [False, True])
def test_a_symmetric_tree_gives_a_small_leaf_no_value_of_its_own(to_parent):
    cells = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    X = np.repeat(cells, [100, 100, 100, 3], axis=0)
    y = X @ [4.0, 1.0]
    settings = EXACT | {"n_estimators": 1, "learning_rate": 1.0, "reg_lambda": 0.0}
    settings |= {"max_depth": 2, "min_samples_leaf": 4, "shrink_to_parent": to_parent}
    model = GPUBoostRegressor(grow_policy="symmetric", **settings).fit(X, y)
    expected = [0, 1, 4, 4 if to_parent else y.mean()]
    np.testing.assert_allclose(model.predict(cells), expected, atol=1e-5)


def test_each_tree_keeps_to_its_own_sample_of_the_features():
    X = np.random.default_rng(0).normal(size=(500, 20))
    settings = EXACT | {"n_estimators": 30, "max_leaves": 200, "colsample_bytree": 0.25}
    model = GPUBoostRegressor(learning_rate=0.01, **settings).fit(X, X.sum(axis=1))
    trees = model.model_.ensemble.trees
    used = [set(trees[t : t + 1].feature) - {-1} for t in range(30)]
    assert 4 < np.mean([len(one) for one in used]) < 7.5 and len(set().union(*used)) == 20


WAYS = {
    "numbers": Case(numbers(40_000, 5, missing=0.1), 2, max_leaves=300, subsample=0.8),
    "ordered classes": Case(mixed(3_000), 5, boosting_type="ordered", max_leaves=40),
    "sparse": Case(sparse_table(3_000), max_leaves=40, evaluated=True),
    "shared bundles": Case(one_hots(20_000), max_leaves=90, rotated_splits=True),
}


@pytest.mark.parametrize("case", WAYS)
def test_threads_memory_and_stages_change_no_tree(case, monkeypatch):
    def fitted(**more):
        return content(WAYS[case].fit(grow_policy="lossguide", max_depth=20, device="cpu", **more))

    expected = fitted(n_jobs=1)
    assert fitted(n_jobs=2) == fitted(n_jobs=5) == expected
    for n_bytes in (1 << 21, 1 << 16):
        with mock.patch.object(planning, "HISTOGRAM_BYTES", n_bytes):
            assert fitted(n_jobs=3) == expected
    monkeypatch.setattr(HistogramPlan, "grows_in_one_call", False)
    assert fitted(n_jobs=3) == expected


@pytest.fixture
def plans(monkeypatch):
    seen, fitting_plan = [], cache.fitting_plan

    def noted(*arguments):
        seen.append(fitting_plan(*arguments))
        return seen[-1]

    monkeypatch.setattr(cache, "fitting_plan", noted)
    return seen


@pytest.mark.parametrize("policy", ["symmetric", "lossguide"])
def test_bundling_changes_no_tree(plans, monkeypatch, policy):
    X, y = one_hots(9_000)
    X[-1, 1:13] = np.arange(12) % 10 == 0  # one row in which two of the one-hot columns clash
    case = Case((X, y), grow_policy=policy, max_depth=6, n_estimators=4, device="cpu")
    shared = content(case.fit())
    assert len(plans[-1].layout.bundles) <= 5
    monkeypatch.setattr(planning, "BUNDLING_ROWS", 10**9)
    assert content(case.fit()) == shared and len(plans[-1].layout.bundles) == X.shape[1]


def test_columns_of_many_values_share_no_bundle(plans):
    Case(numbers(9_000, 6), device="cpu").fit()
    assert len(plans[-1].layout.bundles) == 6


def test_memory_follows_the_rows_and_not_the_depth(plans):
    for depth in (8, 16):
        Case(numbers(2_000, 28), grow_policy="depthwise", max_depth=depth, device="cpu").fit()
    assert scratch_bytes(plans[-1]) < 1.5 * scratch_bytes(plans[0])
