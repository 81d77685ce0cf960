"""Exact path-dependent SHAP values.

Let z be the share of training weight that follows a leaf's splits on one feature, and o be 1 if
the row follows them and 0 if not. The leaf credits that feature with

    value * (o - z) * the integral over t in [0, 1] of the product of (z * (1 - t) + o * t)

over the other features of its path. That is a polynomial of a degree below the tree's depth, so
Gauss-Legendre quadrature at depth / 2 points is exact. One pass down the tree builds the products
at those points, and one pass up sums them.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpuboost.data.encoding import Batch
from gpuboost.explain.credit import Credit, add_transfers
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.prediction.cpu import Predictor, outside
from gpuboost.model.prediction.program import pack_levels, pack_nodes
from gpuboost.model.trees import SymmetricTrees
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads, check_interrupt

_CELLS = 1 << 22  # of (features, outputs, rows) at a time, for each thread
_VISITS_A_RUN = 1 << 24  # of a row to a node, between looks at Ctrl-C
_TYPICAL_ROWS = 512
_u = np.uint64


class _Forest(NamedTuple):
    starts: np.ndarray  # by tree
    feature: np.ndarray  # by node, as are the next three
    packed: np.ndarray
    target: np.ndarray
    share: np.ndarray
    values: np.ndarray
    levels: np.ndarray  # the packed splits of symmetric trees; otherwise empty
    rule: np.ndarray  # the points and weights of the quadrature


class Explainer:
    def __init__(self, ensemble: Ensemble, predictor: Predictor, credit: Credit) -> None:
        self.ensemble, self.predictor, self.credit = ensemble, predictor, credit
        trees, nodes = ensemble.trees, ensemble.trees.nodes
        starts, _, packed, target, values = pack_nodes(nodes)
        symmetric = isinstance(trees, SymmetricTrees)
        levels = pack_levels(trees)[0] if symmetric else np.zeros((0, 0), np.int64)  # type: ignore[arg-type]
        points, weights = np.polynomial.legendre.leggauss(max(1, (len(nodes.levels) + 1) // 2))
        rule = np.stack([(points + 1) / 2, weights / 2])
        self.forest = _Forest(
            starts, nodes.feature, packed, target, nodes.share, values, levels, rule
        )
        self.base = ensemble.bias + nodes.expectation(np.full(len(ensemble.features), -1))
        self.transfers = credit.transfers(self._scales()) if credit.effects else {}

    def _scales(self) -> dict[int, float]:
        """The slope of each derived feature's values on its mean effect.

        It is not 1, as features that are made from one column share their credit.
        """
        batch = self.credit.typical_rows(_TYPICAL_ROWS)
        runs = self.predictor.blocks(batch, 0, _TYPICAL_ROWS)
        bins = np.hstack([np.hstack([*blocks])[:, : last - first] for first, last, blocks in runs])
        effects = self.credit.effects
        means = {f: effect[bins[f]].mean(axis=0) for f, effect in effects.items()}
        products, squares = dict.fromkeys(effects, 0.0), dict.fromkeys(effects, 0.0)
        for first, values in self.by_feature(batch, 0, _TYPICAL_ROWS):
            for f, effect in effects.items():
                centred = effect[bins[f, first : first + values.shape[2]]] - means[f]
                products[f] += float(np.sum(centred * values[f].T))
                squares[f] += float(np.sum(centred * centred))
        return {
            f: min(max(products[f] / squares[f], 0.0), 2.0) if squares[f] else 1.0 for f in effects
        }

    def by_feature(self, batch: Batch, begin: int, end: int) -> Iterator[tuple[int, np.ndarray]]:
        """(first row, values of shape (split features, outputs, rows)) for runs of rows."""
        shape = len(self.ensemble.features), len(self.base)
        step = max(64, _CELLS // max(1, shape[0] * shape[1]))
        for first, last, blocks in self.predictor.blocks(batch, begin, end):
            bins = np.hstack([*blocks])[:, : last - first]
            for at in range(0, last - first, step):
                some = np.ascontiguousarray(bins[:, at : at + step])
                values = np.zeros((*shape, some.shape[1]))
                for trees in self._runs_of_trees(shape[1] * some.shape[1]):
                    check_interrupt()
                    _explain(self.forest, *trees, some, values)
                yield first + at, values

    def _runs_of_trees(self, n_values: int) -> Iterator[tuple[int, int]]:
        starts = self.forest.starts
        step = max(1, _VISITS_A_RUN * len(starts) // max(1, n_values * int(starts[-1])))
        return (
            (first, min(first + step, len(starts) - 1)) for first in range(0, len(starts) - 1, step)
        )

    def by_column(self, batches: Iterable[Batch], n_rows: int, threads: Threads) -> np.ndarray:
        """(rows, columns + 1, outputs), with the base value last."""
        schema, begin = self.ensemble.schema, 0
        out = np.zeros((n_rows, len(schema.fields) + 1, len(self.base)))
        out[:, -1] = self.base
        for batch in batches:
            part = out[begin : begin + batch.n_rows]
            threads.spread(self._add_rows, len(part), 10 * len(self.ensemble.trees), batch, part)
            add_transfers(self.transfers, batch, part)
            for shift in self.ensemble.shifts:
                part[shift.applies(batch.codes), schema.category_columns[shift.input]] += (
                    shift.values
                )
            begin += len(part)
        return out

    def _add_rows(self, batch: Batch, out: np.ndarray, begin: int, end: int) -> None:
        for first, values in self.by_feature(batch, begin, end):
            for feature, column, share in self.credit.shares:
                out[first : first + values.shape[2], column] += share * values[feature].T


@jit
def _explain(
    forest: _Forest, first_tree: int, end_tree: int, bins: np.ndarray, out: np.ndarray
) -> None:
    starts, feature, packed, target, share, values, levels, rule = forest
    n_rows = bins.shape[1]
    rows, stand_in = np.arange(n_rows), np.arange(n_rows)
    slot_of, features = np.full(len(out), -1), np.empty(len(out), np.int64)
    for tree in range(first_tree, end_tree):
        root, end, n_slots = starts[tree], starts[tree + 1], 0
        for f in feature[root:end]:
            if f >= 0 and slot_of[f] < 0:
                slot_of[f], features[n_slots] = n_slots, f
                n_slots += 1
        n_explained = _one_row_a_leaf(levels[tree], bins, rows, stand_in) if len(levels) else n_rows
        table = np.zeros((n_slots, out.shape[1], n_explained))
        nodes = feature[root:end], packed[root:end], target[root:end], share[root:end]
        _explain_tree(nodes, root, values, rule, bins, rows[:n_explained], slot_of, table)
        for slot in range(n_slots):
            slot_of[features[slot]] = -1
            for k in range(out.shape[1]):
                total, own = out[features[slot], k], table[slot, k]
                for r in range(n_rows):
                    total[r] += own[_u(stand_in[r])]


@inline
def _one_row_a_leaf(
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
def _paths(nodes: tuple, root: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each node: its parent; the last node above it that was also reached by a split on its
    parent's feature, or else the root; and z of that feature down to here."""
    feature, _, target, share = nodes
    parent, earlier = np.zeros(len(feature), np.int64), np.zeros(len(feature), np.int64)
    z = np.ones(len(feature))
    for node in range(len(feature)):
        if feature[node] >= 0:
            above = node
            while above and feature[parent[above]] != feature[node]:
                above = parent[above]
            for child in range(target[node] - root, target[node] - root + 2):
                parent[child], earlier[child], z[child] = node, above, z[above] * share[child]
    return parent, earlier, z


