"""Histograms of the sparse features, from their entries alone."""

import numpy as np

from gpuboost.backends.cpu.buckets import bucket_rows, buckets_a_segment, start_root
from gpuboost.backends.cpu.histogram import pair
from gpuboost.backends.cpu.scales import needs_30_bits
from gpuboost.backends.cpu.tables import feature_at, first_from, segment_at, u
from gpuboost.backends.structs import (
    Bins,
    Buckets,
    FeatureBatch,
    FixedPointGradients,
    Histograms,
    Nodes,
)
from gpuboost.runtime.jit import inline, jit, subroutine
from gpuboost.runtime.machine.intrinsics import add_vector
from gpuboost.runtime.threads import Threads


def add_sparse_histograms(
    cpu: Threads,
    bins: Bins,
    quantized: FixedPointGradients,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    depth: int,
    batch: FeatureBatch,
) -> None:
    """Build the sparse features' histograms. Each thread takes a range of features."""
    first = max(batch.begin, bins.n_features)
    cpu.call(start_root, nodes, buckets, depth)
    cost = 10 + 2 * len(bins.entry_bins) / len(bins.zero_bins)
    arguments = bins, quantized, nodes, buckets, histograms, depth, batch
    pieces = cpu.ranges(batch.end - first, cost)
    cpu.each(_histograms, [(*arguments, (first + begin, first + end)) for begin, end in pieces])


@jit
def _histograms(
    bins: Bins,
    quantized: FixedPointGradients,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    depth: int,
    batch: FeatureBatch,
    features: tuple[int, int],
) -> None:
    per_segment = buckets_a_segment(nodes, buckets, depth)
    for bucket in range(nodes.n_segments * per_segment):
        start = segment_at(nodes.segments, bucket // per_segment).start
        count = buckets.starts[bucket + 1] - buckets.starts[bucket]
        if count:
            rows = bucket_rows(nodes, buckets, depth, bucket, 0, count)
            out = histograms.by_bin[bucket]
            add_sparse_rows(bins, quantized, histograms.features, batch, features, start, rows, out)


@subroutine
def add_sparse_rows(
    bins: Bins,
    quantized: FixedPointGradients,
    table: np.ndarray,
    batch: FeatureBatch,
    features: tuple[int, int],
    start: int,
    rows: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """Fill an empty `histogram` for a range of features. `start` is the first position of the rows'
    supporting model, and `table` holds a `Feature` for each feature."""
    begin, end = features
    upper = quantized.n_searched if needs_30_bits(quantized) else 0
    step = 2 * quantized.n_searched
    origin = feature_at(table, batch.begin).first_candidate
    first, last = begin - bins.n_features, end - bins.n_features
    offsets = np.empty(end - begin + 1, np.int64)  # of each feature's first bin
    for f in range(len(offsets)):
        offsets[f] = (feature_at(table, begin + f).first_candidate - origin) * step
    row_starts, sparse_features, entry_bins = bins.row_starts, bins.entry_features, bins.entry_bins
    out = histogram.reshape(-1)
    for channel in range(quantized.n_searched):
        g_total = h_total = 0
        for row in rows:
            g, h = pair(quantized.values, channel, upper, start + row)
            g_total, h_total = g_total + g, h_total + h
            row_begin, row_end = row_starts[u(row)], row_starts[u(row + 1)]
            if first:
                row_begin = first_from(sparse_features, row_begin, row_end, first)
            for entry in range(row_begin, row_end):
                f = sparse_features[u(entry)]
                if f >= last:
                    break
                place = offsets[u(f - first)] + step * entry_bins[u(entry)] + 2 * channel
                add_vector(out, place, (g, h))
        _fill_zero_bins(out[2 * channel :], offsets, bins.zero_bins[first:], step, g_total, h_total)


@inline
def _fill_zero_bins(
    out: np.ndarray,
    offsets: np.ndarray,
    zero_bins: np.ndarray,
    step: int,
    g_total: int,
    h_total: int,
) -> None:
    """With what each feature's other bins leave of the totals."""
    for f in range(len(offsets) - 1):
        g, h = g_total, h_total
        for at in range(u(offsets[f]), u(offsets[f + 1]), u(step)):
            g, h = g - out[at], h - out[at + u(1)]
        add_vector(out, offsets[f] + step * zero_bins[f], (g, h))
