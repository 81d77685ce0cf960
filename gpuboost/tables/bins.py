"""Maps values to bins.

Bin 0 is a missing value, and any other value's bin is 1 + the number of borders below it.
"""

from collections.abc import Sequence

import numpy as np

from gpuboost.runtime.jit import inline
from gpuboost.runtime.machine.intrinsics import count_below

PADDED = 256
SCRATCH = 16


def padded(borders: Sequence[np.ndarray]) -> np.ndarray:
    """Return the features' borders as one (features, PADDED) array.

    Rows are filled up with infinity, so that every search takes the same steps.
    """
    table = np.full((len(borders), PADDED), np.inf)
    for row, values in zip(table, borders, strict=True):
        row[: len(values)] = values
    return table


@inline
def find_bins(
    table: np.ndarray, feature: int, values: np.ndarray, n: int, out: np.ndarray, at: int
) -> None:
    """Write the bins of `values[:n]` to `out.flat[at:]`. `values` ends in SCRATCH spare cells.

    Two vector comparisons, for the group of 16 borders and then within it, leave no branch.
    """
    tops = len(values) - SCRATCH  # where the last border of each group is kept
    first = feature * PADDED
    for group in range(SCRATCH):
        values[np.uint64(tops + group)] = table[np.uint64(feature), 16 * group + 15]
    for i in range(n):
        below = 16 * count_below(values, tops, values[i])
        below += count_below(table, first + below, values[i])
        out.flat[at + i] = below + (values[i] == values[i])


def bins_of(borders: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the uint8 bin of each value, given ascending borders."""
    return np.where(np.isnan(values), 0, np.searchsorted(borders, values) + 1).astype(np.uint8)


def coarser_bins(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """Return for each bin of the `fine` borders its bin under `coarse`, a subset of them."""
    return bins_of(coarse, np.concatenate([[np.nan], fine, [np.inf]]))


def even_borders(ordered: np.ndarray, n_bins: int) -> np.ndarray:
    """Return borders that put about equally many of the sorted values in each bin.

    Each border lies halfway between two neighbouring values.
    """
    if len(ordered) < 2:
        return np.zeros(0)
    below = np.unique(ordered[np.arange(1, n_bins) * len(ordered) // n_bins])
    below = below[below < ordered[-1]]
    return np.unique((below + ordered[np.searchsorted(ordered, below, "right")]) / 2)
