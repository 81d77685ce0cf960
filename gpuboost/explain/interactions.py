"""SHAP interaction values by pair of columns.

They are exact over the features that trees split on, and each feature hands its part to its
columns by its shares. A rotated feature or a combination also joins its own columns: they interact
by what is left of its SHAP value without their main effects, and without other columns' parts.
"""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gpuboost.explain.passes import (
    WIDTH,
    Forest,
    Tree,
    assign_slots,
    factors,
    one_row_a_leaf,
    pass_down,
    sum_below,
    tree_of,
)
from gpuboost.explain.shap import Explainer
from gpuboost.runtime import container
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads
from gpuboost.tables.encoding import Batch

_ROWS_A_RUN = 2_048
_CELLS_A_RUN = 1 << 24  # of (pairs of columns, outputs, rows), for each thread
_u = np.uint64


class _Shares(NamedTuple):
    """Each feature's columns, counted among those that any feature has."""

    starts: np.ndarray  # by feature, into the next two
    columns: np.ndarray
    shares: np.ndarray


class Interactions:
    def __init__(self, explainer: Explainer) -> None:
        self.explainer = explainer
        entries = np.array(explainer.credit.shares).reshape(-1, 3)
        self._used, columns = np.unique(entries[:, 1].astype(np.int64), return_inverse=True)
        starts = np.searchsorted(entries[:, 0], np.arange(len(explainer.ensemble.features) + 1))
        self._shares = _Shares(starts, columns, entries[:, 2].copy())

    def by_column(self, batches: Iterable[Batch], n_rows: int, threads: Threads) -> np.ndarray:
        """(rows, columns, columns, outputs)"""
        ensemble = self.explainer.ensemble
        n_columns, n_outputs = len(ensemble.schema.fields), len(ensemble.bias)
        need, free = 8 * n_rows * n_columns**2 * n_outputs, container.free_bytes()
        if need > free:
            raise MemoryError(
                f"Interaction values of {n_rows:,} rows and {n_columns:,} columns need "
                f"{need / 2**20:,.0f} MiB, and {free / 2**20:,.0f} are free. Explain fewer rows."
            )
        out, begin = np.zeros((n_rows, n_columns, n_columns, n_outputs)), 0
        diagonal = np.arange(n_columns)
        for batch in batches:
            part = out[begin : begin + batch.n_rows]
            values = np.zeros((len(part), n_columns, n_outputs))
            threads.spread(self._fill, len(part), 50 * len(ensemble.trees), batch, part, values)
            self.explainer.add_adjustments(batch, values)
            part[:, diagonal, diagonal] = values - part.sum(axis=2)
            begin += len(part)
        return out

    def _fill(
        self, batch: Batch, out: np.ndarray, values: np.ndarray, begin: int, end: int
    ) -> None:
        """`out` off its diagonal, and the columns' shares of the SHAP `values`."""
        explainer, used, n_outputs = self.explainer, self._used, out.shape[3]
        most = min(_ROWS_A_RUN, max(1, _CELLS_A_RUN // max(1, len(used) ** 2 * n_outputs)))
        for first, bins in explainer.runs_of_rows(batch, begin, end, most):
            rows = slice(first, first + bins.shape[1])
            left = explainer.by_feature(bins)
            explainer.add_shares(left, values[rows])
            pairs = np.zeros((len(used), len(used), n_outputs, bins.shape[1]))
            for trees in explainer.runs_of_trees(bins.shape[1]):
                _interact(explainer.forest, trees, self._shares, bins, pairs, left)
            for f, scale in explainer.scales.items():
                rest = left[f] - scale * explainer.credit.main_effects(f, batch, rows).T
                self._join(f, rest, pairs)
            pairs[np.diag_indices(len(used))] = 0.0
            out[rows, used[:, None], used] = (pairs + pairs.swapaxes(0, 1)).transpose(3, 0, 1, 2)

    def _join(self, feature: int, rest: np.ndarray, pairs: np.ndarray) -> None:
        starts, columns, _ = self._shares
        own = columns[starts[feature] : starts[feature + 1]]
        for one, other in combinations(own, 2):
            pairs[one, other] += rest / (len(own) * (len(own) - 1))


@inline
def _meet(shares: _Shares, one: int, other: int) -> bool:
    """Whether two features have a column in common."""
    for i in range(shares.starts[one], shares.starts[one + 1]):
        for j in range(shares.starts[other], shares.starts[other + 1]):
            if shares.columns[i] == shares.columns[j]:
                return True
    return False


@inline
def _number_pairs(tree: Tree, slot_of: np.ndarray, pair_of: np.ndarray) -> int:
    """Number the pairs of slots that meet on a path, in both triangles of `pair_of`."""
    count = 0
    for node in range(1, len(tree.feature)):
        if tree.feature[node] < 0:
            continue
        one, above = slot_of[tree.feature[node]], node
        while above:
            above = tree.parent[above]
            other = slot_of[tree.feature[above]]
            if one != other and pair_of[one, other] < 0:
                pair_of[one, other] = pair_of[other, one] = count
                count += 1
    return count


@jit
def _interact(
    forest: Forest,
    trees: tuple[int, int],
    shares: _Shares,
    bins: np.ndarray,
    pairs: np.ndarray,
    left: np.ndarray,
) -> None:
    """Add each interaction to one of its two places in `pairs`, and take it from both features in
    `left`. Their shapes are (columns, columns, outputs, rows) and (features, outputs, rows)."""
    n_rows = n_explained = bins.shape[1]
    rows, stand_in, amounts = np.arange(n_rows), np.arange(n_rows), np.empty(n_rows)
    slot_of, features = np.full(len(left), -1), np.empty(len(left), np.int64)
    for number in range(*trees):
        tree = tree_of(forest, number)
        n_slots = assign_slots(tree, slot_of, features)
        if len(forest.levels):
            n_explained = one_row_a_leaf(forest.levels[number], bins, rows, stand_in)
        pair_of = np.full((n_slots, n_slots), -1, np.int32)
        table = np.zeros((_number_pairs(tree, slot_of, pair_of), left.shape[1], n_explained))
        _interact_in_tree(forest, tree, bins, rows[:n_explained], slot_of, pair_of, table)
        for slot in range(n_slots):
            one = features[slot]
            slot_of[one] = -1
            for other_slot in range(slot):
                pair, other = pair_of[slot, other_slot], features[other_slot]
                if pair < 0 or _meet(shares, one, other):
                    continue
                for k in range(left.shape[1]):
                    for r in range(n_rows):
                        amounts[r] = table[pair, k, _u(stand_in[r])]
                    _hand_over(shares, one, other, k, amounts, pairs, left)


@inline
def _hand_over(
    shares: _Shares,
    one: int,
    other: int,
    k: int,
    amounts: np.ndarray,
    pairs: np.ndarray,
    left: np.ndarray,
) -> None:
    for feature in (one, other):
        its_left = left[feature, k]
        for r in range(len(amounts)):
            its_left[r] -= amounts[r]
    for i in range(shares.starts[one], shares.starts[one + 1]):
        for j in range(shares.starts[other], shares.starts[other + 1]):
            cell = pairs[shares.columns[i], shares.columns[j], k]
            share = shares.shares[i] * shares.shares[j]
            for r in range(len(amounts)):
                cell[r] += share * amounts[r]


@inline
def _interact_in_tree(
    forest: Forest,
    tree: Tree,
    bins: np.ndarray,
    rows: np.ndarray,
    slot_of: np.ndarray,
    pair_of: np.ndarray,
    table: np.ndarray,
) -> None:
    rule, size, width = forest.rule, len(tree.feature), min(len(rows), WIDTH)
    feature, parent, n_points = tree.feature, tree.parent, rule.shape[1]
    follows, product = np.ones((size, width), np.bool_), np.ones((size, n_points, width))
    below = np.empty_like(product)
    factor = np.empty_like(product)
    credit = np.empty((n_points, width))
    for first in range(0, len(rows), width):
        n = min(width, len(rows) - first)
        pass_down(tree, rule, bins, rows[first : first + n], follows, product)
        for node in range(1, size):
            o, o_before = follows[node], follows[tree.earlier[node]]
            for q in range(n_points):
                stays, strays = factors(tree, node, rule[0, q])
                for r in range(n):
                    factor[node, q, r] = stays if o[r] else strays if o_before[r] else 0.0
        for k in range(table.shape[1]):
            values = forest.values[:, k]
            for node in range(size - 1, 0, -1):
                for q in range(n_points):
                    sum_below(tree, node, q, n, values, product, below)
                    for r in range(n):
                        credit[q, r] = 0.5 * rule[1, q] * below[node, q, r] * factor[node, q, r]
                slot, above = slot_of[feature[parent[node]]], parent[node]
                while above:
                    pair = pair_of[slot, slot_of[feature[parent[above]]]]
                    if pair >= 0:
                        total = table[pair, k][first:]
                        for q in range(n_points):
                            for r in range(n):
                                total[r] += credit[q, r] * factor[above, q, r]
                    above = parent[above]
