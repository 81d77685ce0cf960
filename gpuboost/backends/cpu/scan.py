"""From sums by bin to sums by candidate, for each built node and, by subtraction, its sibling."""

import numpy as np

from gpuboost.backends.codes import Cells
from gpuboost.backends.cpu.buckets import built_node
from gpuboost.backends.cpu.scales import u
from gpuboost.backends.plan import Group
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads


def scan(cpu: Threads, ws: Workspace, level: int, group: Group) -> None:
    plan, per_part = ws.plan, ws.plan.buckets_a_part(level)
    arrays = ws.features[group.begin : group.end + 1], ws.node_counts, ws.histograms, ws.sums
    cost = 1.5 * plan.n_cells(group) * plan.n_searched
    cpu.spread(_scan, len(plan.parts) * per_part, cost, level, per_part, plan.subtracts, *arrays)


@inline
def _candidates(features: np.ndarray, bins: np.ndarray, plane: int, out: np.ndarray) -> None:
    """Fill `out[0]` and `out[1]` from one plane of a histogram, and clear that plane."""
    step = u(bins.shape[1] * 2)
    flat = bins.reshape(bins.size)
    g_out, h_out = out[0], out[1]
    for f in range(len(features) - 1):
        first, n = u(features[f, 0] - features[0, 0]), u(features[f, 1])
        one_hot = features[f, 2] == Cells.ONE_HOT
        g = h = 0
        for cell in range(first, first + n):
            at = cell * step + u(2 * plane)
            g_bin, h_bin = flat[at], flat[at + u(1)]
            flat[at] = flat[at + u(1)] = 0
            g, h = g + g_bin, h + h_bin
            g_out[cell], h_out[cell] = (g_bin, h_bin) if one_hot else (g, h)
        if features[f, 2] == Cells.WITH_MISSING:
            for cell in range(first, first + n):
                g_out[cell + n] = g_out[cell] - g_out[first]
                h_out[cell + n] = h_out[cell] - h_out[first]
        if f == 0:
            totals = features[-1, 0] - features[0, 0]
            g_out[totals], h_out[totals] = g, h


@jit
def _scan(
    level: int,
    per_part: int,
    subtracts: bool,
    features: np.ndarray,
    counts: np.ndarray,
    histograms: np.ndarray,
    sums: np.ndarray,
    begin: int,
    end: int,
) -> None:
    """The sums of a node without rows are left as they were; nothing reads them."""
    n = features[-1, 0] - features[0, 0] + 1
    for bucket in range(begin, end):
        part, parent = bucket // per_part, bucket % per_part
        node = built_node(counts, part, parent, level, subtracts)
        built = level == 0 or counts[part, node] > 0
        for plane in range(sums.shape[2]):
            if level == 0 or not subtracts:
                if built:
                    _candidates(features, histograms[bucket], plane, sums[part, node, plane])
                continue
            # The first child takes the parent's place.
            first, second = sums[part, parent, plane], sums[part, parent + per_part, plane]
            if built:
                _candidates(features, histograms[bucket], plane, second)
            for side in range(2):
                a, b = first[side], second[side]
                if built and node != parent:
                    for cell in range(n):
                        a[cell] -= b[cell]
                elif built:
                    for cell in range(n):
                        a[cell], b[cell] = b[cell], a[cell] - b[cell]
                elif counts[part, parent + per_part] > 0:
                    for cell in range(n):
                        a[cell], b[cell] = 0, a[cell]
