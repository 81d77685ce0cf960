"""Prediction on the CPU. The twin of `kernels/predict.cu`.

Rows go through in blocks whose bins stay in the cache. Each row adds its trees first to last, or
adds whole numbers, so its result does not depend on the rows beside it.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuboost.model.ensemble import Ensemble
from gpuboost.model.few_rows import FEW_ROWS
from gpuboost.model.prediction.block_tables import (
    NO_MASKS,
    NO_ROTATIONS,
    Masks,
    Rotations,
    find_masks,
    find_rotations,
)
from gpuboost.model.prediction.nodes import NodeForest
from gpuboost.model.prediction.sparse_rows import Projections, SparseSteps
from gpuboost.model.prediction.steps import float32_borders, run_steps
from gpuboost.model.prediction.symmetric import SymmetricForest
from gpuboost.model.program import Program
from gpuboost.runtime.machine.bytewise import BLOCK
from gpuboost.runtime.threads import Threads, check_interrupt, lazy
from gpuboost.tables.encoding import Batch

_BLOCKS_AT_ONCE = 32
_SLOTS_AT_ONCE = 1 << 12  # of all its blocks together
_LOOKUPS_AT_ONCE = 1 << 26  # between looks at Ctrl-C


class Predictor:
    """Bins encoded rows and takes them through one model's trees, on the CPU."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        self.n_trees = len(ensemble.trees)
        self.program = program = Program(ensemble)
        self.forest = SymmetricForest(program) if program.is_symmetric else NodeForest(program)

    @lazy
    def _float32_borders(self) -> np.ndarray:
        return float32_borders(self.program.tables.reals)

    @lazy
    def _block_tables(self) -> tuple[Rotations, Masks]:
        return find_rotations(self.program), find_masks(self.program)

    @lazy
    def _projections(self) -> Projections:
        return Projections(self.program.tables)

    @lazy
    def _sparse_steps(self) -> SparseSteps:
        return SparseSteps(self.program.tables)

    def blocks(self, batch: Batch, begin: int, end: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """Bin the rows from `begin` to `end` of a batch, a range at a time.

        Yield each range's first row, its end, and its bins of shape (blocks, slots, rows a block).
        """
        width = BLOCK if end - begin > FEW_ROWS else 1
        block_tables = self._block_tables if width > 1 else (NO_ROTATIONS, NO_MASKS)
        n_slots = self.program.tables.n_slots
        n_lookups = BLOCK * max(1, self.n_trees) * len(self.ensemble.bias)
        most_blocks = min(_BLOCKS_AT_ONCE, _SLOTS_AT_ONCE // n_slots, _LOOKUPS_AT_ONCE // n_lookups)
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
            borders = tables.reals if numbers.itemsize == 8 else self._float32_borders
            numbers = numbers[first:last]
            numbers.flags.writeable = False  # as some are, so that one compilation serves all
            run_steps(tables, *block_tables, borders, numbers, batch.codes, first, last, bins)
            yield first, last, bins

    def add_trees(self, batch: Batch, raw: np.ndarray, threads: Threads) -> None:
        """Add every tree to `raw`, of shape (rows, outputs)."""
        cost = self.n_trees * raw.shape[1] / 2 + 5 * len(self.program.tables.steps)
        threads.spread(self.add_to_rows, len(raw), cost, batch, raw)

    def add_to_rows(self, batch: Batch, raw: np.ndarray, begin: int, end: int) -> None:
        """Do what `add_trees` does for the rows from `begin` to `end`, on this thread."""
        for first, last, bins in self.blocks(batch, begin, end):
            self.forest.add(bins, raw[first:last])

    def find_leaves(self, batches: Iterable[Batch], n_rows: int, threads: Threads) -> np.ndarray:
        """Return each row's leaf number in each tree, (rows, trees), as the model's file counts."""

        def fill_rows(batch: Batch, piece: np.ndarray, begin: int, end: int) -> None:
            for first, last, bins in self.blocks(batch, begin, end):
                self.forest.find_leaves(0, bins, piece[first:last])

        out, begin = np.empty((n_rows, self.n_trees), np.int32), 0
        for batch in batches:
            threads.spread(fill_rows, batch.n_rows, self.n_trees, batch, out[begin:])
            begin += batch.n_rows
        return out

    def each_tree(self, batches: list[Batch]) -> Iterator[np.ndarray]:
        """Yield for each tree the (rows, outputs) that it adds to the rows of `batches`."""
        ranges = [one for batch in batches for one in self.blocks(batch, 0, batch.n_rows)]
        leaves = [np.empty((last - first, 1), np.int32) for first, last, _ in ranges]
        for tree in range(self.n_trees):
            for (_, _, bins), its_leaves in zip(ranges, leaves, strict=True):
                self.forest.find_leaves(tree, bins, its_leaves)
            yield self.forest.values_of(tree).take(np.concatenate(leaves)[:, 0], axis=0)
