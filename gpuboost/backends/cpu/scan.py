"""From sums by bin to sums by candidate, for each built node and, by subtraction, its sibling."""

import numpy as np

from gpuboost.backends.cpu.buckets import built_node
from gpuboost.backends.cpu.tables import feature_at, u
from gpuboost.backends.layout import buckets_a_part, of_level
from gpuboost.backends.structs import Band, Candidates, Histograms, Nodes
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads


def scan(cpu: Threads, histograms: Histograms, nodes: Nodes, level: int, band: Band) -> None:
    n_buckets = nodes.n_parts * buckets_a_part(nodes, level)
    cost = 1.5 * band.n_candidates * histograms.n_searched
    cpu.spread(_scan, n_buckets, cost, histograms, nodes, level, band)


@inline
def _candidates(
    features: np.ndarray, band: Band, by_bin: np.ndarray, plane: int, out: np.ndarray
) -> None:
    """Fill `out[0]` and `out[1]` from one plane of a histogram, and clear that plane."""
    step, flat = u(by_bin.shape[1] * 2), by_bin.reshape(by_bin.size)
    g_out, h_out, origin = out[0], out[1], feature_at(features, band.begin).first_candidate
    for f in range(band.begin, band.end):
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
def _scan(
    histograms: Histograms, nodes: Nodes, level: int, band: Band, begin: int, end: int
) -> None:
    """The sums of a node without rows are left as they were; nothing reads them."""
    sums, features, n = histograms.sums, histograms.features, band.n_candidates + 1
    counts, per_part = of_level(nodes.counts, nodes.n_parts, level), buckets_a_part(nodes, level)
    for bucket in range(begin, end):
        part, parent, by_bin = bucket // per_part, bucket % per_part, histograms.by_bin[bucket]
        node = built_node(counts, part, parent, level, nodes.subtracts)
        built = level == 0 or counts[part, node] > 0
        for plane in range(histograms.n_searched):
            if level == 0 or not nodes.subtracts:
                if built:
                    _candidates(features, band, by_bin, plane, sums[part, node, plane])
                continue
            # The first child takes the parent's place.
            first, second = sums[part, parent, plane], sums[part, parent + per_part, plane]
            if built:
                _candidates(features, band, by_bin, plane, second)
            for statistic in range(2):
                a, b = first[statistic], second[statistic]
                if built and node != parent:
                    for i in range(n):
                        a[i] -= b[i]
                elif built:
                    for i in range(n):
                        a[i], b[i] = b[i], a[i] - b[i]
                elif counts[part, parent + per_part] > 0:
                    for i in range(n):
                        a[i], b[i] = 0, a[i]
