"""The walk through one tree that gives exact path-dependent SHAP values.

Let z be the fraction of training weight that follows a leaf's splits on one feature, and o be 1 if
the row follows them and 0 if not. The leaf credits that feature with

    value * (o - z) * the integral over t in [0, 1] of the product of (z * (1 - t) + o * t)

over the other features of its path. With D features on a path, that is a polynomial of a degree
below D, so Gauss-Legendre quadrature at D / 2 points is exact. A depth-first walk builds the
products at those points as it enters each node, and sums them as it leaves. It keeps only the
current path, so its memory follows a tree's depth. Two features interact by half of the same with
(o - z) for both, and the product over the others.

`kernels/shap.cu` is the twin of this walk, with the same operations in the same order.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.model.program import PackedNodes, Program, outside
from gpuboost.runtime.declarations import F64, I32, I64, U8, struct
from gpuboost.runtime.jit import inline, jit

WIDTH = 64  # rows that walk together on the CPU
_u = np.uint64  # an unsigned index spares Numba's test for a negative one


@struct
class Paths(NamedTuple):
    """The trees laid out for depth-first walks. Each tree numbers its own features from 0."""

    # By tree
    tour_starts: I64
    feature_starts: I64
    n_points: U8  # of its quadrature
    # Tree after tree
    tour: I32  # a node as it is entered, and its complement as it is left; never a root
    features: I32
    # By node. Its feature is that of its parent's split
    nodes: I64  # as in `PackedNodes`
    split: I64  # its parent's
    side: U8
    depth: U8
    earlier: U8  # the depth of the last node above it that has the same feature, or 0
    own_feature: I32
    fraction: F64  # of its parent's training weight
    z: F64  # of its feature, down to here
    z_before: F64  # and down to the earlier node
    values: F64  # (leaves, outputs)
    rules: F64  # (most_points + 1, most_points, 2): by their number, the points and their weights
    most_points: int
    most_depth: int
    most_features: int  # in one tree


class Walk(NamedTuple):
    """The state of a walk, by depth and with a last axis of rows. Depth 0 is the root's."""

    follows: np.ndarray  # (depths, rows): o
    product: np.ndarray  # (depths, points, rows)
    below: np.ndarray  # (depths, outputs, points, rows): the sum of leaves' values times products


