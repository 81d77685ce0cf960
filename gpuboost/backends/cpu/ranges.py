"""These functions divide a feature batch among threads."""

from itertools import pairwise

import numpy as np

from gpuboost.backends.structs import FeatureBatch, Histograms
from gpuboost.runtime.threads import Threads


def feature_ranges(
    cpu: Threads, histograms: Histograms, batch: FeatureBatch, nanoseconds_each: float
) -> list[tuple[int, int]]:
    """Cut a batch's features into a range for each thread, with about equally many candidates."""
    pieces = cpu.ranges(batch.n_candidates, nanoseconds_each)
    if len(pieces) == 1:
        return [(0, batch.end - batch.begin)]
    starts = histograms.features[batch.begin : batch.end + 1, 0]
    middles = (starts[:-1] + starts[1:]) // 2 - starts[0]
    cuts = np.searchsorted(middles, [begin for begin, _ in pieces[1:]]).tolist()
    return [*pairwise(sorted({0, *cuts, len(middles)}))]


def bundle_ranges(batch: FeatureBatch, n_pieces: int, step: int) -> list[tuple[int, int]]:
    """Cut a batch's bundles into up to `n_pieces` ranges, at multiples of `step`."""
    first, end = batch.first_bundle, batch.end_bundle
    cuts = {round((first + (end - first) * n / n_pieces) / step) * step for n in range(1, n_pieces)}
    return [*pairwise([first, *sorted(cut for cut in cuts if first < cut < end), end])]
