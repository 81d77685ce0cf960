"""The bookkeeping of a depthwise or leaf-wise tree: which nodes to search, and which to split."""

import numpy as np

from gpuboost.backends.cpu.score import choose
from gpuboost.backends.cpu.tables import bucket_at, node_at, wide, write_row
from gpuboost.backends.frontier import (
    Batch,
    Frontier,
    Node,
    batch_nodes,
    batch_splits,
    count_rows,
    row_range,
)
from gpuboost.backends.structs import Bucket, Buckets, Nodes, Search
from gpuboost.runtime.jit import inline, jit, subroutine
from gpuboost.runtime.machine.bits import double_bits
from gpuboost.runtime.machine.concurrency import atomic_add
from gpuboost.runtime.threads import Threads

_SPLIT, _SLOT = Node._fields.index("split"), Node._fields.index("slot")


def open_nodes(
    cpu: Threads, nodes: Nodes, frontier: Frontier, buckets: Buckets, batch: Batch
) -> None:
    cpu.call(_open_nodes, nodes, frontier, buckets, batch)


def propose_splits(
    cpu: Threads, search: Search, nodes: Nodes, frontier: Frontier, batch: Batch
) -> None:
    cpu.call(_propose_splits, search, nodes, frontier, batch)


def pick_splits(cpu: Threads, nodes: Nodes, frontier: Frontier, wave: int, size: int) -> None:
    cpu.call(_pick_splits, nodes, frontier, wave, size)


@inline
def open_root(frontier: Frontier) -> Bucket:
    write_row(frontier.table, 0, (-1, 0, 255, -1, 0, 0, 0))
    frontier.n_used[0] = 1
    return Bucket(0, 0, 0, -1)


@subroutine
def open_children(
    nodes: Nodes, frontier: Frontier, split: int, spare_slot: int
) -> tuple[Bucket, Bucket]:
    """Give a split's children their slots, and return the buckets of the smaller and the larger.

    A bucket that need not be built has the node -1. If the parent's sums are kept, the larger child
    inherits their slot. The smaller child's are kept too, if it is large. Sums that are not kept
    go to `spare_slot` and the one after it.
    """
    parent = node_at(frontier.table, nodes.split_nodes[split])
    smaller, larger = 2 * split + 1, 2 * split + 2
    if count_rows(nodes, frontier, larger) < count_rows(nodes, frontier, smaller):
        smaller, larger = larger, smaller
    may_deepen = parent.depth + 1 < frontier.max_depth
    opens_smaller = may_deepen and count_rows(nodes, frontier, smaller) >= frontier.least_rows
    opens_larger = may_deepen and count_rows(nodes, frontier, larger) >= frontier.least_rows
    subtracts = parent.slot < frontier.n_kept
    smaller_slot = spare_slot
    if opens_smaller and count_rows(nodes, frontier, smaller) >= frontier.least_kept_rows:
        smaller_slot = wide(atomic_add(frontier.n_used, 0, 1))
    larger_slot = wide(parent.slot) if subtracts else spare_slot + 1
    frontier.table[smaller, _SLOT] = smaller_slot if opens_smaller else -1
    frontier.table[larger, _SLOT] = larger_slot if opens_larger else -1
    builds_smaller = opens_larger if subtracts else opens_smaller
    builds_larger = opens_larger and not subtracts
    half = (parent.depth + 1) & 1
    return (
        Bucket(
            smaller if builds_smaller else -1, half, smaller_slot, larger_slot if subtracts else -1
        ),
        Bucket(larger if builds_larger else -1, half, larger_slot, -1),
    )


@jit
def _open_nodes(nodes: Nodes, frontier: Frontier, buckets: Buckets, batch: Batch) -> None:
    count = 0
    if batch.wave == 0:
        write_row(buckets.table, 0, open_root(frontier))
        count = 1
    else:
        begin, end = batch_splits(nodes, batch)
        for split in range(begin, end):
            spare_slot = frontier.n_kept + 2 * (split - begin)
            for bucket in open_children(nodes, frontier, split, spare_slot):
                if bucket.node >= 0:
                    write_row(buckets.table, count, bucket)
                    count += 1
    buckets.n_built[0] = count
    for b in range(nodes.n_parts * count):
        node = bucket_at(buckets.table, b % count).node
        buckets.firsts[b], n_rows = row_range(nodes, frontier, node, b // count)
        buckets.starts[b + 1] = buckets.starts[b] + n_rows


@inline
def propose_split(search: Search, frontier: Frontier, node: int, site: int) -> None:
    feature, low, high, gain = choose(search, site)
    write_row(frontier.table, node, (feature, low, high))
    frontier.gains[node] = gain
    frontier.priorities[node] = max(1, double_bits(gain) >> 32) if feature >= 0 else 0


@jit
def _propose_splits(search: Search, nodes: Nodes, frontier: Frontier, batch: Batch) -> None:
    first, end = batch_nodes(nodes, batch)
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
    first = split = wide(nodes.wave_starts[wave])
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
            leaf = split + 1 if side else wide(node.leaf)
            child = -1, 0, 255, -1, leaf, node.depth + 1, -1
            write_row(frontier.table, 2 * split + 1 + side, child)
        for part in range(nodes.n_parts):
            at = (split - first) * nodes.n_parts + part
            frontier.begins[split, part], n_rows = row_range(nodes, frontier, number, part)
            frontier.starts[at + 1] = frontier.starts[at] + n_rows
            frontier.own_counts[split, part, 0] = frontier.own_counts[split, part, 1] = 0
        split += 1
    nodes.wave_starts[wave + 1] = split


@jit
def _pick_splits(nodes: Nodes, frontier: Frontier, wave: int, size: int) -> None:
    pick_wave(nodes, frontier, wave, size)
