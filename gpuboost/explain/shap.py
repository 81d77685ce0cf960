"""Computes SHAP values by column, on the CPU."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuboost.explain.columns import divide, division_of
from gpuboost.explain.credit import Credit
from gpuboost.explain.leaf_tables import empty_tables, fill_tables, look_up
from gpuboost.explain.paths import WIDTH, paths_of, walk_trees
from gpuboost.model.prediction.cpu import Predictor
from gpuboost.runtime.threads import Threads, check_interrupt
from gpuboost.tables.encoding import Batch

# Of (features, outputs, rows) at a time, for each thread. A look-up wants them in the cache, and a
# walk wants many rows, which may share a leaf.
_LOOKED_UP_CELLS, _WALKED_CELLS = 1 << 18, 1 << 22
_VISITS_AT_ONCE = 1 << 24  # of a row to a node, between looks at Ctrl-C
_TYPICAL_ROWS = 512  # or fewer, down to WIDTH, if they would take over _TYPICAL_VISITS
_TYPICAL_VISITS = 1 << 27
_NO_SPLITS = np.zeros((0, 0), np.int64)  # tells a walk that the trees are not symmetric


class Explainer:
    """Prepares once all that depends only on the model, and then explains batches of rows."""

    def __init__(self, predictor: Predictor, credit: Credit) -> None:
        self.predictor, self.credit = predictor, credit
        self.program = program = predictor.program
        self.paths = paths_of(program)
        self.splits = program.symmetric.splits if program.is_symmetric else _NO_SPLITS
        self.tables = empty_tables(program, self.paths)
        if self.tables is not None:
            for trees in self.tree_ranges(self.tables.values.shape[1]):
                fill_tables(self.tables, self.paths, program.n_features, trees)
        unknown = np.full(program.n_features, -1)
        self.base = program.bias + program.trees.nodes.expectation(unknown)
        self.scales = self._scales() if credit.effects else {}
        transfers = credit.transfers(self.scales)
        self.division, self.columns = division_of(program, credit.fractions, transfers)

    def _scales(self) -> dict[int, float]:
        """Return the slope of each derived feature's values on its mean effect.

        It is not 1, as features that are made from one column share their credit.
        """
        n_rows = _TYPICAL_ROWS
        if self.tables is None:
            n_rows = min(n_rows, max(WIDTH, _TYPICAL_VISITS // len(self.paths.nodes)))
        batch = self.credit.typical_rows(n_rows)
        bins = np.hstack([bins for _, bins in self.row_ranges(batch, 0, n_rows)])
        values, scales = self.by_feature(bins), {}
        for f, effect in self.credit.effects.items():
            centred = effect[bins[f]] - effect[bins[f]].mean(axis=0)
            product, square = float(np.sum(centred * values[f].T)), float(np.sum(centred * centred))
            scales[f] = min(max(product / square, 0.0), 2.0) if square else 1.0
        return scales

    def row_ranges(
        self, batch: Batch, begin: int, end: int, most: int | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield ranges of up to `most` rows, each with its bins of shape (slots, rows)."""
        cells = _WALKED_CELLS if self.tables is None else _LOOKED_UP_CELLS
        step = max(WIDTH, cells // max(1, self.program.n_features * self.program.n_outputs))
        step = most or step
        for first, last, blocks in self.predictor.blocks(batch, begin, end):
            bins = blocks.transpose(1, 0, 2).reshape(blocks.shape[1], -1)
            for at in range(0, last - first, step):
                stop = min(at + step, last - first)
                yield slice(first + at, first + stop), np.ascontiguousarray(bins[:, at:stop])

    def tree_ranges(self, n_rows: int, visits: int = _VISITS_AT_ONCE) -> Iterator[tuple[int, int]]:
        """Yield ranges of trees, each of which takes about `visits` visits of a row to a node."""
        n_trees = len(self.paths.n_points)
        n_visits = n_rows * self.program.n_outputs * len(self.paths.nodes)
        step = max(1, visits * n_trees // max(1, n_visits))
        for first in range(0, n_trees, step):
            check_interrupt()
            yield first, min(first + step, n_trees)

    def by_feature(self, bins: np.ndarray) -> np.ndarray:
        """Return SHAP values of shape (features, outputs, rows), for bins of (slots, rows)."""
        values = np.zeros((self.program.n_features, self.program.n_outputs, bins.shape[1]))
        for trees in self.tree_ranges(bins.shape[1]):
            if self.tables is None:
                walk_trees(self.paths, self.splits, trees, bins, values)
            else:
                look_up(self.tables, trees, bins, values)
        return values

    def with_base(self, n_rows: int) -> np.ndarray:
        """Return an empty result, (rows, columns + 1, outputs), with the base value last."""
        out = np.zeros((n_rows, len(self.program.schema.fields) + 1, self.program.n_outputs))
        out[:, -1] = self.base
        return out

    def by_column(self, batches: Iterable[Batch], n_rows: int, threads: Threads) -> np.ndarray:
        """Return SHAP values of shape (rows, columns + 1, outputs), with the base value last."""
        out, begin = self.with_base(n_rows), 0
        for batch in batches:
            piece = out[begin : begin + batch.n_rows]
            threads.spread(self._fill, len(piece), 10 * len(self.program.trees), batch, piece)
            begin += len(piece)
        return out

    def divided(self, by_feature: np.ndarray, bins: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Divide features' values among `self.columns`, and return (rows, columns, outputs)."""
        codes = np.ascontiguousarray(codes)
        return divide(self.division, by_feature, bins, codes).transpose(2, 0, 1)

    def _fill(self, batch: Batch, out: np.ndarray, begin: int, end: int) -> None:
        for rows, bins in self.row_ranges(batch, begin, end):
            values = self.by_feature(bins)
            out[rows, self.columns] = self.divided(values, bins, batch.codes[:, rows])
