"""Histograms of the sparse features, from their entries alone."""

import numpy as np

from gpuboost.backends.cpu.histogram import pair
from gpuboost.backends.cpu.scales import is_wide
from gpuboost.backends.cpu.tables import feature_at, first_from, part_at, u
from gpuboost.backends.layout import buckets_a_part
from gpuboost.backends.structs import Band, Bins, Buckets, Histograms, Nodes, Packed
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.intrinsics import add_vector
from gpuboost.runtime.threads import Threads


def add_sparse_histograms(
    cpu: Threads,
    bins: Bins,
    packed: Packed,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    level: int,
    band: Band,
) -> None:
    """Threads share out the features."""
    first = max(band.begin, bins.n_features)
    cost = 10 + 2 * len(bins.entry_bins) / len(bins.zero_bins)
    arguments = bins, packed, nodes, buckets, histograms, level, band
    shares = cpu.shares(band.end - first, cost)
    cpu.each(_histograms, [(*arguments, (first + begin, first + end)) for begin, end in shares])


@jit
def _histograms(
    bins: Bins,
    packed: Packed,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    level: int,
    band: Band,
    features: tuple[int, int],
) -> None:
    begin, end = features
    per_part = buckets_a_part(nodes, level)
    upper = packed.n_searched if is_wide(packed) else 0
    step = 2 * packed.n_searched
    table = histograms.features
    origin = feature_at(table, band.begin).first_candidate
    first, last = begin - bins.n_features, end - bins.n_features
    offsets = np.empty(end - begin + 1, np.int64)  # of each feature's first bin
    for f in range(len(offsets)):
        offsets[f] = (feature_at(table, begin + f).first_candidate - origin) * step
    row_starts, sparse_features, entry_bins = bins.row_starts, bins.entry_features, bins.entry_bins
    for bucket in range(nodes.n_parts * per_part):
        part = part_at(nodes.parts, bucket // per_part)
        out = histograms.by_bin[bucket].reshape(-1)
        start, stop = (buckets.starts[bucket], buckets.starts[bucket + 1]) if level else part[1:]
        if stop <= start:
            continue
        for plane in range(packed.n_searched):
            g_total = h_total = 0
            for at in range(start, stop):
                row = buckets.rows[at] if level else at
                g, h = pair(packed.values, plane, upper, part.start + row)
                g_total, h_total = g_total + g, h_total + h
                row_begin, row_end = row_starts[u(row)], row_starts[u(row + 1)]
                if first:
                    row_begin = first_from(sparse_features, row_begin, row_end, first)
                for entry in range(row_begin, row_end):
                    f = sparse_features[u(entry)]
                    if f >= last:
                        break
                    place = offsets[u(f - first)] + step * entry_bins[u(entry)] + 2 * plane
                    add_vector(out, place, (g, h))
            zero_bins = bins.zero_bins[first:]
            _fill_zero_bins(out[2 * plane :], offsets, zero_bins, step, g_total, h_total)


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
