import math
import pickle
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from gpuboost import GPUBoostRegressor, Model
from gpuboost.explain.effects import mean_effects
from gpuboost.model.features import Rotated
from gpuboost.tables.bins import bins_of
from tests.kernels import test_shap as on_device
from tests.kernels.cases import Case, numbers
from tests.mock_card import on_mock_card
from tests.shards import DIVISIONS, fit_on_shards
from tests.tables import content, mixed

RICH = {"max_ctr_complexity": 3, "rotated_splits": True, "n_estimators": 40, "max_depth": 6}


def expected_output(tree, node, bins, known):
    """Follow the row at splits on known features, and average by training weight at the others."""
    feature, target = tree.feature[node], tree.target[node]
    if feature < 0:
        return tree.values[target]
    children = target, target + 1
    if feature in known:
        inside = tree.low[node] <= bins[feature] <= tree.high[node]
        return expected_output(tree, children[not inside], bins, known)
    weights = [weight_under(tree, child) for child in children]
    outputs = [expected_output(tree, child, bins, known) for child in children]
    return np.average(outputs, axis=0, weights=weights if sum(weights) else None)


def weight_under(tree, node):
    if tree.feature[node] < 0:
        return tree.weights[tree.target[node]]
    return weight_under(tree, tree.target[node]) + weight_under(tree, tree.target[node] + 1)


def brute_force(ensemble, bins):
    values = np.zeros((len(ensemble.features), len(ensemble.bias)))
    for number in range(len(ensemble.trees)):
        tree = ensemble.trees[number : number + 1].nodes
        players = set(tree.feature[tree.feature >= 0])
        for player in players:
            for size in range(len(players)):
                for others in combinations(players - {player}, size):
                    with_it, without = (
                        expected_output(tree, 0, bins, s) for s in ({*others, player}, others)
                    )
                    values[player] += (
                        (with_it - without) / len(players) / math.comb(len(players) - 1, size)
                    )
    return values


@pytest.mark.parametrize("grow_policy", ["symmetric", "depthwise"])
@pytest.mark.parametrize(
    "case",
    [
        Case(numbers(60, 2, missing=0.1), weighted=True, max_depth=5),
        Case(mixed(), 3, max_ctr_complexity=2, rotated_splits=True),
    ],
)
def test_values_equal_brute_force_shapley_values(case, grow_policy):
    model = case.fit(grow_policy=grow_policy).model_
    batch = next(model._inputs.on_host(case.table[0][:5])[0])
    ((_, bins),) = model._explainer.row_ranges(batch, 0, 5)
    found = model._explainer.by_feature(bins)
    for row in range(5):
        np.testing.assert_allclose(
            found[..., row], brute_force(model.ensemble, bins[:, row]), atol=1e-12
        )


@pytest.mark.parametrize("task", ["regression", 2, 4])
@pytest.mark.parametrize(
    "shape", [{}, {"grow_policy": "depthwise"}, {"max_depth": 10, "n_estimators": 5}]
)
def test_values_sum_to_the_raw_prediction(task, shape):
    model = Case(mixed(1500), task, **RICH | shape).fit().model_
    X = mixed(700, seed=1)[0]
    X.loc[::5, ["colour", "shop"]] = "unseen"
    values, raw = model.shap_values(X), model.predict_raw(X)
    assert values.shape == (700, 6, *raw.shape[1:])
    np.testing.assert_allclose(values.sum(axis=1), raw, atol=1e-10)
    np.testing.assert_allclose(model.shap_values(X.iloc[3].to_dict()), values[3:4], atol=1e-12)


def test_an_unused_column_has_no_credit_and_the_base_is_the_mean():
    X, y = numbers(500)
    X[:, 1] = 1.0
    model = Case((X, y), **RICH).fit()
    values = model.shap_values(X)
    assert not values[:, 1].any() and model.feature_importances_[1] == 0
    np.testing.assert_allclose(values[:, -1], model.predict(X).mean())
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_.argmax() == 2


def test_a_model_without_splits_is_all_base_value():
    model = Case((np.ones((9, 2)), np.arange(9.0))).fit()
    np.testing.assert_allclose(model.shap_values(np.ones((1, 2))), [[0, 0, 4]])


