"""Gather the rows of the nodes whose histograms are built: one bucket for each (part, node)."""

import numpy as np

from gpuboost.backends.cpu.scales import u
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads

_BLOCK = 1024


def fill_buckets(cpu: Threads, ws: Workspace, level: int) -> None:
    plan, leaves = ws.plan, ws.leaves[0]
    shares = cpu.shares(plan.n_rows, 1.5 * len(plan.parts) ** 0.5)
    # Counts by thread, which `_plan` turns into each thread's cursor for each node.
    cursors = np.zeros((len(shares), len(plan.parts), 1 << level), np.int32)
    cpu.each(_count, [(ws.parts, leaves, cursors[t], *rows) for t, rows in enumerate(shares)])
    _plan(level, plan.subtracts, cursors, ws.node_counts, ws.bucket_starts)
    arrays = ws.parts, leaves, ws.packed, ws.bucket_rows, ws.bucket_packed
    cpu.each(_scatter, [(*arrays, cursors[t], *rows) for t, rows in enumerate(shares)])


@inline
def built_node(counts: np.ndarray, part: int, bucket: int, level: int, subtracts: bool) -> int:
    """The node of a bucket: with subtraction, the smaller child of node `bucket`."""
    if level == 0 or not subtracts:
        return bucket
    other = bucket + (1 << (level - 1))
    return other if counts[part, other] < counts[part, bucket] else bucket


@jit
def _count(parts: np.ndarray, leaves: np.ndarray, counts: np.ndarray, begin: int, end: int) -> None:
    for part in range(len(parts)):
        rows = leaves[max(begin, parts[part, 1]) : min(end, parts[part, 2])]
        # Four counters a node, so that an increment seldom waits for the one before.
        lanes = np.zeros((counts.shape[1], 4), np.int32)
        for i in range(len(rows)):
            lanes[rows[i], u(i & 3)] += 1
        for node in range(len(lanes)):
            counts[part, node] = lanes[node, 0] + lanes[node, 1] + lanes[node, 2] + lanes[node, 3]


@jit
def _plan(
    level: int, subtracts: bool, cursors: np.ndarray, counts: np.ndarray, starts: np.ndarray
) -> None:
    n_threads, n_parts, n_nodes = cursors.shape
    n_buckets, at = n_nodes // 2 if subtracts else n_nodes, 0
    for part in range(n_parts):
        for node in range(n_nodes):
            counts[part, node] = 0
            for thread in range(n_threads):
                counts[part, node] += cursors[thread, part, node]
        for bucket in range(n_buckets):
            node = built_node(counts, part, bucket, level, subtracts)
            starts[part * n_buckets + bucket] = at
            for thread in range(n_threads):
                at, cursors[thread, part, node] = at + cursors[thread, part, node], at
                if subtracts:
                    cursors[thread, part, node ^ n_buckets] = -1
    starts[n_parts * n_buckets] = at


@jit
def _scatter(
    parts: np.ndarray,
    leaves: np.ndarray,
    packed: np.ndarray,
    bucket_rows: np.ndarray,
    bucket_packed: np.ndarray,
    cursors: np.ndarray,
    begin: int,
    end: int,
) -> None:
    chosen, wanted = np.empty(_BLOCK, np.uint32), np.empty(cursors.shape[1], np.uint8)
    for part in range(len(parts)):
        at, values, stop = cursors[part], packed[0][parts[part, 0] :], min(end, parts[part, 2])
        for node in range(len(at)):
            wanted[node] = at[node] >= 0
        for first in range(max(begin, parts[part, 1]), stop, _BLOCK):
            n = u(0)
            for row in range(first, min(first + _BLOCK, stop)):  # no branch to mispredict
                chosen[n] = row
                n += wanted[leaves[u(row)]]
            for i in range(n):
                node = leaves[chosen[i]]
                entry = u(at[node])
                at[node] = entry + u(1)
                bucket_rows[entry], bucket_packed[entry] = chosen[i], values[chosen[i]]
