"""SHAP values by column."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuboost.explain.credit import Credit, add_transfers
from gpuboost.explain.passes import (
    WIDTH,
    Forest,
    Tree,
    assign_slots,
    factors,
    forest_of,
    one_row_a_leaf,
    pass_down,
    sum_below,
    tree_of,
)
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.prediction.cpu import Predictor
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads, check_interrupt
from gpuboost.tables.encoding import Batch

_CELLS = 1 << 22  # of (features, outputs, rows) at a time, for each thread
_VISITS_A_RUN = 1 << 24  # of a row to a node, between looks at Ctrl-C
_TYPICAL_ROWS = 512
_u = np.uint64


class Explainer:
    def __init__(self, ensemble: Ensemble, predictor: Predictor, credit: Credit) -> None:
        self.ensemble, self.predictor, self.credit = ensemble, predictor, credit
        self.forest = forest_of(ensemble.trees)
        unknown = np.full(len(ensemble.features), -1)
        self.base = ensemble.bias + ensemble.trees.nodes.expectation(unknown)
        self.scales = self._scales() if credit.effects else {}
        self.transfers = credit.transfers(self.scales)

    def _scales(self) -> dict[int, float]:
        """The slope of each derived feature's values on its mean effect.

        It is not 1, as features that are made from one column share their credit.
        """
        batch = self.credit.typical_rows(_TYPICAL_ROWS)
        bins = np.hstack([bins for _, bins in self.runs_of_rows(batch, 0, _TYPICAL_ROWS)])
        effects = self.credit.effects
        values, scales = self.by_feature(bins), {}
        for f, effect in effects.items():
            centred = effect[bins[f]] - effect[bins[f]].mean(axis=0)
            product, square = float(np.sum(centred * values[f].T)), float(np.sum(centred * centred))
            scales[f] = min(max(product / square, 0.0), 2.0) if square else 1.0
        return scales

    def runs_of_rows(
        self, batch: Batch, begin: int, end: int, most: int | None = None
    ) -> Iterator[tuple[int, np.ndarray]]:
        """(first row, bins of shape (slots, rows)), of at `most` so many rows."""
        step = max(WIDTH, _CELLS // max(1, len(self.ensemble.features) * len(self.base)))
        step = min(step, most or step)
        for first, last, blocks in self.predictor.blocks(batch, begin, end):
            bins = np.hstack([*blocks])[:, : last - first]
            for at in range(0, last - first, step):
                yield first + at, np.ascontiguousarray(bins[:, at : at + step])

    def runs_of_trees(self, n_rows: int) -> Iterator[tuple[int, int]]:
        starts = self.forest.starts
        n_trees, n_visits = len(starts) - 1, n_rows * len(self.base) * int(starts[-1])
        step = max(1, _VISITS_A_RUN * n_trees // max(1, n_visits))
        for first in range(0, n_trees, step):
            check_interrupt()
            yield first, min(first + step, n_trees)

    def by_feature(self, bins: np.ndarray) -> np.ndarray:
        """(split features, outputs, rows)"""
        values = np.zeros((len(self.ensemble.features), len(self.base), bins.shape[1]))
        for trees in self.runs_of_trees(bins.shape[1]):
            _explain(self.forest, *trees, bins, values)
        return values

    def by_column(self, batches: Iterable[Batch], n_rows: int, threads: Threads) -> np.ndarray:
        """(rows, columns + 1, outputs), with the base value last."""
        schema, begin = self.ensemble.schema, 0
        out = np.zeros((n_rows, len(schema.fields) + 1, len(self.base)))
        out[:, -1] = self.base
        for batch in batches:
            part = out[begin : begin + batch.n_rows]
            threads.spread(self._add_rows, len(part), 10 * len(self.ensemble.trees), batch, part)
            self.add_adjustments(batch, part)
            begin += len(part)
        return out

    def add_adjustments(self, batch: Batch, out: np.ndarray) -> None:
        """What a column gets besides its shares of the features' values."""
        add_transfers(self.transfers, batch, out)
        for shift in self.ensemble.shifts:
            column = self.ensemble.schema.category_columns[shift.input]
            out[shift.applies(batch.codes), column] += shift.values

    def add_shares(self, values: np.ndarray, out: np.ndarray) -> None:
        """From `by_feature` to (rows, columns, outputs)."""
        for feature, column, share in self.credit.shares:
            out[:, column] += share * values[feature].T

    def _add_rows(self, batch: Batch, out: np.ndarray, begin: int, end: int) -> None:
        for first, bins in self.runs_of_rows(batch, begin, end):
            self.add_shares(self.by_feature(bins), out[first : first + bins.shape[1]])


@jit
def _explain(
    forest: Forest, first_tree: int, end_tree: int, bins: np.ndarray, out: np.ndarray
) -> None:
    n_rows = n_explained = bins.shape[1]
    rows, stand_in = np.arange(n_rows), np.arange(n_rows)
    slot_of, features = np.full(len(out), -1), np.empty(len(out), np.int64)
    for number in range(first_tree, end_tree):
        tree = tree_of(forest, number)
        n_slots = assign_slots(tree, slot_of, features)
        if len(forest.levels):
            n_explained = one_row_a_leaf(forest.levels[number], bins, rows, stand_in)
        table = np.zeros((n_slots, out.shape[1], n_explained))
        _explain_tree(forest, tree, bins, rows[:n_explained], slot_of, table)
        for slot in range(n_slots):
            slot_of[features[slot]] = -1
            for k in range(out.shape[1]):
                total, own = out[features[slot], k], table[slot, k]
                for r in range(n_rows):
                    total[r] += own[_u(stand_in[r])]


@inline
def _explain_tree(
    forest: Forest,
    tree: Tree,
    bins: np.ndarray,
    rows: np.ndarray,
    slot_of: np.ndarray,
    table: np.ndarray,
) -> None:
    rule, size, width = forest.rule, len(tree.feature), min(len(rows), WIDTH)
    follows = np.ones((size, width), np.bool_)
    product = np.ones((size, rule.shape[1], width))
    below = np.empty_like(product)
    for first in range(0, len(rows), width):
        n = min(width, len(rows) - first)
        pass_down(tree, rule, bins, rows[first : first + n], follows, product)
        for k in range(table.shape[1]):
            values = forest.values[:, k]
            for node in range(size - 1, 0, -1):
                o, o_before = follows[node], follows[tree.earlier[node]]
                credit = table[slot_of[tree.feature[tree.parent[node]]], k][first:]
                for q in range(rule.shape[1]):
                    sum_below(tree, node, q, n, values, product, below)
                    total, (stays, strays) = below[node, q], factors(tree, node, rule[0, q])
                    stays, strays = rule[1, q] * stays, rule[1, q] * strays
                    for r in range(n):
                        credit[r] += total[r] * (stays if o[r] else strays if o_before[r] else 0.0)
