"""Random trees that no fit has grown, and a plain walk through them."""

import numpy as np

from gpuboost.model.trees import NO_SPLIT, NodeTrees, SymmetricTrees, concatenate


def _splits(rng, n_bins, shape):
    """Each is an order with missing values on either side, or one bin alone."""
    feature = rng.integers(0, len(n_bins), shape)
    high = rng.integers(1, np.asarray(n_bins)[feature])
    low = np.choose(rng.choice(3, shape, p=[0.45, 0.45, 0.1]), [0, 1, high])
    return feature.astype(np.int32), low.astype(np.uint8), high.astype(np.uint8), rng.random(shape)


def symmetric_trees(rng, n_bins, n_trees, depth, n_outputs=1):
    feature, low, high, gain = _splits(rng, n_bins, (n_trees, depth))
    idle = rng.random(feature.shape) < 0.05
    feature[idle], low[idle], high[idle] = NO_SPLIT, 0, 255
    values = rng.normal(0, 0.1, (n_trees, 1 << depth, n_outputs))
    return SymmetricTrees(feature, low, high, gain, values, rng.random(values.shape[:2]))


def node_tree(rng, n_bins, splits_by_level, n_outputs=1):
    """One tree, which splits so many of the nodes at each depth."""
    is_split, n_nodes = [], 1
    for count in [*splits_by_level, 0]:
        is_split.append(rng.permutation(n_nodes) < count)
        n_nodes = 2 * is_split[-1].sum()
    is_leaf = ~np.concatenate(is_split)
    feature, low, high, gain = _splits(rng, n_bins, len(is_leaf))
    feature[is_leaf], low[is_leaf], high[is_leaf] = NO_SPLIT, 0, 255
    values = rng.normal(0, 0.1, (is_leaf.sum(), n_outputs))
    weights = rng.exponential(size=len(values)) ** 3
    return NodeTrees(np.array([0, len(is_leaf)]), feature, low, high, gain, values, weights)


def node_trees(rng, n_bins, n_trees, depth, n_outputs=1):
    """Trees of any depth up to `depth`, a lone leaf among them."""
    shapes = [[], *(rng.integers(1, 9, rng.integers(1, depth + 1)) for _ in range(n_trees - 1))]
    return concatenate([node_tree(rng, n_bins, shape, n_outputs) for shape in shapes])


def walked_leaves(trees, bins):
    """Return (rows, trees) for bins of shape (rows, features), from the file format's rules."""
    found = np.zeros((len(bins), len(trees)), int)
    for t in range(len(trees)):
        tree = trees[t : t + 1]
        splits_before = np.cumsum(tree.feature != NO_SPLIT) - (tree.feature != NO_SPLIT)
        for r, row in enumerate(bins):
            node = 0
            while tree.feature[node] != NO_SPLIT:
                is_first = tree.low[node] <= row[tree.feature[node]] <= tree.high[node]
                node = 2 * splits_before[node] + (1 if is_first else 2)
            found[r, t] = node - splits_before[node]
    return found
