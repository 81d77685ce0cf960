"""Finding rows that were copied, as oversampling does, and would leak their label to each other."""

import numpy as np

from gpuboost.backends.protocol import Backend
from gpuboost.runtime.hashing import spread_sample
from gpuboost.training.binning import Binning
from gpuboost.training.examples import Selection

_CHANCE = 0.01  # the most copies of a row that chance alone may be expected to make
_AGREEMENT = 0.95  # the share of repeats that must also repeat the target


def with_copies_together(selection: Selection, binning: Binning, backend: Backend) -> Selection:
    """Make a block of each set of identical rows, unless such repeats are real evidence.

    They are evidence when the table has few possible rows, or when their targets differ.
    """
    if len(selection) * _coincidence(selection, binning) > _CHANCE:
        return selection
    prints = np.empty(selection.examples.source.n_rows, np.uint64)
    for rows, batch in selection.examples.batches():
        prints[rows] = backend.fingerprints(batch.numbers)
        for codes in batch.codes:
            prints[rows] = _mixed(prints[rows], codes)
    prints = selection.pick(prints)
    repeats = _repeats(prints)
    for target in selection.targets.T if repeats else ():
        prints = _mixed(prints, (target + 0.0).view(np.uint64))
    if not repeats or _repeats(prints) < _AGREEMENT * repeats:
        return selection
    return selection.grouped(prints)


def _mixed(prints: np.ndarray, values: np.ndarray) -> np.ndarray:
    mixed = (prints ^ values.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> np.uint64(29))


def _repeats(prints: np.ndarray) -> int:
    ordered = np.sort(prints)
    return int(np.sum(ordered[1:] == ordered[:-1]))


def _coincidence(selection: Selection, binning: Binning) -> float:
    """Roughly the chance that two rows agree in every column, if columns were independent."""
    if not len(binning.inputs):
        return 1.0
    chance = 1.0
    for borders in binning.borders:
        chance /= len(borders) + 1
    rows = spread_sample(0, len(selection), 100_000)
    for codes in binning.codes:
        counts = np.bincount(selection.pick(codes)[rows] + 1)
        chance *= int(np.sum(counts * counts)) / len(rows) ** 2
    return chance
