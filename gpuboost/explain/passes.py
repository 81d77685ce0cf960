"""The passes over one tree that give exact path-dependent SHAP values.

Let z be the share of training weight that follows a leaf's splits on one feature, and o be 1 if
the row follows them and 0 if not. The leaf credits that feature with

    value * (o - z) * the integral over t in [0, 1] of the product of (z * (1 - t) + o * t)

over the other features of its path. That is a polynomial of a degree below the tree's depth, so
Gauss-Legendre quadrature at depth / 2 points is exact. One pass down the tree builds the products
at those points, and one pass up sums them. Two features interact by half of the same with
(o - z) for both, and the product over the others.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.model.program import outside, pack_splits
from gpuboost.model.trees import SymmetricTrees, Trees
from gpuboost.runtime.jit import inline

WIDTH = 64  # rows that pass together
_u = np.uint64


class Forest(NamedTuple):
    starts: np.ndarray  # by tree
    feature: np.ndarray  # by node, as are the next three
    packed: np.ndarray
    target: np.ndarray
    share: np.ndarray
    values: np.ndarray
    levels: np.ndarray  # the packed splits of symmetric trees; otherwise empty
    rule: np.ndarray  # the points and weights of the quadrature


class Tree(NamedTuple):
    """By node, counted from its root."""

    feature: np.ndarray
    packed: np.ndarray
    target: np.ndarray  # a split's first child, or a leaf's row of the forest's values
    share: np.ndarray
    parent: np.ndarray
    earlier: np.ndarray  # the last node above that a split on the parent's feature leads to, or 0
    z: np.ndarray  # of that feature, down to here


def forest_of(trees: Trees) -> Forest:
    nodes = trees.nodes
    starts, packed, target = nodes.starts, pack_splits(nodes), nodes.target
    values = np.ascontiguousarray(nodes.values)
    levels = np.zeros((0, 0), np.int64)
    if isinstance(trees, SymmetricTrees):
        levels = pack_splits(trees)
    points, weights = np.polynomial.legendre.leggauss(max(1, (len(nodes.levels) + 1) // 2))
    rule = np.stack([(points + 1) / 2, weights / 2])
    return Forest(starts, nodes.feature, packed, target, nodes.share, values, levels, rule)


@inline
def tree_of(forest: Forest, number: int) -> Tree:
    root, end = forest.starts[number], forest.starts[number + 1]
    feature = forest.feature[root:end]
    share = forest.share[root:end]
    target = forest.target[root:end].copy()
    parent, earlier = np.zeros(len(feature), np.int64), np.zeros(len(feature), np.int64)
    z = np.ones(len(feature))
    for node in range(len(feature)):
        if feature[node] >= 0:
            target[node] -= root
            above = node
            while above and feature[parent[above]] != feature[node]:
                above = parent[above]
            for child in range(target[node], target[node] + 2):
                parent[child], earlier[child], z[child] = node, above, z[above] * share[child]
    return Tree(feature, forest.packed[root:end], target, share, parent, earlier, z)


@inline
def assign_slots(tree: Tree, slot_of: np.ndarray, features: np.ndarray) -> int:
    """Number a tree's features. `slot_of` is -1 throughout before, and must be made so after."""
    count = 0
    for f in tree.feature:
        if f >= 0 and slot_of[f] < 0:
            slot_of[f], features[count] = count, f
            count += 1
    return count


@inline
def one_row_a_leaf(
    splits: np.ndarray, bins: np.ndarray, rows: np.ndarray, stand_in: np.ndarray
) -> int:
    """In a symmetric tree, the rows of one leaf take the same side of every split."""
    stand_in[:] = 0
    for level in range(len(splits)):
        split = splits[level]
        for r in range(len(stand_in)):
            stand_in[r] |= np.int64(outside(split, bins, r)) << level
    place, count = np.full(1 << len(splits), -1, np.int32), 0
    for r in range(len(stand_in)):
        leaf = _u(stand_in[r])
        if place[leaf] < 0:
            place[leaf], rows[count] = count, r
            count += 1
        stand_in[r] = place[leaf]
    return count


@inline
def pass_down(
    tree: Tree,
    rule: np.ndarray,
    bins: np.ndarray,
    rows: np.ndarray,
    follows: np.ndarray,
    product: np.ndarray,
) -> None:
    """Fill o, by (node, row), and the products, by (node, point, row). The root's are all 1."""
    _, packed, target, share, parent, earlier, z = tree
    n = len(rows)
    for node in range(1, len(parent)):
        up, o, o_before = parent[node], follows[node], follows[earlier[node]]
        split, side = packed[up], _u(node - target[up])
        for r in range(n):
            o[r] = o_before[r] & (outside(split, bins, rows[r]) == side)
        for q in range(rule.shape[1]):
            t, mine, parents = rule[0, q], product[node, q], product[up, q]
            before, missed = z[earlier[node]] * (1 - t) + t, share[node]
            stays, strays = (z[node] * (1 - t) + t) / before, z[node] * (1 - t) / before
            for r in range(n):
                mine[r] = parents[r] * (stays if o[r] else strays if o_before[r] else missed)


@inline
def sum_below(
    tree: Tree,
    node: int,
    q: int,
    n: int,
    values: np.ndarray,
    product: np.ndarray,
    below: np.ndarray,
) -> None:
    """At point `q`, the products times the `values` of the node's leaves. Children come first."""
    total, target = below[node, q], tree.target[node]
    if tree.feature[node] < 0:
        value, mine = values[target], product[node, q]
        for r in range(n):
            total[r] = value * mine[r]
    else:
        first, second = below[target, q], below[target + 1, q]
        for r in range(n):
            total[r] = first[r] + second[r]


@inline
def factors(tree: Tree, node: int, t: float) -> tuple[float, float]:
    """What turns the sum below a node into the credit of the split that leads to it: for a row
    that stays with the feature's splits, and for one that strays here. For others it is 0.

    Only a feature's last split on a path counts, so each undoes the one before.
    """
    z, z_before = tree.z[node], tree.z[tree.earlier[node]]
    undone = (1 - z_before) / (z_before * (1 - t) + t)
    return (1 - z) / (z * (1 - t) + t) - undone, -1 / (1 - t) - undone
