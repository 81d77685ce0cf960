"""Bins: 0 is a missing value, and any other value's is 1 + the number of borders below it."""

from collections.abc import Sequence

import numpy as np

from gpuboost.runtime.jit import inline

PADDED = 256


def padded(borders: Sequence[np.ndarray]) -> np.ndarray:
    """(features, PADDED), filled up with infinity so that a search takes eight fixed steps."""
    table = np.full((len(borders), PADDED), np.inf)
    for row, values in zip(table, borders, strict=True):
        row[: len(values)] = values
    return table


@inline
def find_bin(table: np.ndarray, feature: int, value: float) -> np.uint8:
    below = np.uint64(0)
    for step in (128, 64, 32, 16, 8, 4, 2, 1):
        probe = table[np.uint64(feature), below + np.uint64(step - 1)]
        below += np.uint64(probe < value) * np.uint64(step)
    return np.uint8((below + np.uint64(1)) * np.uint64(value == value))


def bins_of(borders: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, np.searchsorted(borders, values) + 1).astype(np.uint8)
