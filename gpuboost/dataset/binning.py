"""Borders for the numeric inputs, and reading a table into bins batch by batch."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpuboost.backends.protocol import Backend
from gpuboost.cluster.shard import Shard
from gpuboost.data import sources
from gpuboost.data.bins import padded
from gpuboost.data.schema import Schema
from gpuboost.data.sources import Source
from gpuboost.runtime.declarations import Array

SAMPLE_ROWS = 200_000
SAMPLE_CELLS = 50_000_000  # wide tables sample fewer rows, down to MIN_SAMPLE_ROWS
MIN_SAMPLE_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Binning:
    inputs: np.ndarray  # int32: the numeric inputs that are not constant
    borders: list[np.ndarray]  # for each of those
    has_missing: np.ndarray


class Numbers:
    """A table's numeric inputs, in batches. One batch alone is read and uploaded only once."""

    def __init__(self, source: Source, schema: Schema, backend: Backend) -> None:
        self.source, self.schema, self.backend = source, schema, backend
        self._only: list[Array] = []
        if source.n_rows * len(schema.number_columns) <= sources.BATCH_CELLS:
            self._only = [backend.put(batch) for batch in schema.number_batches(source)]

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        """(first row, batch)"""
        first = 0
        for batch in self._only or self.schema.number_batches(self.source):
            yield first, batch
            first += len(batch)


def sample_size(n_inputs: int) -> int:
    return min(SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, SAMPLE_CELLS // max(1, n_inputs)))


def find_binning(
    numbers: Numbers, rows: np.ndarray, shard: Shard, max_bin: int, monotone: Collection[int]
) -> Binning:
    """From the sampled `rows`. Of a date among the `monotone` columns only the instant is kept."""
    backend, columns = numbers.backend, np.array(numbers.schema.number_columns)
    if not len(columns):
        return Binning(np.zeros(0, np.int32), [], np.zeros(0, bool))
    sample = backend.zeros((len(columns), len(rows)), np.int64)
    for first, batch in numbers:
        begin, end = np.searchsorted(rows, [first, first + len(batch)]).tolist()
        if end > begin:
            backend.sample_rows(batch, rows[begin:end] - first, sample, begin)
    table, has_missing, has_values = backend.find_borders(shard.collect(sample), max_bin)
    is_calendar_part = np.diff(columns, prepend=-1) == 0
    varies = (table[:, 0] < np.inf) | (has_missing & has_values)
    inputs = np.flatnonzero(varies & ~(is_calendar_part & np.isin(columns, [*monotone])))
    borders = [row[row < np.inf] for row in table[inputs]]
    return Binning(inputs.astype(np.int32), borders, has_missing[inputs])


def read_bins(
    numbers: Numbers, binning: Binning, bins: Array, at: int, hashed: Sequence[np.ndarray]
) -> np.ndarray:
    """Bin the table into `bins[:, at:]`. For each list of inputs in `hashed`, return every row's
    hash of those."""
    backend = numbers.backend
    inputs, borders = backend.put(binning.inputs), backend.put(padded(binning.borders))
    prints = np.zeros((len(hashed), numbers.source.n_rows), np.uint64)
    for first, batch in numbers:
        batch = backend.put(batch)
        if len(inputs):
            backend.bin_rows(batch, inputs, borders, at + first, bins)
        for out, chosen in zip(prints, hashed, strict=True):
            if len(chosen):
                whole = len(chosen) == batch.shape[1]
                part = batch if whole else backend.take(batch, backend.put(chosen))
                out[first : first + len(batch)] = backend.fingerprints(part)
    return prints
