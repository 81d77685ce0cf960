"""Finding rows that were copied, as oversampling does, and would leak their label to each other."""

from collections.abc import Iterable

import numpy as np

from gpuboost.cluster.moves import count_distinct
from gpuboost.cluster.shard import Shard
from gpuboost.data.inference import Codes
from gpuboost.dataset.binning import Binning
from gpuboost.dataset.examples import Examples

_CHANCE = 0.01  # the most copies of a row that chance alone may be expected to make
_AGREEMENT = 0.95  # the share of repeats that must also repeat the target
_SAMPLE = 100_000


def repeats_by_chance(binning: Binning, codes: Codes, shard: Shard) -> bool:
    """Whether the table has so few possible rows that repeats are real evidence."""
    if not len(binning.inputs):
        return True
    chance = 1.0  # that two rows agree in every column, if columns were independent
    for borders in binning.borders:
        chance /= len(borders) + 1
    rows = shard.sample(0, _SAMPLE)
    for column in codes:
        counts = np.bincount(shard.collect(column[rows]) + 1)
        chance *= int(np.sum(counts * counts)) / int(counts.sum()) ** 2
    return shard.total * chance > _CHANCE


def copy_labels(prints: np.ndarray, examples: Examples) -> np.ndarray | None:
    """A label that the copies of a row share; None if none repeats, or repeats differ in target."""
    workers, n_rows = examples.shard.workers, examples.shard.total
    repeats = n_rows - count_distinct(workers, prints)
    if not repeats:
        return None
    labels = mixed(prints, examples.targets.T)
    return labels if n_rows - count_distinct(workers, labels) >= _AGREEMENT * repeats else None


def mixed(prints: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray:
    """Rows' hashes, with further columns of integers or of float64 taken in."""
    for column in columns:
        words = (
            (column + 0.0).view(np.uint64) if column.dtype.kind == "f" else column.astype(np.uint64)
        )
        prints = (prints ^ words) * np.uint64(0x9E3779B97F4A7C15)
        prints ^= prints >> np.uint64(29)
    return prints
