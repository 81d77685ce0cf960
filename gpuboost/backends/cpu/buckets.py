"""Gather the rows of the nodes whose histograms are built: one bucket for each (part, node)."""

import numpy as np

from gpuboost.backends.cpu.partition import row_shares
from gpuboost.backends.cpu.tables import bucket_at, part_at, u
from gpuboost.backends.layout import level_buckets, of_level
from gpuboost.backends.structs import Buckets, Nodes, Packed
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.intrinsics import prefetch
from gpuboost.runtime.threads import Threads

_CHUNK = 1024
_AHEAD = np.uint64(48)
_PADDING = 64


def fill_buckets(cpu: Threads, nodes: Nodes, packed: Packed, buckets: Buckets, level: int) -> None:
    shares = enumerate(row_shares(cpu, nodes))
    calls = [(nodes, packed.values, buckets, level, thread, *rows) for thread, rows in shares]
    cpu.each(_scatter, calls)


@inline
def buckets_a_part(nodes: Nodes, buckets: Buckets, level: int) -> int:
    return level_buckets(nodes, level) if nodes.symmetric else buckets.n_built[0]


@inline
def root_rows(first: int, count: int) -> np.ndarray:
    """Return some of the root's rows, which no bucket stores."""
    rows = np.empty(count, np.int32)
    for i in range(count):
        rows[i] = first + i
    return rows


@inline
def bucket_rows(
    nodes: Nodes, buckets: Buckets, level: int, bucket: int, skipped: int, count: int
) -> np.ndarray:
    """Return `count` rows of a bucket, after its first `skipped`."""
    if level == 0:
        return root_rows(part_at(nodes.parts, bucket).begin + skipped, count)
    first = buckets.starts[bucket] + skipped
    if not nodes.symmetric:
        half = bucket_at(buckets.table, bucket % buckets.n_built[0]).half
        first = half * (len(buckets.rows) // 2) + buckets.firsts[bucket] + skipped
    return buckets.rows[first : first + count]


@jit
def start_root(nodes: Nodes, buckets: Buckets, level: int) -> None:
    """At the root, where a bucket is a whole part, note where each one's entries begin."""
    for p in range(0 if level else nodes.n_parts):
        part = part_at(nodes.parts, p)
        buckets.starts[p + 1] = buckets.starts[p] + part.end - part.begin


@inline
def built_node(counts: np.ndarray, part: int, bucket: int, level: int, subtracts: bool) -> int:
    """The node of a bucket: with subtraction, the smaller child of node `bucket`."""
    if level == 0 or not subtracts:
        return bucket
    other = bucket + (1 << (level - 1))
    return other if counts[part, other] < counts[part, bucket] else bucket


@inline
def _cursors(nodes: Nodes, starts: np.ndarray, level: int, thread: int) -> np.ndarray:
    """(parts, nodes): where a thread's first row of each goes, or -1 if the node is not built.

    The first thread also writes where the buckets start.
    """
    counts = of_level(nodes.counts, nodes.n_parts, level)
    own_counts = of_level(nodes.own_counts, nodes.n_parts, level)
    per_part = level_buckets(nodes, level)
    cursors = np.empty(counts.shape, np.int32)
    cursors[:] = -1
    at = 0
    for part in range(nodes.n_parts):
        for bucket in range(per_part):
            node = built_node(counts, part, bucket, level, nodes.subtracts)
            cursors[part, node] = at
            for earlier in range(thread):
                cursors[part, node] += nodes.tallies[earlier, part, node]
            at += own_counts[part, node]
            if thread == 0:
                starts[part * per_part + bucket + 1] = at
    return cursors


@jit
def _scatter(
    nodes: Nodes,
    packed: np.ndarray,
    buckets: Buckets,
    level: int,
    thread: int,
    begin: int,
    end: int,
) -> None:
    cursors = _cursors(nodes, buckets.starts, level, thread)
    leaves = nodes.leaves[0]
    chosen = np.empty(_CHUNK, np.uint32)
    # Small arrays of two threads could share a line of the cache.
    wanted = np.empty((1 << level) + _PADDING, np.uint8)
    at = np.empty(len(wanted) + _PADDING, np.int32)[_PADDING:]
    out_rows, out_values = buckets.rows, buckets.values
    for p in range(nodes.n_parts):
        part = part_at(nodes.parts, p)
        values = packed[0][part.start :]
        stop = min(end, part.end)
        for node in range(1 << level):
            at[node], wanted[node] = cursors[p, node], cursors[p, node] >= 0
        for first in range(max(begin, part.begin), stop, _CHUNK):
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
