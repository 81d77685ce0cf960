"""Choose the split of a symmetric tree's level, and send rows down it."""

import numpy as np

from gpuboost.backends.cpu.score import choose
from gpuboost.backends.cpu.tables import column, level_split, part_at, sparse_bin, u, write_row
from gpuboost.backends.layout import of_level
from gpuboost.backends.structs import Bins, Nodes, Search
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads


def row_shares(cpu: Threads, nodes: Nodes) -> list[tuple[int, int]]:
    """The rows that each thread counts here, and then gathers into the buckets."""
    return cpu.ranges(nodes.n_rows, 1.0 * nodes.n_parts**0.5)


def partition(cpu: Threads, search: Search, bins: Bins, nodes: Nodes, level: int) -> None:
    cpu.call(_select_split, search, nodes, level)
    shares = row_shares(cpu, nodes)
    calls = [(bins, nodes, level, thread, *rows) for thread, rows in enumerate(shares)]
    cpu.each(_partition, calls)
    if level + 1 < nodes.n_waves:
        cpu.call(_add_tallies, nodes.tallies, len(shares), level + 1, nodes.own_counts)


def route(cpu: Threads, bins: Bins, nodes: Nodes) -> None:
    cost = 0.1 * nodes.n_waves
    for permutation in range(1, len(nodes.leaves)):
        cpu.spread(_route, nodes.n_rows, cost, bins, nodes, permutation, 0)
    if nodes.n_eval_rows:
        cpu.spread(_route, nodes.n_eval_rows, cost, bins, nodes, 0, nodes.n_rows)


@jit
def _select_split(search: Search, nodes: Nodes, level: int) -> None:
    """The first split of the level holds the gain of all."""
    feature, low, high, gain = choose(search, 0)
    for i in range(1 << level):
        write_row(nodes.splits, (1 << level) - 1 + i, (feature, low, high))
        nodes.gains[(1 << level) - 1 + i] = 0.0 if i else gain


@inline
def _descend(bins: Bins, nodes: Nodes, permutation: int, level: int, begin: int, end: int) -> None:
    mine = nodes.leaves[permutation][begin:end]
    if level == 0:
        mine[:] = 0
    split = level_split(nodes.splits, level)
    feature, bit = max(split.feature, 0), mine.dtype.type(1 << level)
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
def _partition(bins: Bins, nodes: Nodes, level: int, thread: int, begin: int, end: int) -> None:
    _descend(bins, nodes, 0, level, begin, end)
    if level + 1 == nodes.n_waves:
        return
    for p in range(nodes.n_parts):
        part = part_at(nodes.parts, p)
        children = nodes.leaves[0][max(begin, part.begin) : min(end, part.end)]
        # Four counters a child, so that an increment seldom waits for the one before.
        lanes = np.zeros((2 << level, 4), np.int32)
        tally = nodes.tallies[thread, p]
        for i in range(len(children)):
            lanes[children[i], u(i & 3)] += 1
        for child in range(len(lanes)):
            tally[child] = lanes[child, 0] + lanes[child, 1] + lanes[child, 2] + lanes[child, 3]


@jit
def _add_tallies(tallies: np.ndarray, n_threads: int, level: int, all_counts: np.ndarray) -> None:
    counts = of_level(all_counts, tallies.shape[1], level)
    for thread in range(n_threads):
        for part in range(len(counts)):
            for node in range(1 << level):
                counts[part, node] += tallies[thread, part, node]


@jit
def _route(bins: Bins, nodes: Nodes, permutation: int, first: int, begin: int, end: int) -> None:
    for level in range(nodes.n_waves):
        _descend(bins, nodes, permutation, level, first + begin, first + end)
