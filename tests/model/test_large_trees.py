"""Trees at the limits of their size and depth, through everything that reads a program."""

import numpy as np
import pandas as pd
import pytest

from gpuboost import Model, limits, load_model
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.features import Numeric
from gpuboost.model.links import Link
from gpuboost.model.trees import NO_SPLIT, NodeTrees, concatenate
from gpuboost.tables.fields import Field
from gpuboost.tables.schema import Schema
from tests import forests
from tests.export.compiled import Compiled

N_BINS = [100] * 5


def ladder(rng, n_outputs, has_weights):
    """The deepest tree: at depth d, the rows with bin d + 1 of feature 0 leave for a leaf."""
    depth = limits.NODE_DEPTH
    feature = np.append(np.tile([0, NO_SPLIT], depth), NO_SPLIT).astype(np.int32)
    high = np.where(feature == NO_SPLIT, 255, np.arange(len(feature)) // 2 + 1).astype(np.uint8)
    values, weights = rng.normal(size=(depth + 1, n_outputs)), np.full(depth + 1, has_weights * 1.0)
    starts = np.array([0, len(feature)])
    return NodeTrees(starts, feature, 0 * high, high, 0.0 * high, values, weights)


@pytest.fixture(scope="module", params=[1, 2])
def case(request, tmp_path_factory):
    """A model, rows whose values are their bins, and the leaves that a plain walk finds."""
    rng, n_outputs = np.random.default_rng(0), request.param
    trees = concatenate(
        [
            forests.node_tree(rng, N_BINS, [1 << level for level in range(16)], n_outputs),
            ladder(rng, n_outputs, has_weights=True),
            ladder(rng, n_outputs, has_weights=False),
            forests.node_tree(rng, N_BINS, [30] * 40, n_outputs),
            forests.node_trees(rng, N_BINS, 20, 30, n_outputs),
        ]
    )
    assert (
        len(trees[:1].values) == limits.LEAVES and len(trees.splits_by_depth) == limits.NODE_DEPTH
    )
    schema = Schema(tuple(Field(name, "number") for name in "abcde"), named=True)
    features = tuple(Numeric(number, np.arange(1.0, 99)) for number in range(5))
    ensemble = Ensemble(schema, features, trees, np.zeros(n_outputs), (), Link.IDENTITY, None, {})
    path = tmp_path_factory.mktemp("large") / "model.gpb"
    Model(ensemble).save_model(path)
    bins = rng.integers(0, 99, (300, 5))
    leaves = forests.walked_leaves(trees, bins)
    assert leaves[:, 1].max() == limits.NODE_DEPTH
    added = np.array([trees[t : t + 1].values[its] for t, its in enumerate(leaves.T)])
    X = pd.DataFrame(np.where(bins, bins, np.nan), columns=[*"abcde"])
    return load_model(path), X, leaves, added.cumsum(axis=0).squeeze()


@pytest.mark.parametrize("n_rows", [3, 300])
def test_predictions_leaves_and_stages_are_those_of_a_plain_walk(case, n_rows):
    model, X, leaves, stages = case
    assert np.array_equal(model.apply(X[:n_rows]), leaves[:n_rows])
    assert np.array_equal(model.predict(X[:n_rows]), stages[-1, :n_rows])
    assert np.array_equal([*model.staged_predict(X[:n_rows])], stages[:, :n_rows])


def test_the_device_takes_them(case, each_gpu):
    import cupy

    model, X, _, stages = case
    assert np.array_equal(
        Model(model.ensemble).predict(cupy.asarray(X.to_numpy())).get(), stages[-1]
    )


def test_c_takes_them(case, tmp_path):
    model, X, _, stages = case
    assert np.array_equal(Compiled(model, tmp_path).predict(X)[0].squeeze(), stages[-1])


def test_onnx_takes_them(case, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, X, _, stages = case
    model.export_onnx(tmp_path / "m.onnx")
    inputs = {name: X[[name]].to_numpy() for name in X}
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)
    np.testing.assert_allclose(found, stages[-1], rtol=1e-9, atol=1e-12)
