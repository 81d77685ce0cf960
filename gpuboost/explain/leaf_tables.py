"""Precomputes the SHAP values of symmetric trees for each leaf.

In such a tree they depend only on the leaf that a row reaches. So each leaf is walked once for a
model, and rows look their values up.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.explain.paths import Paths, explain_tree, features_of, new_walk
from gpuboost.model.program import Program, outside
from gpuboost.runtime.declarations import F64, I32, I64, struct
from gpuboost.runtime.jit import inline, jit

_MOST_DEPTH = 8  # filling a table then costs no more than explaining 256 rows
_MOST_CELLS = 1 << 25  # 256 MiB
_u = np.uint64


@struct
class LeafTables(NamedTuple):
    """The SHAP values that each leaf of each symmetric tree gives to that tree's features."""

    splits: I64  # (trees, depth), packed
    feature_starts: I64  # as in `Paths`
    features: I32
    values: F64  # (trees, leaves, depth, outputs); the third axis is the tree's own features
    depth: int


def empty_tables(program: Program, paths: Paths) -> LeafTables | None:
    """Return tables for `fill_tables`, or None if the trees have none that are worth keeping."""
    if not program.is_symmetric:
        return None
    splits = program.symmetric.splits
    n_trees, depth = splits.shape
    if depth > _MOST_DEPTH or program.symmetric.values.size * depth > _MOST_CELLS:
        return None
    values = np.zeros((n_trees, 1 << depth, depth, program.n_outputs))
    return LeafTables(splits, paths.feature_starts, paths.features, values, depth)


@jit
def fill_tables(tables: LeafTables, paths: Paths, n_features: int, trees: tuple[int, int]) -> None:
    """Fill `tables.values` for a range of trees, by explaining a made-up row for each leaf."""
    _, n_leaves, depth, n_outputs = tables.values.shape
    bins = np.zeros((n_features, n_leaves), np.uint8)  # a made-up row for each leaf
    leaves, walk = np.arange(n_leaves), new_walk(paths, n_leaves)
    for tree in range(*trees):
        for feature in features_of(paths, tree):
            _choose_bins(tables.splits[tree], feature, bins[feature])
        own = np.zeros((depth, n_outputs, n_leaves))
        explain_tree(paths, tree, bins, leaves, walk, own)
        for leaf in range(n_leaves):
            for number in range(depth):
                for k in range(n_outputs):
                    tables.values[tree, leaf, number, k] = own[number, k, leaf]


@inline
def _choose_bins(splits: np.ndarray, feature: int, by_leaf: np.ndarray) -> None:
    """Give each leaf that any row can reach a bin of one feature that leads to it."""
    own_levels, bin_for = 0, np.zeros(len(by_leaf), np.uint8)  # by the sides taken at those levels
    for level, split in enumerate(splits):
        if split >> 16 == feature:
            own_levels |= 1 << level
    for candidate in range(256):
        sides = 0
        for level, split in enumerate(splits):
            if (candidate - split) & 255 > (split >> 8) & 255:  # as `outside` has it
                sides |= 1 << level
        bin_for[sides & own_levels] = candidate
    for leaf in range(len(by_leaf)):
        by_leaf[leaf] = bin_for[leaf & own_levels]


@jit
def look_up(tables: LeafTables, trees: tuple[int, int], bins: np.ndarray, out: np.ndarray) -> None:
    """Add a range of trees' SHAP values to `out`, of shape (features, outputs, rows)."""
    splits, starts, features, values, depth = tables
    n_outputs, n_rows = _u(out.shape[1]), _u(bins.shape[1])
    leaves = np.zeros((trees[1] - trees[0], bins.shape[1]), np.uint8)
    for at, tree in enumerate(range(*trees)):  # all first, so that one row's loads overlap below
        for level in range(depth):
            split = splits[tree, level]
            for r in range(n_rows):
                leaves[_u(at), r] |= np.uint8(outside(split, bins, r) << _u(level))
    for at, tree in enumerate(range(*trees)):
        for number in range(_u(starts[tree + 1] - starts[tree])):
            feature = _u(features[_u(starts[tree]) + number])
            for k in range(n_outputs):
                for r in range(n_rows):
                    out[feature, k, r] += values[_u(tree), leaves[_u(at), r], number, k]
