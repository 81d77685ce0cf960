"""Made-up trees of any shape, as a model of numeric columns from 0 to 1."""

from collections import deque

import numpy as np

from gpuboost import Model
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.features import Numeric
from gpuboost.model.links import Link
from gpuboost.model.trees import NodeTrees
from gpuboost.tables.fields import Field
from gpuboost.tables.schema import Schema

BORDERS = np.arange(1, 32) / 32


def deep_model(n_leaves, depth, n_columns, n_outputs=1):
    """One tree with a path of the given depth, which takes each column in turn, and with a bush of
    random splits beside it. Rows of small values follow that path far."""
    rng, spare = np.random.default_rng(0), n_leaves - depth - 1
    features, highs, queue = [], [], deque([(0, True)])
    while queue:
        level, is_on_path = queue.popleft()
        splits = level < depth and (is_on_path or spare > 0)
        spare -= splits and not is_on_path
        feature = level % n_columns if is_on_path else rng.integers(n_columns)
        features.append(feature if splits else -1)
        highs.append(rng.integers(28 if is_on_path else 1, 32) if splits else 255)
        queue.extend([(level + 1, is_on_path), (level + 1, False)] if splits else [])
    size = len(features)
    weights = rng.exponential(size=n_leaves) * (rng.random(n_leaves) > 0.1)
    trees = NodeTrees(
        np.array([0, size]),
        np.array(features, np.int32),
        np.zeros(size, np.uint8),
        np.array(highs, np.uint8),
        np.ones(size),
        rng.normal(size=(n_leaves, n_outputs)),
        weights,
    )
    schema = Schema(tuple(Field(f"x{c}", "number") for c in range(n_columns)), named=False)
    numerics = tuple(Numeric(c, BORDERS) for c in range(n_columns))
    return Model(
        Ensemble(schema, numerics, trees, np.zeros(n_outputs), (), Link.IDENTITY, None, {})
    )


def rows_for(model, count):
    """The first follows the long path to its end, and the others leave it at various depths."""
    X = np.random.default_rng(1).random((count, len(model.feature_names)))
    X[0] *= 0.8
    return X
