"""From sums by bin to sums by candidate, for each built node and, by subtraction, its sibling."""

import numpy as np

from gpuboost.backends.cpu.buckets import built_node
from gpuboost.backends.cpu.ranges import feature_ranges
from gpuboost.backends.cpu.tables import bucket_at, feature_at, u
from gpuboost.backends.layout import at_depth, buckets_at_depth
from gpuboost.backends.structs import Bucket, Buckets, FeatureBatch, Histograms, Nodes, SplitKind
from gpuboost.runtime.jit import inline, jit, subroutine
from gpuboost.runtime.tape import in_python
from gpuboost.runtime.threads import Threads


def scan(
    cpu: Threads,
    histograms: Histograms,
    nodes: Nodes,
    buckets: Buckets,
    depth: int,
    batch: FeatureBatch,
) -> None:
    """Turn sums by bin into sums by candidate split. Each thread takes a range of features."""
    cost = 1.5 * histograms.n_searched * nodes.n_segments  # of a candidate, in one bucket
    if nodes.symmetric:
        pieces = feature_ranges(cpu, histograms, batch, cost * buckets_at_depth(nodes, depth))
        cpu.each(_scan_symmetric, [(histograms, nodes, depth, batch, *piece) for piece in pieces])
    else:
        _scan_built_nodes(cpu, histograms, buckets, batch, cost)


@in_python
def _scan_built_nodes(
    cpu: Threads, histograms: Histograms, buckets: Buckets, batch: FeatureBatch, cost: float
) -> None:
    table = buckets.table[: buckets.n_built[0]]
    pieces = feature_ranges(cpu, histograms, batch, cost * len(table))
    cpu.each(_scan_nodes, [(histograms, table, batch, *piece) for piece in pieces])


@inline
def _candidates(
    features: np.ndarray,
    batch: FeatureBatch,
    own: range,
    by_bin: np.ndarray,
    channel: int,
    out: np.ndarray,
) -> None:
    """Fill `out[0]` and `out[1]` from one channel of a histogram, and clear that channel."""
    step = u(by_bin.shape[1] * 2)
    flat = by_bin.reshape(by_bin.size)
    g_out, h_out = out[0], out[1]
    origin = feature_at(features, batch.begin).first_candidate
    for f in own:
        feature = feature_at(features, f)
        first, n = u(feature.first_candidate - origin), u(feature.n_bins)
        one_hot = feature.split_kind == SplitKind.ONE_HOT
        g = h = 0
        for candidate in range(first, first + n):
            at = candidate * step + u(2 * channel)
            g_bin, h_bin = flat[at], flat[at + u(1)]
            flat[at] = flat[at + u(1)] = 0
            g, h = g + g_bin, h + h_bin
            g_out[candidate], h_out[candidate] = (g_bin, h_bin) if one_hot else (g, h)
        if feature.split_kind == SplitKind.WITH_MISSING:
            for candidate in range(first, first + n):
                g_out[candidate + n] = g_out[candidate] - g_out[first]
                h_out[candidate + n] = h_out[candidate] - h_out[first]
        if f == batch.begin:
            g_out[batch.n_candidates], h_out[batch.n_candidates] = g, h


@jit
def _scan_symmetric(
    histograms: Histograms, nodes: Nodes, depth: int, batch: FeatureBatch, begin: int, end: int
) -> None:
    """The sums of a node without rows are left as they were; nothing reads them."""
    sums, features = histograms.sums, histograms.features
    totals = batch.n_candidates  # their place, after the candidates
    own = range(batch.begin + begin, batch.begin + end)
    origin = feature_at(features, batch.begin).first_candidate
    low = feature_at(features, own.start).first_candidate - origin
    high = feature_at(features, own.stop).first_candidate - origin
    counts = at_depth(nodes.counts, nodes.n_segments, depth)
    per_segment = buckets_at_depth(nodes, depth)
    for bucket in range(nodes.n_segments * per_segment):
        segment, parent = bucket // per_segment, bucket % per_segment
        by_bin = histograms.by_bin[bucket]
        node = built_node(counts, segment, parent, depth, nodes.subtracts)
        built = depth == 0 or counts[segment, node] > 0
        for channel in range(histograms.n_searched):
            if depth == 0 or not nodes.subtracts:
                if built:
                    _candidates(features, batch, own, by_bin, channel, sums[segment, node, channel])
                continue
            # The first child takes the parent's place.
            first = sums[segment, parent, channel]
            second = sums[segment, parent + per_segment, channel]
            if built:
                _candidates(features, batch, own, by_bin, channel, second)
            moves = built or counts[segment, parent + per_segment] > 0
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
    histograms: Histograms, table: np.ndarray, batch: FeatureBatch, begin: int, end: int
) -> None:
    for segment in range(len(histograms.sums)):
        for b in range(len(table)):
            by_bin, own = histograms.by_bin[segment * len(table) + b], (begin, end)
            scan_bucket(histograms, batch, own, by_bin, segment, bucket_at(table, b))


@subroutine
def scan_bucket(
    histograms: Histograms,
    batch: FeatureBatch,
    own: tuple[int, int],
    by_bin: np.ndarray,
    segment: int,
    bucket: Bucket,
) -> None:
    """Move a node's histogram to its buffer, for a range of the feature batch's features, and
    subtract it from its parent's if it has a sibling to derive."""
    sums, features, totals = histograms.sums, histograms.features, batch.n_candidates
    begin, end = batch.begin + own[0], batch.begin + own[1]
    origin = feature_at(features, batch.begin).first_candidate
    low = feature_at(features, begin).first_candidate - origin
    high = feature_at(features, end).first_candidate - origin
    for channel in range(histograms.n_searched):
        built = sums[segment, bucket.buffer, channel]
        _candidates(features, batch, range(begin, end), by_bin, channel, built)
        if bucket.parent_buffer < 0:
            continue
        for statistic in range(2):
            sibling = sums[segment, bucket.parent_buffer, channel, statistic]
            mine = built[statistic]
            for i in range(u(low), u(high)):
                sibling[i] -= mine[i]
            if begin == batch.begin and begin < end:
                sibling[totals] -= mine[totals]
