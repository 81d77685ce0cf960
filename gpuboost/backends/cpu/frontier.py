"""The bookkeeping of a depthwise or leaf-wise tree: which nodes to search, and which to split."""

import numpy as np

from gpuboost.backends.cpu.score import choose
from gpuboost.backends.cpu.tables import as_int64, bucket_at, node_at, write_row
from gpuboost.backends.frontier import (
    Frontier,
    Node,
    NodeBatch,
    batch_nodes,
    batch_splits,
    count_rows,
    row_range,
)
from gpuboost.backends.structs import Bucket, Buckets, Nodes, SplitSearch
from gpuboost.runtime.jit import inline, jit, subroutine
from gpuboost.runtime.machine.bits import double_bits
from gpuboost.runtime.machine.concurrency import atomic_add
from gpuboost.runtime.threads import Threads

_SPLIT, _BUFFER = Node._fields.index("split"), Node._fields.index("buffer")


def open_nodes(
    cpu: Threads, nodes: Nodes, frontier: Frontier, buckets: Buckets, node_batch: NodeBatch
) -> None:
    cpu.call(_open_nodes, nodes, frontier, buckets, node_batch)


def propose_splits(
    cpu: Threads, search: SplitSearch, nodes: Nodes, frontier: Frontier, node_batch: NodeBatch
) -> None:
    cpu.call(_propose_splits, search, nodes, frontier, node_batch)


def pick_splits(cpu: Threads, nodes: Nodes, frontier: Frontier, wave: int, size: int) -> None:
    cpu.call(_pick_splits, nodes, frontier, wave, size)


@inline
def open_root(frontier: Frontier) -> Bucket:
    """Start a tree with only its root, and return the root's bucket."""
    write_row(frontier.table, 0, (-1, 0, 255, -1, 0, 0, 0))
    frontier.n_used[0] = 1
    return Bucket(0, 0, 0, -1)


@subroutine
def open_children(
    nodes: Nodes, frontier: Frontier, split: int, spare_buffer: int
) -> tuple[Bucket, Bucket]:
    """Give a split's children their buffers, and return the buckets of the smaller and the larger.

    A bucket that need not be built has the node -1. If the parent's sums are kept, the larger child
    inherits their buffer. The smaller child's are kept too, if it is large. Sums that are not kept
    go to `spare_buffer` and the one after it.
    """
    parent = node_at(frontier.table, nodes.split_nodes[split])
    smaller, larger = 2 * split + 1, 2 * split + 2
    if count_rows(nodes, frontier, larger) < count_rows(nodes, frontier, smaller):
        smaller, larger = larger, smaller
    may_deepen = parent.depth + 1 < frontier.max_depth
    opens_smaller = may_deepen and count_rows(nodes, frontier, smaller) >= frontier.least_rows
    opens_larger = may_deepen and count_rows(nodes, frontier, larger) >= frontier.least_rows
    subtracts = parent.buffer < frontier.n_kept
    smaller_buffer = spare_buffer
    if opens_smaller and count_rows(nodes, frontier, smaller) >= frontier.least_kept_rows:
        smaller_buffer = as_int64(atomic_add(frontier.n_used, 0, 1))
    larger_buffer = as_int64(parent.buffer) if subtracts else spare_buffer + 1
    frontier.table[smaller, _BUFFER] = smaller_buffer if opens_smaller else -1
    frontier.table[larger, _BUFFER] = larger_buffer if opens_larger else -1
    builds_smaller = opens_larger if subtracts else opens_smaller
    builds_larger = opens_larger and not subtracts
    half = (parent.depth + 1) & 1
    parent_buffer = larger_buffer if subtracts else -1
    of_smaller = Bucket(smaller if builds_smaller else -1, half, smaller_buffer, parent_buffer)
    return of_smaller, Bucket(larger if builds_larger else -1, half, larger_buffer, -1)