@inline
def _explain_tree(
    nodes: tuple,
    root: int,
    values: np.ndarray,
    rule: np.ndarray,
    bins: np.ndarray,
    rows: np.ndarray,
    slot_of: np.ndarray,
    table: np.ndarray,
) -> None:
    feature, packed, target, share = nodes
    parent, earlier, z = _paths(nodes, root)
    size, n_points = len(feature), rule.shape[1]
    width = min(len(rows), 64)
    follows = np.ones((size, width), np.bool_)  # o
    product, below = np.ones((size, n_points, width)), np.empty((size, n_points, width))
    for first in range(0, len(rows), width):
        n = min(width, len(rows) - first)
        for node in range(1, size):
            up, o, o_before = parent[node], follows[node], follows[earlier[node]]
            split, side = packed[up], _u(node - (target[up] - root))
            for r in range(n):
                o[r] = o_before[r] & (outside(split, bins, rows[_u(first + r)]) == side)
            for q in range(n_points):
                t, mine, parents = rule[0, q], product[node, q], product[up, q]
                before, missed = z[earlier[node]] * (1 - t) + t, share[node]
                stays, strays = (z[node] * (1 - t) + t) / before, z[node] * (1 - t) / before
                for r in range(n):
                    mine[r] = parents[r] * (stays if o[r] else strays if o_before[r] else missed)
        for k in range(values.shape[1]):
            for node in range(size - 1, 0, -1):
                o, o_before = follows[node], follows[earlier[node]]
                credit = table[slot_of[feature[parent[node]]], k][first:]
                for q in range(n_points):
                    t, weight, total = rule[0, q], rule[1, q], below[node, q]
                    if feature[node] < 0:
                        value, mine = values[target[node], k], product[node, q]
                        for r in range(n):
                            total[r] = value * mine[r]
                    else:
                        a, b = below[target[node] - root, q], below[target[node] - root + 1, q]
                        for r in range(n):
                            total[r] = a[r] + b[r]
                    # Only a feature's last split on a path counts, so each undoes the one before.
                    undone = (1 - z[earlier[node]]) / (z[earlier[node]] * (1 - t) + t)
                    stays = weight * ((1 - z[node]) / (z[node] * (1 - t) + t) - undone)
                    strays = weight * (-1 / (1 - t) - undone)
                    for r in range(n):
                        credit[r] += total[r] * (stays if o[r] else strays if o_before[r] else 0.0)
