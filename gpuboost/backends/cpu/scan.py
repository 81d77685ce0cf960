"""From sums by bin to sums by candidate, for each built node and, by subtraction, its sibling."""

import numpy as np

from gpuboost.backends.cpu.buckets import built_node
from gpuboost.backends.cpu.shares import feature_shares
from gpuboost.backends.cpu.tables import bucket_at, feature_at, u
from gpuboost.backends.layout import level_buckets, of_level
from gpuboost.backends.structs import Band, Bucket, Buckets, Candidates, Histograms, Nodes
from gpuboost.runtime.jit import inline, jit, subroutine
from gpuboost.runtime.tape import in_python
from gpuboost.runtime.threads import Threads


def scan(
    cpu: Threads, histograms: Histograms, nodes: Nodes, buckets: Buckets, level: int, band: Band
) -> None:
    """Threads share out the features."""
    cost = 1.5 * histograms.n_searched * nodes.n_parts  # of a candidate, in one bucket
    if nodes.symmetric:
        shares = feature_shares(cpu, histograms, band, cost * level_buckets(nodes, level))
        cpu.each(_scan_level, [(histograms, nodes, level, band, *share) for share in shares])
    else:
        _scan_built_nodes(cpu, histograms, buckets, band, cost)


@in_python
def _scan_built_nodes(
    cpu: Threads, histograms: Histograms, buckets: Buckets, band: Band, cost: float
) -> None:
    table = buckets.table[: buckets.n_built[0]]
    shares = feature_shares(cpu, histograms, band, cost * len(table))
    cpu.each(_scan_nodes, [(histograms, table, band, *share) for share in shares])


@inline
def _candidates(
    features: np.ndarray, band: Band, own: range, by_bin: np.ndarray, plane: int, out: np.ndarray
) -> None:
    """Fill `out[0]` and `out[1]` from one plane of a histogram, and clear that plane."""
    step = u(by_bin.shape[1] * 2)
    flat = by_bin.reshape(by_bin.size)
    g_out, h_out = out[0], out[1]
    origin = feature_at(features, band.begin).first_candidate
    for f in own:
        feature = feature_at(features, f)
        first, n = u(feature.first_candidate - origin), u(feature.n_bins)
        one_hot = feature.candidates == Candidates.ONE_HOT
        g = h = 0
        for candidate in range(first, first + n):
            at = candidate * step + u(2 * plane)
            g_bin, h_bin = flat[at], flat[at + u(1)]
            flat[at] = flat[at + u(1)] = 0
            g, h = g + g_bin, h + h_bin
            g_out[candidate], h_out[candidate] = (g_bin, h_bin) if one_hot else (g, h)
        if feature.candidates == Candidates.WITH_MISSING:
            for candidate in range(first, first + n):
                g_out[candidate + n] = g_out[candidate] - g_out[first]
                h_out[candidate + n] = h_out[candidate] - h_out[first]
        if f == band.begin:
            g_out[band.n_candidates], h_out[band.n_candidates] = g, h


@jit
def _scan_level(
    histograms: Histograms, nodes: Nodes, level: int, band: Band, begin: int, end: int
) -> None:
    """The sums of a node without rows are left as they were; nothing reads them."""
    sums, features = histograms.sums, histograms.features
    totals = band.n_candidates  # their place, after the candidates
    own = range(band.begin + begin, band.begin + end)
    origin = feature_at(features, band.begin).first_candidate
    low = feature_at(features, own.start).first_candidate - origin
    high = feature_at(features, own.stop).first_candidate - origin
    counts = of_level(nodes.counts, nodes.n_parts, level)
    per_part = level_buckets(nodes, level)
    for bucket in range(nodes.n_parts * per_part):
        part, parent = bucket // per_part, bucket % per_part
        by_bin = histograms.by_bin[bucket]
        node = built_node(counts, part, parent, level, nodes.subtracts)
        built = level == 0 or counts[part, node] > 0
        for plane in range(histograms.n_searched):
            if level == 0 or not nodes.subtracts:
                if built:
                    _candidates(features, band, own, by_bin, plane, sums[part, node, plane])
                continue
            # The first child takes the parent's place.
            first, second = sums[part, parent, plane], sums[part, parent + per_part, plane]
            if built:
                _candidates(features, band, own, by_bin, plane, second)
            moves = built or counts[part, parent + per_part] > 0
            is_second = node != parent
            n_moved = 2 if moves else 0  # with a constant count, LLVM doubles the code below
            for statistic in range(n_moved):
                a, b = first[statistic], second[statistic]
                _subtract(a[low:high], b[low:high], built, is_second)
                if begin == 0:
                    _subtract(a[totals : totals + 1], b[totals : totals + 1], built, is_second)


@inline
def _subtract(a: np.ndarray, b: np.ndarray, built: bool, is_second: bool) -> None:
    """From the parent in `a` and the built child in `b`, to the first child and the second."""
    if built and is_second:
        for i in range(len(a)):
            a[i] -= b[i]
    elif built:
        for i in range(len(a)):
            a[i], b[i] = b[i], a[i] - b[i]
    else:
        for i in range(len(a)):
            a[i], b[i] = 0, a[i]


@jit
def _scan_nodes(
    histograms: Histograms, table: np.ndarray, band: Band, begin: int, end: int
) -> None:
    for part in range(len(histograms.sums)):
        for b in range(len(table)):
            by_bin, own = histograms.by_bin[part * len(table) + b], (begin, end)
            scan_bucket(histograms, band, own, by_bin, part, bucket_at(table, b))


@subroutine
def scan_bucket(
    histograms: Histograms,
    band: Band,
    own: tuple[int, int],
    by_bin: np.ndarray,
    part: int,
    bucket: Bucket,
) -> None:
    """Move a node's histogram to its slot, for a range of the band's features, and subtract it
    from its parent's if it has a sibling to derive."""
    sums, features, totals = histograms.sums, histograms.features, band.n_candidates
    begin, end = band.begin + own[0], band.begin + own[1]
    origin = feature_at(features, band.begin).first_candidate
    low = feature_at(features, begin).first_candidate - origin
    high = feature_at(features, end).first_candidate - origin
    for plane in range(histograms.n_searched):
        built = sums[part, bucket.slot, plane]
        _candidates(features, band, range(begin, end), by_bin, plane, built)
        if bucket.parent_slot < 0:
            continue
        for statistic in range(2):
            sibling, mine = sums[part, bucket.parent_slot, plane, statistic], built[statistic]
            for i in range(u(low), u(high)):
                sibling[i] -= mine[i]
            if begin == band.begin and begin < end:
                sibling[totals] -= mine[totals]
