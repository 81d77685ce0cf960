"""Choose the split of a symmetric tree's level, and send rows down it."""

from collections.abc import Callable

import numpy as np

from gpuboost.backends.cpu.score import choose
from gpuboost.backends.cpu.tables import (
    column,
    segment_at,
    sparse_bin,
    split_at_depth,
    u,
    write_row,
)
from gpuboost.backends.layout import at_depth
from gpuboost.backends.structs import Bins, Nodes, SplitSearch
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads


def row_ranges(cpu: Threads, nodes: Nodes) -> list[tuple[int, int]]:
    """Return the range of rows that each thread counts here, and then gathers into buckets."""
    return cpu.ranges(nodes.n_rows, 1.0 * nodes.n_segments**0.5)


def partition(cpu: Threads, search: SplitSearch, bins: Bins, nodes: Nodes, depth: int) -> None:
    cpu.call(_select_split, search, nodes, depth)
    pieces = row_ranges(cpu, nodes)
    calls = [(bins, nodes, depth, thread, *rows) for thread, rows in enumerate(pieces)]
    cpu.each(_partition, calls)
    if depth + 1 < nodes.n_waves:
        cpu.call(_add_tallies, nodes.tallies, len(pieces), depth + 1, nodes.own_counts)


def route(cpu: Threads, bins: Bins, nodes: Nodes) -> None:
    route_other_rows(cpu, _route, 0.1 * nodes.n_waves, bins, nodes)


def route_other_rows(
    cpu: Threads, descend: Callable[..., None], cost: float, bins: Bins, nodes: Nodes
) -> None:
    """Find the leaves of the evaluation rows, and of the training rows in further permutations."""
    for permutation in range(1, len(nodes.leaves)):
        cpu.spread(descend, nodes.n_rows, cost, bins, nodes, permutation, 0)
    if nodes.n_eval_rows:
        cpu.spread(descend, nodes.n_eval_rows, cost, bins, nodes, 0, nodes.n_rows)


@jit
def _select_split(search: SplitSearch, nodes: Nodes, depth: int) -> None:
    """The first split of the tree level holds the gain of all."""
    feature, low, high, gain = choose(search, 0)
    for i in range(1 << depth):
        write_row(nodes.splits, (1 << depth) - 1 + i, (feature, low, high))
        nodes.gains[(1 << depth) - 1 + i] = 0.0 if i else gain


@inline
def _descend(bins: Bins, nodes: Nodes, permutation: int, depth: int, begin: int, end: int) -> None:
    mine = nodes.leaves[permutation][begin:end]
    if depth == 0:
        mine[:] = 0
    split = split_at_depth(nodes.splits, depth)
    feature, bit = max(split.feature, 0), mine.dtype.type(1 << depth)
    low, span = np.uint8(split.low), np.uint8(split.high - split.low)
    if feature >= bins.n_features:
        for i in range(len(mine)):
            if np.uint8(sparse_bin(bins, feature, begin + i) - low) > span:
                mine[i] |= bit
        return
    found = column(bins, bins.column_of[permutation, feature])[begin:]
    for i in range(len(mine)):
        mine[i] = mine[i] | bit if np.uint8(found[i] - low) > span else mine[i]


@jit
def _partition(bins: Bins, nodes: Nodes, depth: int, thread: int, begin: int, end: int) -> None:
    _descend(bins, nodes, 0, depth, begin, end)
    if depth + 1 == nodes.n_waves:
        return
    for p in range(nodes.n_segments):
        segment = segment_at(nodes.segments, p)
        children = nodes.leaves[0][max(begin, segment.begin) : min(end, segment.end)]
        # Four counters a child, so that an increment seldom waits for the one before.
        counters = np.zeros((2 << depth, 4), np.int32)
        tally = nodes.tallies[thread, p]
        for i in range(len(children)):
            counters[children[i], u(i & 3)] += 1
        for child in range(len(counters)):
            four = counters[child]
            tally[child] = four[0] + four[1] + four[2] + four[3]


@jit
def _add_tallies(tallies: np.ndarray, n_threads: int, depth: int, all_counts: np.ndarray) -> None:
    counts = at_depth(all_counts, tallies.shape[1], depth)
    for thread in range(n_threads):
        for segment in range(len(counts)):
            for node in range(1 << depth):
                counts[segment, node] += tallies[thread, segment, node]


@jit
def _route(bins: Bins, nodes: Nodes, permutation: int, first: int, begin: int, end: int) -> None:
    for depth in range(nodes.n_waves):
        _descend(bins, nodes, permutation, depth, first + begin, first + end)
