"""Cutting a band among threads."""

from itertools import pairwise

import numpy as np

from gpuboost.backends.structs import Band, Histograms
from gpuboost.runtime.threads import Threads


def feature_shares(
    cpu: Threads, histograms: Histograms, band: Band, nanoseconds_each: float
) -> list[tuple[int, int]]:
    """Cut a band's features into a range for each thread, with about as many candidates in each."""
    shares = cpu.ranges(band.n_candidates, nanoseconds_each)
    if len(shares) == 1:
        return [(0, band.end - band.begin)]
    starts = histograms.features[band.begin : band.end + 1, 0]
    middles = (starts[:-1] + starts[1:]) // 2 - starts[0]
    cuts = np.searchsorted(middles, [begin for begin, _ in shares[1:]]).tolist()
    return [*pairwise(sorted({0, *cuts, len(middles)}))]


def lane_shares(band: Band, n_shares: int, step: int) -> list[tuple[int, int]]:
    """Cut a band's lanes into up to so many ranges, at multiples of `step`."""
    first, end = band.first_lane, band.end_lane
    cuts = {round((first + (end - first) * n / n_shares) / step) * step for n in range(1, n_shares)}
    return [*pairwise([first, *sorted(cut for cut in cuts if first < cut < end), end])]