def additive(kind):
    """A table, and each column's term of the target."""
    rng = np.random.default_rng(0)
    if kind == "categories":
        a, b, idle = (rng.integers(0, size, 20_000) for size in (150, 8, 300))
        X = (
            pd.DataFrame({"a": a, "b": b, "idle": idle})
            .astype(str)
            .assign(x=rng.normal(size=20_000))
        )
        return X, np.c_[rng.normal(0, 2, 150)[a], rng.normal(size=8)[b], 0 * idle, X["x"]]
    if kind == "skewed":
        X = np.c_[rng.lognormal(size=5_000), rng.integers(0, 5, 5_000), rng.random(5_000)]
        X[rng.random(5_000) < 0.7, 2] = 0
        return X, np.c_[np.log(X[:, 0]), X[:, 1], 4 * X[:, 2]]
    X = rng.normal(size=(5_000, 3))
    return X, X * [2, 2, 0]


@pytest.mark.parametrize("kind", ["linear", "skewed", "categories"])
def test_each_column_gets_its_own_term_through_derived_features(kind):
    X, terms = additive(kind)
    model = GPUBoostRegressor(n_estimators=300).fit(X, terms.sum(axis=1))
    assert model.model_._credit.effects  # such features are in use
    errors = model.shap_values(X[:2_000])[:, :-1] - (terms - terms.mean(axis=0))[:2_000]
    sizes = np.where(terms.any(axis=0), terms.std(axis=0), 0.3 * terms.std(axis=0).max())
    assert np.all(np.sqrt(np.mean(errors**2, axis=0)) < 0.1 * sizes)
    fractions = terms.var(axis=0) / terms.var(axis=0).sum()
    assert model.feature_importances_ == pytest.approx(fractions, abs=0.08)


@pytest.mark.parametrize("grow_policy", ["symmetric", "depthwise"])
def test_a_mean_effect_is_the_expectation_at_each_bin(grow_policy):
    ensemble = Case(numbers(300, 3, missing=0.2), 3).fit(grow_policy=grow_policy).model_.ensemble
    count = len(ensemble.features)
    for feature, effect in enumerate(mean_effects(ensemble.trees.nodes, range(count), count)):
        known = np.where(np.arange(count) == feature, np.arange(256)[:, None], -1)
        expected = np.array([ensemble.trees.expectation(row) for row in known])
        np.testing.assert_allclose(effect - effect[1], expected - expected[1], atol=1e-6)


def test_a_model_holds_the_training_weight_of_each_rotated_bin_on_any_workers():
    case = Case(numbers(500, missing=0.1), weighted=True, rotated_splits=True, n_estimators=8)
    estimator, X, y, arguments = case.call()
    weights = arguments["sample_weight"] / arguments["sample_weight"].mean()
    models = [
        pickle.loads(pickle.dumps(fit_on_shards(estimator, X, y, arguments, division)[0].model_))
        for division in (DIVISIONS[1], DIVISIONS[2])
    ]
    assert content(models[0]) == content(models[1])
    rotated = [one for one in models[1].ensemble.features if isinstance(one, Rotated)]
    assert rotated
    for one in rotated:
        for axis, counts in zip((one.first, one.second), one.counts, strict=True):
            bins = bins_of(axis.borders, X[:, axis.input])
            assert counts == pytest.approx(np.bincount(bins, weights, len(counts)))


def test_counts_keep_a_common_value_from_shifting_credit_between_columns():
    X, terms = additive("skewed")
    model = GPUBoostRegressor(n_estimators=150, grow_policy="symmetric")
    model = model.fit(X, terms.sum(axis=1)).model_
    features = tuple(
        replace(one, counts=None) if isinstance(one, Rotated) else one
        for one in model.ensemble.features
    )
    without = Model(replace(model.ensemble, features=features))
    means = [np.abs(one.shap_values(X).mean(axis=0)[:-1]).max() for one in (model, without)]
    assert means[0] < 0.03 and means[1] > 3 * means[0]


@on_mock_card(proven=True)
def test_the_real_cupy_gives_the_cpus_values(driver):
    for case in ("tables of leaves, classes", "depthwise, classes"):
        on_device.assert_explained_as_on_the_cpu(on_device.CASES[case], n_rows=20)
    assert driver.launches
