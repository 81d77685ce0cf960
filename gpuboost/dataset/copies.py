"""Finding rows that were copied, as oversampling does, and would leak their label to each other."""

from collections.abc import Iterable, Sequence

import numpy as np

from gpuboost.cluster.moves import count_distinct, is_first_row
from gpuboost.cluster.shard import Shard
from gpuboost.dataset.binning import Binning
from gpuboost.dataset.examples import Examples
from gpuboost.tables.inference import Codes
from gpuboost.tables.wide.entries import Entries

_SAMPLE = 100_000
_HASHED_ENTRIES = 1 << 20  # at a time
_TELLING_ENTRIES = 8
_DISAGREEMENT = 0.1  # of what unrelated targets would give: the most that copies may show
_SPARSE = 0.01  # equal rows that chance gives a row, under which any repeat is a copy
# Up to this crowding, copies are still told from chance if there are many rows, with few each.
_CROWDED, _MANY_ROWS, _FEW_COPIES = 0.8, 50, 10


def row_numbers(binning: Binning, n_rows: int) -> np.ndarray:
    """The numeric inputs that may number the rows, and so tell copies apart."""
    found = []
    for number, borders in zip(binning.inputs, binning.borders, strict=True):
        if len(borders) > 1:
            span = float(borders[-1]) - float(borders[0])
            if 0.9 * n_rows <= span <= 10 * n_rows and not np.any(borders % 0.5):
                found.append(number)
    return np.array(found, np.int32)


def are_copied(
    prints: np.ndarray,
    examples: Examples,
    codes: Codes,
    n_bins: Sequence[int],
    lone_column: bool = False,
) -> bool:
    """Whether rows repeat, with their targets, far more than chance would have it.

    `prints` are hashes of the `codes`, and of numeric inputs of `n_bins` bins. The levels of a
    `lone_column` repeat by nature, so only their targets can tell.
    """
    shard = examples.shard
    n_distinct = count_distinct(shard.workers, prints)
    n_repeats = shard.total - n_distinct
    if not n_repeats:
        return False
    targets = mixed(np.zeros(shard.count, np.uint64), examples.targets.T)
    n_disagreeing = count_distinct(shard.workers, mixed(prints, [targets])) - n_distinct
    n_expected = n_repeats * (1 - _coincidence(targets, shard))
    if n_disagreeing > _DISAGREEMENT * n_expected:
        return False
    first = is_first_row(shard, prints)
    distinct = Shard.of(shard.workers, int(first.sum()))
    chance = 1.0  # that two different rows agree in every column, if those are independent
    for count in n_bins:
        chance /= count
    for column in codes:
        chance *= _coincidence(column[first], distinct)
    if shard.total * chance <= _SPARSE:
        return True
    if n_distinct < _MANY_ROWS or shard.total > _FEW_COPIES * n_distinct or n_expected < _MANY_ROWS:
        return False
    crowding = n_distinct * chance
    return lone_column or (crowding <= _CROWDED and n_repeats >= 2 * crowding * n_distinct)


def _coincidence(values: np.ndarray, shard: Shard) -> float:
    """The chance that two rows drawn at random agree."""
    _, counts = np.unique(shard.collect(values[shard.sample(0, _SAMPLE)]), return_counts=True)
    return int(counts @ counts) / int(counts.sum()) ** 2


def mixed(prints: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray:
    """Rows' hashes, with further columns of integers or of float64 taken in."""
    for column in columns:
        is_float = column.dtype.kind == "f"  # adding 0 then makes -0 into 0
        words = (column + 0.0).view(np.uint64) if is_float else column.astype(np.uint64)
        prints = (prints ^ words) * np.uint64(0x9E3779B97F4A7C15)
        prints ^= prints >> np.uint64(29)
    return prints


def row_prints(entries: Entries) -> np.ndarray:
    """A hash of each row's entries."""
    prints = np.zeros(entries.shape[0], np.uint64)
    step = max(1, _HASHED_ENTRIES * len(prints) // max(1, entries.nnz))
    for begin in range(0, len(prints), step):
        rows = entries[begin : begin + step]
        running = np.zeros(rows.nnz + 1, np.uint64)
        np.cumsum(mixed(np.ones(1, np.uint64), [rows.indices, rows.data]), out=running[1:])
        prints[begin : begin + step] = np.diff(running[rows.indptr])
    return prints


def possible_rows(entries: Entries, shard: Shard) -> int:
    """About how many different rows there could be, up to far more than any table has."""
    n_entries = sum(shard.workers.gather(entries.nnz))
    return max(1, entries.shape[1]) ** min(_TELLING_ENTRIES, n_entries // shard.total)
