"""This module packs features of few bins into one byte, so that they share one histogram.

Like LightGBM's bundles, it merges mutually exclusive features, such as one-hot columns. It also
merges features that simply have few bins. Nothing is lost, so the trees stay the same.

A *bundle* holds a code for the bins of neighbouring features. The code is a number in mixed radix,
and each *digit* stands for one feature or for several exclusive ones. For example, features of 3
and 4 bins make the code `first + 3 * second`.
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


class BundledFeature(NamedTuple):
    """Holds what packing needs to know about a feature."""

    n_bins: int
    zero_bin: int = 0  # the bin that holds the value 0
    n_exclusive: int = 0  # how many features just before it are 0 in every row where it is not


@dataclass
class BundleCode:
    """Defines one bundle's code, as the features of each digit from the lowest digit on."""

    digits: list[list[BundledFeature]] = field(default_factory=list)

    @property
    def n_features(self) -> int:
        return sum(map(len, self.digits))

    @property
    def n_codes(self) -> int:
        return math.prod(map(_radix, self.digits))

    def try_add(self, feature: BundledFeature) -> bool:
        """Add the next feature if there is room for it, and return whether there was."""
        joins = bool(self.digits) and feature.n_exclusive >= len(self.digits[-1])
        digits = [*self.digits, [feature]]
        if joins:
            digits = [*self.digits[:-1], [*self.digits[-1], feature]]
        fits = BundleCode(digits).n_codes <= CODES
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
            for feature in digit:
                others = np.delete(np.arange(feature.n_bins), feature.zero_bin)
                values = first_value + np.arange(len(others))
                bin_of_value = np.full(radix, feature.zero_bin)
                bin_of_value[values] = others
                encoding[row, others] = values * unit
                decoding[row] = bin_of_value[np.arange(CODES) // unit % radix]
                row, first_value = row + 1, first_value + len(others)
            unit *= radix
        return encoding, decoding


def _radix(digit: list[BundledFeature]) -> int:
    return 1 + sum(feature.n_bins - 1 for feature in digit)


def pack_bundles(features: Sequence[BundledFeature]) -> list[BundleCode]:
    """Fill one bundle after another with the features, in their order."""
    bundles: list[BundleCode] = []
    for feature in features:
        if not (bundles and bundles[-1].try_add(feature)):
            bundles.append(BundleCode([[feature]]))
    return bundles


def describe_numeric(dataset: Dataset, workers: Workers) -> list[BundledFeature]:
    """Describe the dense numeric features for `pack_bundles`, with one wait for the device.

    Only features of few bins are tested for being exclusive with their neighbours.
    """
    backend, binning = dataset.backend, dataset.binning
    n_bins = np.array([len(borders) + 2 for borders in binning.borders])
    is_tested = n_bins <= _FEW_BINS
    n_exclusive = np.zeros(len(n_bins), np.int64)
    if np.any(is_tested[1:] & is_tested[:-1]):
        tested = np.flatnonzero(is_tested).astype(np.int32)
        features, n_rows = backend.put(tested), len(dataset.train)
        zero_bins = backend.put(binning.zero_bins[tested].astype(np.int32))
        clashes = backend.get(backend.find_clashes(dataset.bins, features, zero_bins, n_rows))
        workers.max(clashes)
        last_untested = np.maximum.accumulate(np.where(is_tested, -1, np.arange(len(n_bins))))
        last_clash = np.append(tested, -1)[clashes]
        n_exclusive[tested] = tested - 1 - np.maximum(last_clash, last_untested[tested])
    rows = zip(n_bins.tolist(), binning.zero_bins.tolist(), n_exclusive.tolist(), strict=True)
    return [BundledFeature(*row) for row in rows]
