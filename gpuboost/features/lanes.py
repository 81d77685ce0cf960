"""Which features share a byte of the tiles, and so one histogram.

A *lane* holds a code for the bins of one or more neighbouring features. The code is a number in
mixed radix. A *digit* of it is the bin of one feature, or stands for several features of which at
most one is not 0 in any row, as one-hot columns are. Nothing is lost, so the trees stay the same.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpuboost.cluster.workers import Workers
from gpuboost.dataset.dataset import Dataset

CODES = 256
_FEW_BINS = 8  # a numeric feature with more is not tested for exclusiveness


class Sharer(NamedTuple):
    """A feature, as its lane sees it."""

    n_bins: int
    zero_bin: int = 0
    n_exclusive: int = 0  # of the features just before it: those that are 0 wherever it is not


@dataclass
class LaneCode:
    digits: list[list[Sharer]] = field(default_factory=list)

    @property
    def n_features(self) -> int:
        return sum(map(len, self.digits))

    @property
    def n_codes(self) -> int:
        return math.prod(map(_radix, self.digits))

    def take(self, sharer: Sharer) -> bool:
        """Add the next feature if there is room for it, and return whether there was."""
        joins = bool(self.digits) and sharer.n_exclusive >= len(self.digits[-1])
        digits = [*self.digits, [sharer]]
        if joins:
            digits = [*self.digits[:-1], [*self.digits[-1], sharer]]
        fits = LaneCode(digits).n_codes <= CODES
        if fits:
            self.digits = digits
        return fits

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what each bin adds to the code, and the bin of each code, both (features, 256)."""
        encoding = np.zeros((self.n_features, CODES), np.uint8)
        decoding = np.zeros_like(encoding)
        row, unit = 0, 1
        for digit in self.digits:
            radix, first_value = _radix(digit), 1  # the value 0 says that all are 0
            for sharer in digit:
                others = np.delete(np.arange(sharer.n_bins), sharer.zero_bin)
                values = first_value + np.arange(len(others))
                bin_of_value = np.full(radix, sharer.zero_bin)
                bin_of_value[values] = others
                encoding[row, others] = values * unit
                decoding[row] = bin_of_value[np.arange(CODES) // unit % radix]
                row, first_value = row + 1, first_value + len(others)
            unit *= radix
        return encoding, decoding


def _radix(digit: list[Sharer]) -> int:
    return 1 + sum(sharer.n_bins - 1 for sharer in digit)


def pack_lanes(sharers: Sequence[Sharer]) -> list[LaneCode]:
    """Fill one lane after another with the features, in their order."""
    lanes: list[LaneCode] = []
    for sharer in sharers:
        if not (lanes and lanes[-1].take(sharer)):
            lanes.append(LaneCode([[sharer]]))
    return lanes


def numeric_sharers(dataset: Dataset, workers: Workers) -> list[Sharer]:
    """Describe the dense numeric features. This reads the few-valued ones, with one wait."""
    backend, binning = dataset.backend, dataset.binning
    n_bins = np.array([len(borders) + 2 for borders in binning.borders])
    is_tested = n_bins <= _FEW_BINS
    n_exclusive = np.zeros(len(n_bins), np.int64)
    if np.any(is_tested[1:] & is_tested[:-1]):
        tested = np.flatnonzero(is_tested).astype(np.int32)
        zero_bins = backend.put(binning.zero_bins[tested].astype(np.int32))
        found = backend.find_clashes(
            dataset.bins, backend.put(tested), zero_bins, len(dataset.train)
        )
        clashes = backend.get(found)
        workers.max(clashes)
        last_untested = np.maximum.accumulate(np.where(is_tested, -1, np.arange(len(n_bins))))
        last_clash = np.append(tested, -1)[clashes]
        n_exclusive[tested] = tested - 1 - np.maximum(last_clash, last_untested[tested])
    rows = zip(n_bins.tolist(), binning.zero_bins.tolist(), n_exclusive.tolist(), strict=True)
    return [Sharer(*row) for row in rows]
