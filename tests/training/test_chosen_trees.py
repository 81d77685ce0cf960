"""The shape of the trees follows the table, and the length of the fit."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.training.tuning import search
from tests.tables import content, linear, mixed

TUTORIAL = {"n_estimators": 100, "learning_rate": 0.1}
BARE = {"rotated_splits": False, "max_bin": 16}


def patches(n, seed=0):
    """A clean table whose 512 regions, cut in seven columns, each have a value of their own."""
    X, cuts = np.random.default_rng(seed).integers(0, 16, (n, 7)), np.random.default_rng(9)
    region = np.zeros(n, int)
    for _ in range(9):
        columns, borders = cuts.integers(0, 7, 512), cuts.integers(5, 11, 512)
        region = 2 * region + (X[np.arange(n), columns[region]] > borders[region])
    return X, cuts.normal(size=512)[region]


def test_a_clean_intricate_table_gets_leaf_wise_trees_which_params_give_again():
    (X, y), new = patches(10_000), patches(5_000, seed=1)
    model = GPUBoostRegressor(**BARE, learning_rate=0.3).fit(X, y)
    usual = GPUBoostRegressor(**BARE, learning_rate=0.3, grow_policy="symmetric").fit(X, y)
    assert model.params_["grow_policy"] == "lossguide" and usual.params_["max_leaves"] is None
    assert 1 - model.score(*new) < 0.9 * (1 - usual.score(*new))
    assert content(GPUBoostRegressor(**model.params_).fit(X, y)) == content(model)


def test_a_table_larger_than_the_trials_sample_gets_more_leaves(monkeypatch):
    monkeypatch.setattr(search, "MOST_ROWS", 10_000)
    chosen = GPUBoostRegressor(**BARE, learning_rate=0.5).fit(*patches(40_000)).params_
    assert chosen["max_leaves"] in (2 * 63, 2 * 255)


@pytest.mark.parametrize("most_rows", [10_000, 500_000])
def test_a_noisy_table_keeps_the_usual_trees(monkeypatch, most_rows):
    monkeypatch.setattr(search, "MOST_ROWS", most_rows)
    X, y = linear(60_000)
    chosen = GPUBoostClassifier(**BARE).fit(X, y > np.random.default_rng(1).normal(0, 4, len(y)))
    assert (chosen.params_["grow_policy"], chosen.params_["max_depth"]) == ("symmetric", 6)


def test_the_tutorials_call_is_as_good_as_with_a_leaf_wise_peer():
    (X, y), new = patches(8_000), patches(5_000, seed=1)
    peer = HistGradientBoostingRegressor(early_stopping=False).fit(X, y)
    model = GPUBoostRegressor(**TUTORIAL, rotated_splits=False).fit(X, y)
    assert model.score(*new) > peer.score(*new)
    assert content(GPUBoostRegressor(**model.params_).fit(X, y)) == content(model)


def test_the_tutorials_call_learns_many_classes():
    rng = np.random.default_rng(0)
    centres, which = rng.normal(size=(60, 6)), rng.integers(0, 60, 7_000)
    X, y = centres[which] + rng.normal(0, 0.35, (7_000, 6)), which % 12
    peer, model = (
        HistGradientBoostingClassifier(early_stopping=False),
        GPUBoostClassifier(**TUTORIAL),
    )
    theirs, ours = (
        log_loss(y[4_000:], one.fit(X[:4_000], y[:4_000]).predict_proba(X[4_000:]))
        for one in (peer, model)
    )
    assert ours < theirs


@pytest.mark.parametrize(
    ("given", "implied"),
    [
        ({}, {"grow_policy": "lossguide"}),
        ({"max_depth": 3}, {"grow_policy": "depthwise", "max_leaves": None}),
        ({"max_leaves": None}, {"grow_policy": "depthwise"}),
        ({"max_leaves": 7}, {"grow_policy": "lossguide"}),
        ({"grow_policy": "depthwise"}, {"max_leaves": None}),
        ({"grow_policy": "symmetric"}, {"max_depth": 6, "max_leaves": None}),
        ({"boosting_type": "ordered"}, {"grow_policy": "symmetric"}),
        ({"reg_lambda": 30.0, "random_strength": 3.0, "colsample_bylevel": 0.2}, {}),
    ],
)
def test_a_short_fit_keeps_what_the_user_has_set(given, implied):
    model = GPUBoostRegressor(n_estimators=3, learning_rate=0.1, **given).fit(*linear(5_000))
    assert implied.items() <= model.params_.items()
    again = GPUBoostRegressor(**model.params_ | given).fit(*linear(5_000))
    assert content(again) == content(model)


def test_a_long_fit_a_tiny_table_and_a_continued_model_keep_symmetric_trees():
    X, y = linear(1_000)
    long = GPUBoostRegressor(n_estimators=40, learning_rate=0.5).fit(X, y)
    tiny = GPUBoostRegressor(**TUTORIAL).fit(X[:200], y[:200])
    continued = GPUBoostRegressor(n_estimators=5).fit(X, y, init_model=long)
    assert {one.params_["grow_policy"] for one in (long, tiny, continued)} == {"symmetric"}


def test_a_least_leaf_gets_trees_that_can_keep_it():
    X, y = mixed()
    leaves = GPUBoostRegressor(min_samples_leaf=20).fit(X[["a", "b"]], y).apply(X[["a", "b"]])
    sizes = [np.unique(tree, return_counts=True)[1] for tree in leaves.T]
    assert len(sizes[0]) > 4 and min(map(min, sizes)) >= 20
