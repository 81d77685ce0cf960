"""Looks for structure in the training rows, while they are still in the order that the user gave.

The tests of `structure` run on a sample. What they find is then marked in all rows, as a label that
the rows of one entity, one set of copies or one range have in common.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuboost.cluster.shard import Shard
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.hashes import joint_hashes, row_hashes
from gpuboost.dataset.sample import MOST_COLUMNS, ValueSample
from gpuboost.runtime import hashing
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import lazy
from gpuboost.tables.sparse import CSR, is_sparse
from gpuboost.validation import structure
from gpuboost.validation.folds import FOLDS
from gpuboost.validation.holdout import ranks
from gpuboost.validation.structure import FEWEST


class _Column(NamedTuple):
    """One of the user's columns, in the form in which the dataset holds it."""

    name: str
    cells: "Array | CSR"  # by row: bins, category codes, or the entries of a sparse matrix
    is_ordinal: bool = False


class PositionSample:
    """Chooses the training rows that `Evidence` looks at. They are drawn only if a fit asks."""

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows

    @lazy
    def sampled(self) -> np.ndarray:
        """Ascending positions: enough to hold `FEWEST` pairs of copies, if a tenth of the rows have
        a copy."""
        size = FEWEST * math.isqrt(self.n_rows)
        if size >= self.n_rows:
            return np.arange(self.n_rows)
        drawn = hashing.draws(0, hashing.Purpose.HOLDOUT, 4, np.arange(size))
        return np.unique(drawn % np.uint64(self.n_rows)).astype(np.int64)


