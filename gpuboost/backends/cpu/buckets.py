"""Gather the rows of the nodes whose histograms are built: one bucket for each (segment, node)."""

import numpy as np

from gpuboost.backends.cpu.partition import row_ranges
from gpuboost.backends.cpu.tables import bucket_at, segment_at, u
from gpuboost.backends.layout import at_depth, buckets_at_depth
from gpuboost.backends.structs import Buckets, FixedPointGradients, Nodes
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.intrinsics import prefetch
from gpuboost.runtime.threads import Threads

_CHUNK = 1024
_AHEAD = np.uint64(48)
_PADDING = 64


def fill_buckets(
    cpu: Threads, nodes: Nodes, quantized: FixedPointGradients, buckets: Buckets, depth: int
) -> None:
    pieces = enumerate(row_ranges(cpu, nodes))
    calls = [(nodes, quantized.values, buckets, depth, thread, *rows) for thread, rows in pieces]
    cpu.each(_scatter, calls)


@inline
def buckets_a_segment(nodes: Nodes, buckets: Buckets, depth: int) -> int:
    """Return how many nodes get their histograms built from rows, in each segment."""
    return buckets_at_depth(nodes, depth) if nodes.symmetric else buckets.n_built[0]


@inline
def root_rows(first: int, count: int) -> np.ndarray:
    """Return some of the root's rows, which no bucket stores."""
    rows = np.empty(count, np.int32)
    for i in range(count):
        rows[i] = first + i
    return rows


@inline
def bucket_rows(
    nodes: Nodes, buckets: Buckets, depth: int, bucket: int, skipped: int, count: int
) -> np.ndarray:
    """Return `count` rows of a bucket, after its first `skipped`."""
    if depth == 0:
        return root_rows(segment_at(nodes.segments, bucket).begin + skipped, count)
    first = buckets.starts[bucket] + skipped
    if not nodes.symmetric:
        half = bucket_at(buckets.table, bucket % buckets.n_built[0]).half
        first = half * (len(buckets.rows) // 2) + buckets.firsts[bucket] + skipped
    return buckets.rows[first : first + count]


@jit
def start_root(nodes: Nodes, buckets: Buckets, depth: int) -> None:
    """At the root, where a bucket is a whole segment, note where each one's entries begin."""
    for p in range(0 if depth else nodes.n_segments):
        segment = segment_at(nodes.segments, p)
        buckets.starts[p + 1] = buckets.starts[p] + segment.end - segment.begin


@inline
def built_node(counts: np.ndarray, segment: int, bucket: int, depth: int, subtracts: bool) -> int:
    """Return a bucket's node, which with subtraction is the smaller child of node `bucket`."""
    if depth == 0 or not subtracts:
        return bucket
    other = bucket + (1 << (depth - 1))
    return other if counts[segment, other] < counts[segment, bucket] else bucket


@inline
def _cursors(nodes: Nodes, starts: np.ndarray, depth: int, thread: int) -> np.ndarray:
    """(segments, nodes): where a thread's first row of each goes, or -1 if the node is not built.

    The first thread also writes where the buckets start.
    """
    counts = at_depth(nodes.counts, nodes.n_segments, depth)
    own_counts = at_depth(nodes.own_counts, nodes.n_segments, depth)
    per_segment = buckets_at_depth(nodes, depth)
    cursors = np.empty(counts.shape, np.int32)
    cursors[:] = -1
    at = 0
    for segment in range(nodes.n_segments):
        for bucket in range(per_segment):
            node = built_node(counts, segment, bucket, depth, nodes.subtracts)
            cursors[segment, node] = at
            for earlier in range(thread):
                cursors[segment, node] += nodes.tallies[earlier, segment, node]
            at += own_counts[segment, node]
            if thread == 0:
                starts[segment * per_segment + bucket + 1] = at
    return cursors


@jit
def _scatter(
    nodes: Nodes,
    quantized: np.ndarray,
    buckets: Buckets,
    depth: int,
    thread: int,
    begin: int,
    end: int,
) -> None:
    cursors = _cursors(nodes, buckets.starts, depth, thread)
    leaves = nodes.leaves[0]
    chosen = np.empty(_CHUNK, np.uint32)
    # Small arrays of two threads could share a line of the cache.
    wanted = np.empty((1 << depth) + _PADDING, np.uint8)
    at = np.empty(len(wanted) + _PADDING, np.int32)[_PADDING:]
    out_rows, out_values = buckets.rows, buckets.values
    for p in range(nodes.n_segments):
        segment = segment_at(nodes.segments, p)
        values = quantized[0][segment.start :]
        stop = min(end, segment.end)
        for node in range(1 << depth):
            at[node], wanted[node] = cursors[p, node], cursors[p, node] >= 0
        for first in range(max(begin, segment.begin), stop, _CHUNK):
            n = u(0)
            for row in range(first, min(first + _CHUNK, stop)):  # no branch to mispredict
                chosen[n] = row
                n += wanted[leaves[u(row)]]
            for i in range(n):
                node = leaves[chosen[i]]
                entry = u(at[node])
                at[node] = entry + u(1)
                # Another core may hold these lines, from building the last histograms.
                prefetch(out_rows, entry + _AHEAD)
                prefetch(out_values, entry + _AHEAD)
                out_rows[entry], out_values[entry] = chosen[i], values[chosen[i]]