def paths_of(program: Program) -> Paths:
    """Lay out a program's trees for the walks, with the quadrature rules that they need."""
    forest = program.nodes
    n_trees, n_nodes = len(forest.starts) - 1, len(forest.nodes)
    paths = Paths(
        tour_starts=2 * (forest.starts - np.arange(n_trees + 1)),
        feature_starts=np.zeros(n_trees + 1, np.int64),
        n_points=np.ones(n_trees, np.uint8),
        tour=np.empty(2 * (n_nodes - n_trees), np.int32),
        features=np.empty((n_nodes - n_trees) // 2, np.int32),
        nodes=forest.nodes,
        split=np.zeros(n_nodes, np.int64),
        side=np.zeros(n_nodes, np.uint8),
        depth=np.zeros(n_nodes, np.uint8),
        earlier=np.zeros(n_nodes, np.uint8),
        own_feature=np.zeros(n_nodes, np.int32),
        fraction=program.trees.nodes.fraction,
        z=np.ones(n_nodes),
        z_before=np.ones(n_nodes),
        values=forest.values,
        rules=np.zeros((0, 0, 2)),
        most_points=0,
        most_depth=0,
        most_features=0,
    )
    _lay_out(forest, program.n_features, paths)
    most_points = int(paths.n_points.max(initial=1))
    rules = np.zeros((most_points + 1, most_points, 2))
    for count in np.unique(paths.n_points).tolist():
        points, weights = np.polynomial.legendre.leggauss(count)
        rules[count, :count] = np.column_stack([(points + 1) / 2, weights / 2])
    return paths._replace(
        features=paths.features[: paths.feature_starts[-1]].copy(),
        rules=rules,
        most_points=most_points,
        most_depth=int(paths.depth.max(initial=0)),
        most_features=int(np.diff(paths.feature_starts).max(initial=0)),
    )


@jit
def _lay_out(forest: PackedNodes, n_features: int, paths: Paths) -> None:
    """Fill the arrays of `paths` by one depth-first walk through each tree."""
    own_number = np.full(n_features, -1)
    last_node = np.full(n_features, -1)  # by feature: the deepest on the current path that has it
    # By depth, and so at most 256: the current path's node, and what that replaced in `last_node`.
    path, replaced = np.zeros(256, np.int64), np.zeros(256, np.int64)
    n_steps = n_listed = 0
    for tree in range(len(forest.starts) - 1):
        first_listed, depth, n_distinct, most_distinct = n_listed, 0, 0, 1
        path[0] = forest.starts[tree]
        side = 0  # of the next child to enter; 2 once the current node has none left
        while True:
            node = path[depth]
            split = forest.nodes[node]
            if split >= 0 and side < 2:
                child, feature = node + (split >> 40) + side, (split >> 16) & 0xFFFFFF
                if own_number[feature] < 0:
                    own_number[feature], paths.features[n_listed] = n_listed - first_listed, feature
                    n_listed += 1
                depth += 1
                earlier = last_node[feature]
                path[depth], replaced[depth], last_node[feature] = child, earlier, child
                if earlier < 0:
                    n_distinct += 1
                    most_distinct = max(most_distinct, n_distinct)
                else:
                    paths.earlier[child] = paths.depth[earlier]
                    paths.z_before[child] = paths.z[earlier]
                paths.z[child] = paths.z_before[child] * paths.fraction[child]
                paths.split[child], paths.side[child], paths.depth[child] = split, side, depth
                paths.own_feature[child] = own_number[feature]
                paths.tour[n_steps], side = child, 0
            elif depth:
                last_node[(paths.split[node] >> 16) & 0xFFFFFF] = replaced[depth]
                n_distinct -= replaced[depth] < 0
                paths.tour[n_steps], side = ~node, 2 if paths.side[node] else 1
                depth -= 1
            else:
                break
            n_steps += 1
        for at in range(first_listed, n_listed):
            own_number[paths.features[at]] = -1
        paths.feature_starts[tree + 1], paths.n_points[tree] = n_listed, (most_distinct + 1) // 2


@inline
def new_walk(paths: Paths, n_rows: int) -> Walk:
    """Allocate the state for walking up to `WIDTH` rows at a time."""
    n_depths, width = paths.most_depth + 1, min(n_rows, WIDTH)
    return Walk(
        np.ones((n_depths, width), np.bool_),
        np.ones((n_depths, paths.most_points, width)),
        np.zeros((n_depths, paths.values.shape[1], paths.most_points, width)),
    )


@inline
def features_of(paths: Paths, tree: int) -> np.ndarray:
    """Return the distinct features that a tree splits on, in its own order."""
    return paths.features[paths.feature_starts[tree] : paths.feature_starts[tree + 1]]


@inline
def enter(
    paths: Paths, node: int, n_points: int, bins: np.ndarray, rows: np.ndarray, walk: Walk
) -> None:
    """Extend the current path by a node, for up to `WIDTH` of the `rows` of `bins`."""
    follows, product, below = walk
    depth, earlier, n = _u(paths.depth[node]), _u(paths.earlier[node]), _u(len(rows))
    above, split, side = depth - _u(1), paths.split[node], paths.side[node]
    for r in range(n):
        follows[depth, r] = follows[earlier, r] & (outside(split, bins, rows[r]) == side)
    z, z_before, missed = paths.z[node], paths.z_before[node], paths.fraction[node]
    for q in range(_u(n_points)):
        t = paths.rules[n_points, q, 0]
        undoing = 1 / (z_before * (1 - t) + t)
        stays, strays = (z * (1 - t) + t) * undoing, z * (1 - t) * undoing
        for r in range(n):
            unfollowed = strays if follows[earlier, r] else missed
            factor = stays if follows[depth, r] else unfollowed
            product[depth, q, r] = product[above, q, r] * factor
    leaf = ~paths.nodes[node]
    if leaf >= 0:
        for k in range(_u(below.shape[1])):
            value = paths.values[leaf, k]
            for q in range(_u(n_points)):
                for r in range(n):
                    below[depth, k, q, r] = value * product[depth, q, r]


@inline
def credit_factors(paths: Paths, node: int, t: float) -> tuple[float, float]:
    """Return what turns the sum below a node into the credit of its feature: for a row that stays
    with the feature's splits, and for one that strays here. For all others it is 0.

    Only a feature's last split on a path counts, so each undoes the one before.
    """
    z, z_before = paths.z[node], paths.z_before[node]
    undone = (1 - z_before) / (z_before * (1 - t) + t)
    return (1 - z) / (z * (1 - t) + t) - undone, -1 / (1 - t) - undone


@inline
def hand_up(paths: Paths, node: int, n_points: int, n_rows: int, walk: Walk) -> None:
    """Add the sums below a node, which is being left, to those of its parent."""
    below, depth = walk.below, _u(paths.depth[node])
    above, is_second = depth - _u(1), paths.side[node] == 1
    for k in range(_u(below.shape[1])):
        for q in range(_u(n_points)):
            for r in range(_u(n_rows)):
                so_far = below[above, k, q, r] if is_second else 0.0
                below[above, k, q, r] = so_far + below[depth, k, q, r]


@inline
def explain_tree(
    paths: Paths, tree: int, bins: np.ndarray, rows: np.ndarray, walk: Walk, out: np.ndarray
) -> None:
    """Add a tree's SHAP values for some rows to `out`, of shape (its features, outputs, rows)."""
    follows, below, n_points = walk.follows, walk.below, paths.n_points[tree]
    for first in range(0, len(rows), WIDTH):
        some = rows[first : first + WIDTH]
        for step in paths.tour[paths.tour_starts[tree] : paths.tour_starts[tree + 1]]:
            if step >= 0:
                enter(paths, step, n_points, bins, some, walk)
                continue
            node = ~step
            depth, earlier = _u(paths.depth[node]), _u(paths.earlier[node])
            feature = _u(paths.own_feature[node])
            for q in range(_u(n_points)):
                stays, strays = credit_factors(paths, node, paths.rules[n_points, q, 0])
                weight = paths.rules[n_points, q, 1]
                stays, strays = weight * stays, weight * strays
                for k in range(_u(below.shape[1])):
                    for r in range(_u(len(some))):
                        unfollowed = strays if follows[earlier, r] else 0.0
                        factor = stays if follows[depth, r] else unfollowed
                        out[feature, k, _u(first) + r] += below[depth, k, q, r] * factor
            hand_up(paths, node, n_points, len(some), walk)


@inline
def rows_to_walk(
    splits: np.ndarray, tree: int, bins: np.ndarray, rows: np.ndarray, stand_in: np.ndarray
) -> np.ndarray:
    """Return the rows for which a tree must be walked. `rows` and `stand_in` begin as 0, 1, 2...

    In a symmetric tree, the rows of one leaf have the same values. Only one of them is walked, and
    `stand_in` gets each row's index among those. `splits` is (trees, depth), or empty if the trees
    are not symmetric.
    """
    if not len(splits) or len(stand_in) == 1:
        return rows
    stand_in[:] = 0
    for level, split in enumerate(splits[tree]):
        for r in range(len(stand_in)):
            stand_in[r] |= np.int64(outside(split, bins, r)) << level
    place, count = np.full(1 << splits.shape[1], -1, np.int32), 0
    for r in range(len(stand_in)):
        leaf = _u(stand_in[r])
        if place[leaf] < 0:
            place[leaf], rows[count] = count, r
            count += 1
        stand_in[r] = place[leaf]
    return rows[:count]


@jit
def walk_trees(
    paths: Paths, splits: np.ndarray, trees: tuple[int, int], bins: np.ndarray, out: np.ndarray
) -> None:
    """Add a range of trees' SHAP values to `out`, of shape (features, outputs, rows)."""
    n_rows = bins.shape[1]
    rows, stand_in, walk = np.arange(n_rows), np.arange(n_rows), new_walk(paths, n_rows)
    for tree in range(*trees):
        features = features_of(paths, tree)
        walked = rows_to_walk(splits, tree, bins, rows, stand_in)
        own = np.zeros((len(features), out.shape[1], len(walked)))
        explain_tree(paths, tree, bins, walked, walk, own)
        for number, feature in enumerate(features):
            for k in range(out.shape[1]):
                total, its = out[feature, k], own[number, k]
                for r in range(n_rows):
                    total[r] += its[_u(stand_in[r])]
