"""A table with its targets, and selections of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpuboost.data.schema import Batch, Schema
from gpuboost.data.sources import BATCH_CELLS, Source
from gpuboost.runtime.arithmetic import mean


@dataclass(frozen=True, eq=False)
class Examples:
    """Every array has one entry for each row of `source`."""

    source: Source
    schema: Schema
    targets: np.ndarray  # (rows, targets) float64
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None  # (rows, outputs)
    groups: np.ndarray | None = None  # of a ranking task
    _kept: list[Batch] = field(default_factory=list)

    def batches(self) -> Iterator[tuple[slice, Batch]]:
        """The encoded table, with each batch's rows. A small table is encoded only once."""
        if not self._kept and self.source.n_rows * self.source.n_columns <= 2 * BATCH_CELLS:
            self._kept.extend(list(self.schema.batches(self.source)))
        begin = 0
        for batch in self._kept or self.schema.batches(self.source):
            yield slice(begin, begin + len(batch.numbers)), batch
            begin += len(batch.numbers)


@dataclass(frozen=True, eq=False)
class Selection:
    """Rows of a table, in an order. A *block* is a run of rows that must stay together: a
    ranking group, or the copies of one row."""

    examples: Examples
    rows: np.ndarray | None = None  # None for all rows as they stand
    blocks: np.ndarray | None = None  # ascending from 0, by position; None if each row is alone

    def __len__(self) -> int:
        return self.examples.source.n_rows if self.rows is None else len(self.rows)

    def pick(self, by_row: np.ndarray) -> np.ndarray:
        return by_row if self.rows is None else by_row[self.rows]

    @property
    def targets(self) -> np.ndarray:
        return self.pick(self.examples.targets)

    @property
    def offset(self) -> np.ndarray | None:
        return None if self.examples.offset is None else self.pick(self.examples.offset)

    @cached_property
    def weights(self) -> np.ndarray | None:
        """With mean 1, and None if they are all alike."""
        weights = None if self.examples.weights is None else self.pick(self.examples.weights)
        if weights is None or weights.min() == weights.max():
            return None
        weights = weights / weights.max()
        return np.maximum(weights / mean(weights), 1e-20)

    @property
    def n_blocks(self) -> int:
        return len(self) if self.blocks is None else int(self.blocks[-1]) + 1

    def take(self, positions: np.ndarray) -> "Selection":
        """The rows at `positions`, which must keep each block's rows together."""
        rows = positions if self.rows is None else self.rows[positions]
        return replace(
            self, rows=rows, blocks=None if self.blocks is None else runs(self.blocks[positions])
        )

    def grouped(self, labels: np.ndarray) -> "Selection":
        """The same rows with equal labels in blocks, in the order of their first rows."""
        _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
        order = np.argsort(first[inverse], kind="stable").astype(np.int32)
        return replace(self, blocks=inverse).take(order)

    def places(self) -> np.ndarray | None:
        """For each row of the table its position here, or -1; None if that is its own number."""
        if self.rows is None:
            return None
        places = np.full(self.examples.source.n_rows, -1, np.int32)
        places[self.rows] = np.arange(len(self.rows), dtype=np.int32)
        return places


def runs(labels: np.ndarray) -> np.ndarray:
    """Number the runs of equal labels from 0."""
    return np.cumsum(np.diff(labels, prepend=labels[:1]) != 0, dtype=np.int32)


def weighted_rows(examples: Examples) -> Selection:
    """The rows whose weight is not 0, with ranking groups as blocks."""
    selection = Selection(examples)
    if examples.weights is not None and not examples.weights.all():
        selection = selection.take(np.flatnonzero(examples.weights).astype(np.int32))
    if examples.groups is not None:
        selection = selection.grouped(selection.pick(examples.groups))
    return selection