class Evidence:
    """Answers the questions of `decide_split` about the training rows.

    Every worker looks at the same sample, and so all come to the same findings. Labels are (this
    worker's rows,) uint64, and names are for messages.
    """

    def __init__(self, dataset: Dataset, sample: ValueSample, positions: PositionSample) -> None:
        self.dataset, self.shard, schema = dataset, dataset.train.shard, dataset.schema
        self._drawn = positions
        n_rows, inputs = self.shard.count, dataset.binning.inputs.tolist()
        # A column that is read in several ways would seem to repeat together with itself, so only
        # its first reading counts. A text's length and tokens do repeat together only in copies.
        categories = {field.name for field in schema.fields if field.kind == "category"}
        numeric = [
            _Column(schema.number_origins[inputs[f]][0], dataset.bins[f, :n_rows], is_ordinal=True)
            for f in sample.features
        ]
        self._numbers = sample.values[[one.name not in categories for one in numeric]]
        self._columns = [one for one in numeric if one.name not in categories]
        for number, c in enumerate(schema.category_columns[:MOST_COLUMNS]):
            if schema.names[c] in categories:
                self._columns.append(_Column(schema.names[c], dataset.codes[number, :n_rows]))
        for c, terms in zip(schema.term_columns, dataset.terms, strict=True):
            if schema.names[c] not in categories:
                self._columns.append(_Column(schema.names[c], terms))
        if dataset.sparse_bins is not None:
            self._columns.append(_Column("the sparse columns", dataset.sparse_bins))

    def entities(self) -> tuple[str, np.ndarray] | None:
        """Return the names of columns that repeat together, and each row's entity as a label."""
        if self._entity_columns is None:
            return None
        key, fixed = self._entity_columns
        names = dict.fromkeys(repr(self._columns[c].name) for c in sorted(key + fixed))
        most_named = 5
        return ", ".join([*names][:most_named]), self._labels(fixed)

    def oversampled_copies(self) -> np.ndarray | None:
        """Return labels that join each row to its copies, if only some classes were copied."""
        columns = [*range(len(self._columns))]
        if self._entity_columns is not None:  # a row number may tell the copies apart
            columns = self._entity_columns[0] + self._entity_columns[1]
        classes = self._collected(self.dataset.train.targets[:, 0], self._positions).astype(int)
        if columns and structure.is_oversampled(joint_hashes(self._exact[columns]), classes):
            return self._labels(columns)
        return None

    def is_in_order(self, values: np.ndarray) -> bool:
        """Say whether neighbouring rows are close in some (rows,) values, such as their dates."""
        first, second = (self._collected(values, positions) for positions in self._neighbours)
        known = np.isfinite(first) & np.isfinite(second)
        first, second = first[known], second[known]
        if len(np.unique(first)) < FEWEST:
            return False
        first, second = [(2 * len(first) * ranks(one, first)).round() for one in (first, second)]
        return structure.are_alike(first, second, is_ordinal=True)

    def adjacent_ranges(self) -> tuple[str, np.ndarray] | None:
        """Return the name of a column in which neighbouring rows are alike, and labels of ranges of
        rows.

        A range ends only where that column changes, as in a table that is sorted by store. Of such
        columns it takes the one that changes least, which is likeliest to mark entities.
        """
        n_changes = {}
        for c, column in enumerate(self._columns):
            first, second = (self._sampled(column, positions) for positions in self._neighbours)
            if structure.are_alike(first, second, column.is_ordinal):
                n_changes[c] = np.count_nonzero(first != second)
        repeats = any(structure.collision_chance(self._exact[c]) for c in n_changes)
        targets = self.dataset.train.targets[:, 0]
        if len(n_changes) == 1 and not repeats and not self.is_in_order(targets):
            return None  # the one column only numbers the rows
        for c in sorted(n_changes, key=n_changes.__getitem__):
            starts = self.shard.steps(self._labels([c])) != 0
            if self.shard.tally(starts) >= FEWEST:
                return repr(self._columns[c].name), cut_into_ranges(self.shard, starts)
        return None

    @property
    def _positions(self) -> np.ndarray:
        return self._drawn.sampled

    @lazy
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The sampled positions, and the position after each."""
        first = self._positions[self._positions < self.shard.total - 1]
        return first, first + 1

    @lazy
    def _exact(self) -> np.ndarray:
        """The sample as (columns, rows) of integers, which are equal where the cells are."""
        numbers = (self.shard.collect(self._numbers) + 0.0).view(np.int64)
        others = [self._sampled(one, self._positions) for one in self._columns[len(numbers) :]]
        return np.vstack([numbers, *others])

    @lazy
    def _entity_columns(self) -> tuple[list[int], list[int]] | None:
        return structure.find_entities(self._exact)

    def _collected(self, by_row: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the entries at some positions, from whichever workers have them."""
        return self.shard.collect(by_row[self.shard.own_rows(positions)])

    def _sampled(self, column: _Column, positions: np.ndarray) -> np.ndarray:
        """Return a column's cells at some positions, as int64 on the host."""
        backend, rows = self.dataset.backend, self.shard.own_rows(positions)
        if is_sparse(column.cells):
            return self.shard.collect(row_hashes(column.cells[rows]).view(np.int64))
        cells = backend.get(backend.take(column.cells, backend.put(rows.astype(np.int32))))
        return self.shard.collect(cells.astype(np.int64))

    def _labels(self, columns: Iterable[int]) -> np.ndarray:
        """Return a hash of some columns, for each of this worker's rows."""

        def whole(column: _Column) -> np.ndarray:
            if is_sparse(column.cells):
                return row_hashes(column.cells[: self.shard.count])
            return self.dataset.backend.get(column.cells)

        return joint_hashes(whole(self._columns[c]) for c in columns)


def cut_into_ranges(shard: Shard, may_start: np.ndarray) -> np.ndarray:
    """Cut the rows into up to `FEWEST` ranges for each fold, and return each row's range.

    The ranges are of about one size, but begin only at rows that the mask `may_start` marks.
    """
    starts = np.maximum.accumulate(np.where(may_start, shard.positions, 0))
    earlier = shard.workers.gather(int(starts.max(initial=0)))[: shard.workers.rank]
    starts = np.maximum(starts, max(earlier, default=0))
    return (starts * (FEWEST * FOLDS) // shard.total).astype(np.uint64)