@jit
def _open_nodes(nodes: Nodes, frontier: Frontier, buckets: Buckets, node_batch: NodeBatch) -> None:
    count = 0
    if node_batch.wave == 0:
        write_row(buckets.table, 0, open_root(frontier))
        count = 1
    else:
        begin, end = batch_splits(nodes, node_batch)
        for split in range(begin, end):
            spare_buffer = frontier.n_kept + 2 * (split - begin)
            for bucket in open_children(nodes, frontier, split, spare_buffer):
                if bucket.node >= 0:
                    write_row(buckets.table, count, bucket)
                    count += 1
    buckets.n_built[0] = count
    for b in range(nodes.n_segments * count):
        node = bucket_at(buckets.table, b % count).node
        buckets.firsts[b], n_rows = row_range(nodes, frontier, node, b // count)
        buckets.starts[b + 1] = buckets.starts[b] + n_rows


@inline
def propose_split(search: SplitSearch, frontier: Frontier, node: int, group: int) -> None:
    """Record a node's best split and its priority, from the scores of split group `group`."""
    feature, low, high, gain = choose(search, group)
    write_row(frontier.table, node, (feature, low, high))
    frontier.gains[node] = gain
    frontier.priorities[node] = max(1, double_bits(gain) >> 32) if feature >= 0 else 0


@jit
def _propose_splits(
    search: SplitSearch, nodes: Nodes, frontier: Frontier, node_batch: NodeBatch
) -> None:
    first, end = batch_nodes(nodes, node_batch)
    for node in range(first, end):
        propose_split(search, frontier, node, node - first)


@inline
def _count_from(priorities: np.ndarray, lowest: int) -> int:
    count = np.int32(0)
    for i in range(len(priorities)):
        count += priorities[i] >= np.int32(lowest)
    return int(count)


@inline
def _cutoff(priorities: np.ndarray, wanted: int) -> tuple[int, int]:
    """Return the priority that a node must exceed to be among the best `wanted`, and how many
    that only equal it are among them too."""
    if _count_from(priorities, 1) <= wanted:
        return 0, 0
    cutoff = 0
    for bit in range(30, -1, -1):
        if _count_from(priorities, cutoff | 1 << bit) >= wanted:
            cutoff |= 1 << bit
    return cutoff, wanted - _count_from(priorities, cutoff + 1)


@subroutine
def pick_wave(nodes: Nodes, frontier: Frontier, wave: int, size: int) -> None:
    """Split the best leaves, in the order of their nodes. Among equals the earliest win."""
    first = split = as_int64(nodes.wave_starts[wave])
    wanted = min(size, nodes.most_leaves - 1 - first)
    priorities = frontier.priorities[: 2 * first + 1 if wanted else 0]
    cutoff, n_equals = _cutoff(priorities, wanted)
    for number in range(len(priorities)):
        if priorities[number] < cutoff or (priorities[number] == cutoff and not n_equals):
            continue
        n_equals -= priorities[number] == cutoff
        priorities[number] = 0
        node = node_at(frontier.table, number)
        frontier.table[number, _SPLIT] = split
        write_row(nodes.splits, split, (node.feature, node.low, node.high))
        nodes.gains[split] = frontier.gains[number]
        nodes.split_leaves[split], nodes.split_nodes[split] = node.leaf, number
        for side in range(2):
            leaf = split + 1 if side else as_int64(node.leaf)
            child = -1, 0, 255, -1, leaf, node.depth + 1, -1
            write_row(frontier.table, 2 * split + 1 + side, child)
        for segment in range(nodes.n_segments):
            at = (split - first) * nodes.n_segments + segment
            frontier.begins[split, segment], n_rows = row_range(nodes, frontier, number, segment)
            frontier.starts[at + 1] = frontier.starts[at] + n_rows
            frontier.own_counts[split, segment, 0] = frontier.own_counts[split, segment, 1] = 0
        split += 1
    nodes.wave_starts[wave + 1] = split


@jit
def _pick_splits(nodes: Nodes, frontier: Frontier, wave: int, size: int) -> None:
    pick_wave(nodes, frontier, wave, size)
