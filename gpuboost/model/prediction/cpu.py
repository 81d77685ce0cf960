"""Prediction on the CPU. The twin of `kernels/predict.cu`.

Rows go through in blocks whose bins stay in the cache. Each row adds its trees first to last, or
adds whole numbers, so its result does not depend on the rows beside it.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuboost.model.ensemble import Ensemble
from gpuboost.model.few_rows import FEW_ROWS
from gpuboost.model.prediction.nodes import NodeForest
from gpuboost.model.prediction.shortcuts import (
    NO_MASKS,
    NO_ROTATIONS,
    Masks,
    Rotations,
    find_masks,
    find_rotations,
)
from gpuboost.model.prediction.steps import run_steps, single_borders
from gpuboost.model.prediction.symmetric import SymmetricForest
from gpuboost.model.prediction.wide_rows import Projections, SparseSteps
from gpuboost.model.program import Program
from gpuboost.runtime.machine.bytewise import BLOCK
from gpuboost.runtime.threads import Threads, check_interrupt, lazy
from gpuboost.tables.encoding import Batch

_BLOCKS_A_RUN = 32
_SLOTS_A_RUN = 1 << 12  # of all its blocks together
_LOOKUPS_A_RUN = 1 << 26  # between looks at Ctrl-C


class Predictor:
    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        self.n_trees = len(ensemble.trees)
        self.program = program = Program(ensemble)
        self.forest = SymmetricForest(program) if program.is_symmetric else NodeForest(program)

    @lazy
    def _single_borders(self) -> np.ndarray:
        return single_borders(self.program.tables.reals)

    @lazy
    def _shortcuts(self) -> tuple[Rotations, Masks]:
        return find_rotations(self.program), find_masks(self.program)

    @lazy
    def _projections(self) -> Projections:
        return Projections(self.program.tables)

    @lazy
    def _sparse_steps(self) -> SparseSteps:
        return SparseSteps(self.program.tables)

    def blocks(self, batch: Batch, begin: int, end: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """(first row, end row, bins of shape (blocks, slots, rows a block)) for runs of rows."""
        width = BLOCK if end - begin > FEW_ROWS else 1
        shortcuts = self._shortcuts if width > 1 else (NO_ROTATIONS, NO_MASKS)
        n_slots = self.program.tables.n_slots
        n_lookups = BLOCK * max(1, self.n_trees) * len(self.ensemble.bias)
        most_blocks = min(_BLOCKS_A_RUN, _SLOTS_A_RUN // n_slots, _LOOKUPS_A_RUN // n_lookups)
        step = width * max(1, most_blocks)
        for first in range(begin, end, step):
            check_interrupt()
            last = min(first + step, end)
            n_blocks = -(-(last - first) // width)
            bins = np.zeros((n_blocks, n_slots, width), np.uint8)
            tables = self.program.tables
            numbers = batch.numbers
            if batch.terms:
                self._projections.fill(batch.terms, first, last, bins)
            if not isinstance(numbers, np.ndarray):
                self._sparse_steps.fill(numbers, first, last, bins)
                tables = self._sparse_steps.rest
                numbers = np.zeros((0, 0))
            borders = tables.reals if numbers.itemsize == 8 else self._single_borders
            numbers = numbers[first:last]
            numbers.flags.writeable = False  # as some are, so that one compilation serves all
            run_steps(tables, *shortcuts, borders, numbers, batch.codes, first, last, bins)
            yield first, last, bins

    def add_trees(self, batch: Batch, raw: np.ndarray, threads: Threads) -> None:
        """Add every tree to `raw`, of shape (rows, outputs)."""
        cost = self.n_trees * raw.shape[1] / 2 + 5 * len(self.program.tables.steps)
        threads.spread(self.add_to_rows, len(raw), cost, batch, raw)

    def add_to_rows(self, batch: Batch, raw: np.ndarray, begin: int, end: int) -> None:
        for first, last, bins in self.blocks(batch, begin, end):
            self.forest.add(bins, raw[first:last])

    def find_leaves(self, batches: Iterable[Batch], n_rows: int, threads: Threads) -> np.ndarray:
        """Return (rows, trees): each leaf's place in its tree, in the order of the model's file."""

        def fill_rows(batch: Batch, part: np.ndarray, begin: int, end: int) -> None:
            for first, last, bins in self.blocks(batch, begin, end):
                self.forest.find_leaves(0, bins, part[first:last])

        out, begin = np.empty((n_rows, self.n_trees), np.int32), 0
        for batch in batches:
            threads.spread(fill_rows, batch.n_rows, self.n_trees, batch, out[begin:])
            begin += batch.n_rows
        return out

    def each_tree(self, batches: list[Batch]) -> Iterator[np.ndarray]:
        """Yield what each tree adds to the rows of `batches`."""
        runs = [run for batch in batches for run in self.blocks(batch, 0, batch.n_rows)]
        leaves = [np.empty((last - first, 1), np.int32) for first, last, _ in runs]
        for tree in range(self.n_trees):
            for (_, _, bins), its_leaves in zip(runs, leaves, strict=True):
                self.forest.find_leaves(tree, bins, its_leaves)
            yield self.forest.values_of(tree).take(np.concatenate(leaves)[:, 0], axis=0)
