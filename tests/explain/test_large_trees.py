"""Trees that grew leaf by leaf: up to 65,536 leaves, and depth 64."""

import math
import tracemalloc

import numpy as np
import pytest

from gpuboost import ModelFileError, load_model
from gpuboost.tables.bins import bins_of
from tests.explain.forests import BORDERS, deep_model, rows_for


def leaf_games(tree, bins, node=0, z=None, o=None):
    """Yield each leaf's value, and by feature its weight's fraction and whether the row follows."""
    z, o, feature, target = z or {}, o or {}, tree.feature[node], tree.target[node]
    if feature < 0:
        yield tree.values[target, 0], z, o
        return
    for side in (0, 1):
        follows = side != (bins[feature] <= tree.high[node])
        its_z = z | {feature: z.get(feature, 1.0) * tree.fraction[target + side]}
        its_o = o | {feature: o.get(feature, True) * follows}
        yield from leaf_games(tree, bins, target + side, its_z, its_o)


def shapley_index(games, *players):
    """By Shapley's weights of coalitions of each size, with no quadrature."""
    total = 0.0
    for value, z, o in games:
        if set(players) <= z.keys():
            by_size = np.ones(1)
            for other in z.keys() - set(players):
                by_size = np.convolve(by_size, [z[other], o[other]])
            n = len(by_size)
            weights = [1 / (n * math.comb(n - 1, size)) for size in range(n)]
            total += value * math.prod(o[one] - z[one] for one in players) * (by_size @ weights)
    return total


@pytest.mark.parametrize("n_columns", [64, 9])
def test_values_and_interactions_at_depth_64_are_shapleys(n_columns):
    model = deep_model(90, 64, n_columns)
    X = rows_for(model, 2)
    values, pairs = model.shap_values(X), model.shap_interaction_values(X)
    for row, cells in enumerate(X):
        games = [*leaf_games(model.ensemble.trees, bins_of(BORDERS, cells))]
        for column in range(0, n_columns, 7):
            expected = shapley_index(games, column)
            assert values[row, column] == pytest.approx(expected, rel=1e-10, abs=1e-14)
            expected = shapley_index(games, column, 1) / 2
            assert pairs[row, column, 1] == pytest.approx(expected, rel=1e-10, abs=1e-14)


def test_the_largest_tree_is_saved_and_explained_in_memory_that_follows_it(tmp_path):
    deep_model(65_536, 64, 70).save_model(tmp_path / "m.gpb")
    model = load_model(tmp_path / "m.gpb")
    X = rows_for(model, 64)
    deep_model(9, 4, 70).shap_interaction_values(X)  # compiles
    tracemalloc.start()  # which sees Numba's arrays too
    values, pairs = model.shap_values(X), model.shap_interaction_values(X[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 65_536
    assert values.sum(axis=1) == pytest.approx(model.predict(X), abs=1e-11)
    assert pairs.sum(axis=2) == pytest.approx(values[:1, :-1], abs=1e-11)
    counts = np.bincount(model.ensemble.trees.feature + 1)[1:]  # every split has a gain of 1
    assert model.feature_importances_ == pytest.approx(counts / 65_535)


@pytest.mark.parametrize(("n_leaves", "depth"), [(66, 65), (65_537, 64)])
def test_a_larger_tree_is_refused(tmp_path, n_leaves, depth):
    deep_model(n_leaves, depth, 3).save_model(tmp_path / "m.gpb")
    with pytest.raises(ModelFileError, match="a tree is too"):
        load_model(tmp_path / "m.gpb")
