"""Finds the borders of the numeric inputs, and reads a table into bins batch by batch.

An *input* is one number that the schema reads from a column. A date, for example, gives several.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from gpuboost.backends.protocol import Backend
from gpuboost.cluster.shard import Shard
from gpuboost.runtime.cards import beside, on_card, to_host
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import lazy
from gpuboost.tables import sources
from gpuboost.tables.bins import padded
from gpuboost.tables.encoding import dense
from gpuboost.tables.fields import CONSTANT, EMPTY
from gpuboost.tables.schema import Schema
from gpuboost.tables.sources import Source
from gpuboost.tables.sparse import is_sparse

SAMPLE_ROWS = 200_000
# Wider tables sample fewer rows.
# Each pair gives the most cells, unless that is under so many rows.
_SAMPLE_BOUNDS = (4_000_000, 50_000), (50_000_000, 2_000)
_RESIDUE, _FAR_FROM_RESIDUE = 1e-13, 1e-6


@dataclass(frozen=True, eq=False)
class Binning:
    """The borders between the bins of each numeric input. Bin 0 is for missing values."""

    inputs: np.ndarray  # int32: the numeric inputs that are not constant
    borders: list[np.ndarray]  # for each of those
    has_missing: np.ndarray
    unused: dict[int, str]  # the columns that have no such input, with the reason

    @lazy
    def zero_bins(self) -> np.ndarray:
        """For each input, the bin that holds the value 0."""
        return np.array([1 + one.searchsorted(0.0) for one in self.borders], np.uint8)


NO_BINNING = Binning(np.zeros(0, np.int32), [], np.zeros(0, bool), {})


class NumericBatches:
    """Some of a table's numeric inputs, as dense (rows, inputs) batches that can be read again.

    A table that fits in one batch is read and uploaded only once.
    """

    def __init__(
        self, source: Source, schema: Schema, inputs: np.ndarray, backend: Backend
    ) -> None:
        self.source, self.schema, self.inputs, self.backend = source, schema, inputs, backend
        self._only: list[Array] = []
        if source.n_rows * len(inputs) <= sources.BATCH_CELLS:
            self._only = [backend.put(batch) for batch in self._batches()]

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        """Yield each batch's first row, and the batch."""
        first = 0
        for batch in self._only or self._batches():
            yield first, batch
            first += len(batch)

    def _batches(self) -> Iterator[Array]:
        if not len(self.inputs):
            return
        for batch in self.schema.number_batches(self.source):
            if is_sparse(batch):
                step = max(1, sources.BATCH_CELLS // len(self.inputs))
                for begin in range(0, batch.shape[0], step):
                    yield dense(batch[begin : begin + step][:, self.inputs])
            elif len(self.inputs) < batch.shape[1]:
                with on_card(self.source.device):
                    picked = batch.take(beside(batch, self.inputs), axis=1)
                yield picked
            else:
                yield batch


def sample_size(n_inputs: int) -> int:
    """Return from how many rows the borders of so many inputs are found."""
    bounds = (max(n_rows, n_cells // max(1, n_inputs)) for n_cells, n_rows in _SAMPLE_BOUNDS)
    return min(SAMPLE_ROWS, *bounds)


def find_binning(
    numbers: NumericBatches,
    kept: np.ndarray | None,
    shard: Shard,
    seed: int,
    max_bin: int,
    monotone: Collection[int],
) -> Binning:
    """Find the borders from a sample of the rows that the mask `kept` marks.

    A date among the `monotone` columns keeps only its instant, since its month or weekday would
    break the constraint.
    """
    backend = numbers.backend
    columns = np.array(numbers.schema.number_columns, int)[numbers.inputs]
    if not len(columns):
        return NO_BINNING
    sample = _sample(numbers, kept, shard, seed)
    table, has_missing, has_values = backend.find_borders(sample, max_bin)
    borders = [_without_residue(row[row < np.inf], sample, f) for f, row in enumerate(table)]
    if sample.shape[1] < shard.total:
        flat = np.flatnonzero([not len(one) for one in borders] & ~(has_missing & has_values))
        for number, values in zip(flat, _rare_values(numbers, flat, kept, shard), strict=True):
            known = values[~np.isnan(values)]
            has_missing[number] = len(known) < len(values)
            has_values[number] = len(known) > 0
            if len(known) > 1:
                (borders[number],) = borders_among(backend, known[:, None], max_bin)
    is_calendar_part = np.diff(columns, prepend=-1) == 0
    varies = np.array([len(one) > 0 for one in borders]) | (has_missing & has_values)
    inputs = np.flatnonzero(varies & ~(is_calendar_part & np.isin(columns, [*monotone])))
    unused = dict.fromkeys(columns[has_values].tolist(), CONSTANT)
    unused = dict.fromkeys(columns.tolist(), EMPTY) | unused
    for column in (*columns[varies].tolist(), *_read_otherwise(numbers.schema)):
        unused.pop(column, None)
    kept_borders = [borders[number] for number in inputs]
    return Binning(numbers.inputs[inputs], kept_borders, has_missing[inputs], unused)


def _sample(numbers: NumericBatches, kept: np.ndarray | None, shard: Shard, seed: int) -> Array:
    """Return (inputs, sampled rows of all workers), as `find_borders` takes them."""
    backend = numbers.backend
    rows = shard.sample(seed, sample_size(len(numbers.inputs)))
    rows = rows if kept is None else np.flatnonzero(kept)[rows]
    sample = backend.zeros((len(numbers.inputs), len(rows)), np.int64)
    for first, batch in numbers:
        begin, end = np.searchsorted(rows, [first, first + len(batch)]).tolist()
        if end > begin:
            backend.sample_rows(batch, rows[begin:end] - first, sample, begin)
    return shard.collect(sample)


def _read_otherwise(schema: Schema) -> list[int]:
    """Return the columns whose levels or tokens may vary though their numeric inputs do not."""
    texts = [c for c in schema.term_columns if schema.fields[c].vocabularies]
    return [*texts, *schema.category_columns]


def _without_residue(borders: np.ndarray, sample: Array, number: int) -> np.ndarray:
    """Drop the borders between values that differ only by rounding error, such as sin(pi) and 0."""
    sizes = np.abs(borders)
    others = sizes[sizes >= _RESIDUE]
    if len(others) in (0, len(borders)) or others.min() <= _FAR_FROM_RESIDUE:
        return borders
    # A border at 0 may as well lie between -1 and 1. The sample's keys are ordered as its values.
    keys, residue_key = to_host(sample[number]), np.float64(_RESIDUE).view(np.int64)
    has_residue = np.any((-residue_key < keys) & (keys < residue_key))
    return borders[sizes >= _RESIDUE] if has_residue else borders


def _rare_values(
    numbers: NumericBatches, inputs: np.ndarray, kept: np.ndarray | None, shard: Shard
) -> list[np.ndarray]:
    """Return the distinct values, in all rows, of each input that is constant in the sample."""
    if not len(inputs):
        return []
    found: list[list[np.ndarray]] = [[np.zeros(0)] for _ in inputs]
    for first, batch in numbers:
        some = to_host(batch[:, inputs.tolist()])
        some = some if kept is None else some[kept[first : first + len(some)]]
        if len(some):
            differs = (some != some[0]) & ~(np.isnan(some) & np.isnan(some[0]))
            places, rows = np.nonzero(differs.T)
            by_input = np.split(some[rows, places], np.searchsorted(places, range(1, len(inputs))))
            for values, usual, others in zip(found, some[0], by_input, strict=True):
                values.append(np.unique(np.append(others, usual)))
    by_worker = shard.workers.gather([np.concatenate(values) for values in found])
    return [np.unique(np.concatenate(theirs)) for theirs in zip(*by_worker, strict=True)]


def borders_among(backend: Backend, values: np.ndarray, max_bin: int) -> list[np.ndarray]:
    """Return the borders of each column of a (rows, columns) host matrix, from all its rows."""
    n_rows, n_columns = values.shape
    sample = backend.zeros((n_columns, n_rows), np.int64)
    backend.sample_rows(values, np.arange(n_rows), sample, 0)
    table, _, _ = backend.find_borders(sample, max_bin)
    return [row[row < np.inf] for row in table]


def read_bins(
    numbers: NumericBatches, binning: Binning, bins: Array, at: int
) -> Iterator[tuple[int, Array]]:
    """Bin the table into `bins[:, at:]`, and yield each batch on the device with its first row."""
    backend = numbers.backend
    inputs = backend.put(np.searchsorted(numbers.inputs, binning.inputs).astype(np.int32))
    borders = backend.put(padded(binning.borders))
    for first, batch in numbers:
        batch = backend.put(batch)
        if len(inputs):
            backend.bin_rows(batch, inputs, borders, at + first, bins)
        yield first, batch
