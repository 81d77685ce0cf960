"""Keep the rows of a depthwise or leaf-wise tree grouped by node, and find each row's leaf."""

from typing import NamedTuple

import numpy as np

from gpuboost.backends.cpu.buckets import root_rows
from gpuboost.backends.cpu.partition import route_other_rows
from gpuboost.backends.cpu.tables import (
    column,
    first_from,
    node_at,
    segment_at,
    sparse_bin,
    split_at,
    u,
)
from gpuboost.backends.frontier import Frontier, row_range
from gpuboost.backends.layout import count_leaves
from gpuboost.backends.structs import Bins, Nodes, Split
from gpuboost.runtime.jit import inline, jit, portable, subroutine
from gpuboost.runtime.machine.concurrency import atomic_add, borrowed
from gpuboost.runtime.machine.intrinsics import divide_sixteen, prefetch, use_widest_vectors
from gpuboost.runtime.tape import in_python
from gpuboost.runtime.threads import Threads

_CHUNK = 2048  # rows whose temporaries stay in the first cache
_HALF_A_LINE = 32  # of the cache, in bins
_ROUTED_TOGETHER = 1 << 16  # rows whose columns stay in the second


@in_python
def split_rows(cpu: Threads, bins: Bins, nodes: Nodes, frontier: Frontier, wave: int) -> None:
    n_entries = int(wave_entries(nodes, frontier, wave))
    cpu.spread(_split_rows, n_entries, 1.0, bins, nodes, frontier, wave)


def find_leaves(cpu: Threads, bins: Bins, nodes: Nodes, frontier: Frontier) -> None:
    n_leaves = len(nodes.splits) + 1  # at most
    # Threads that wrote to the same rows' lines of the cache would be slower than one.
    cpu.call(_mark_leaves, nodes, frontier)
    route_other_rows(cpu, _route, 0.7 * n_leaves.bit_length(), bins, nodes)


@portable
def wave_entries(nodes: Nodes, frontier: Frontier, wave: int) -> int:
    """Return how many rows the last wave must divide, over all segments."""
    n_splits = nodes.wave_starts[wave + 1] - nodes.wave_starts[wave]
    return frontier.starts[n_splits * nodes.n_segments]


class _Sides(NamedTuple):
    """Room for a chunk of rows, with 16 places to spare."""

    bins: np.ndarray
    first: np.ndarray
    second: np.ndarray


@inline
def _empty_sides() -> _Sides:
    size = _CHUNK + 16
    return _Sides(np.empty(size, np.uint8), np.empty(size, np.int32), np.empty(size, np.int32))


@inline
def _divide(
    bins: Bins, permutation: int, split: Split, rows: np.ndarray, density: float, sides: _Sides
) -> int:
    """Deal a chunk of rows to the two `sides`, and return how many go to the second.

    `density` is the fraction of all rows that their node holds.
    """
    found, first, second = sides
    if split.feature < bins.n_features:
        source = column(bins, bins.column_of[permutation, split.feature])
        for i in range(0, len(rows), 1 + int(_HALF_A_LINE * density)):
            prefetch(source, rows[i])
        for i in range(len(rows)):
            found[i] = source[u(rows[i])]
    else:
        for i in range(len(rows)):
            found[i] = sparse_bin(bins, split.feature, rows[i])
    low, span = np.uint8(split.low), np.uint8(split.high - split.low)
    done = n_second = 0
    while done + 16 <= len(rows):
        n_first = done - n_second
        count = divide_sixteen(rows, done, found, done, first, n_first, second, n_second, low, span)
        if count < 0:
            break
        done, n_second = done + 16, n_second + count
    for i in range(done, len(rows)):  # no branch to mispredict
        first[u(i - n_second)] = second[u(n_second)] = rows[i]
        n_second += int(np.uint8(found[i] - low) > span)
    return n_second


@inline
def _copy(source: np.ndarray, count: int, target: np.ndarray) -> None:
    for i in range(count):
        target[i] = source[i]


@inline
def _fill_ascending(rows: np.ndarray, first: int) -> None:
    for i in range(len(rows)):
        rows[i] = first + i


@subroutine
def split_entries(
    bins: Bins, nodes: Nodes, frontier: Frontier, wave: int, begin: int, end: int
) -> None:
    """Divide a range of the wave's rows, which `Frontier.starts` lays end to end.

    Each chunk reserves its places: the first child's from the start of the node's range, and the
    second's from its end. Sums are integers, so the order within a node does not matter.
    """
    use_widest_vectors()
    first_split, starts = nodes.wave_starts[wave], frontier.starts
    n_ranges = (nodes.wave_starts[wave + 1] - first_split) * nodes.n_segments
    number = first_from(starts, 0, n_ranges + 1, begin + 1) - 1
    sides, at = _empty_sides(), begin
    while at < end:
        while starts[number + 1] <= at:
            number += 1
        split, segment = first_split + number // nodes.n_segments, number % nodes.n_segments
        depth = node_at(frontier.table, nodes.split_nodes[split]).depth
        node_begin, size = frontier.begins[split, segment], starts[number + 1] - starts[number]
        n = min(_CHUNK, min(end, starts[number + 1]) - at)
        entry = node_begin + at - starts[number]
        rows = frontier.order[(depth & 1) * frontier.n_positions + entry :][:n]
        if depth == 0:
            rows = root_rows(entry - segment_at(nodes.segments, segment).start, n)
        n_second = _divide(bins, 0, split_at(nodes.splits, split), rows, size / nodes.n_rows, sides)
        counts = 2 * (split * nodes.n_segments + segment)
        before_first = atomic_add(frontier.own_counts, counts, n - n_second)
        after_second = atomic_add(frontier.own_counts, counts + 1, n_second)
        target = frontier.order[(~depth & 1) * frontier.n_positions + node_begin :]
        _copy(sides.first, n - n_second, target[before_first:])
        _copy(sides.second, n_second, target[size - after_second - n_second :])
        at += n


@jit
def _split_rows(
    bins: Bins, nodes: Nodes, frontier: Frontier, wave: int, begin: int, end: int
) -> None:
    split_entries(borrowed(bins), borrowed(nodes), borrowed(frontier), wave, begin, end)


@jit
def _mark_leaves(nodes: Nodes, frontier: Frontier) -> None:
    """The last prefix holds all training rows."""
    leaves, n_nodes = nodes.leaves[0], 2 * count_leaves(nodes) - 1
    if n_nodes == 1:
        leaves[: nodes.n_rows] = 0
    for number in range(1, n_nodes):
        node = node_at(frontier.table, number)
        if node.split >= 0:
            continue
        for segment in range(max(0, nodes.n_segments - 2), nodes.n_segments):
            begin, count = row_range(nodes, frontier, number, segment)
            for entry in range(count):
                row = frontier.order[u((node.depth & 1) * frontier.n_positions + begin + entry)]
                leaves[u(row)] = node.leaf


@jit
def _route(
    all_bins: Bins, all_nodes: Nodes, permutation: int, first_row: int, begin: int, end: int
) -> None:
    """Repeat the tree's splits on a block of rows at a time, keeping them grouped by leaf."""
    use_widest_vectors()
    bins, nodes = borrowed(all_bins), borrowed(all_nodes)
    n_leaves, leaves = count_leaves(nodes), nodes.leaves[permutation]
    ranges = np.empty((n_leaves, 2), np.int64)  # of each leaf's rows
    sides = _empty_sides()
    block = np.empty(min(_ROUTED_TOGETHER, end - begin), np.int32)
    seconds = np.empty(len(block), np.int32)
    for start in range(begin, end, _ROUTED_TOGETHER):
        ranges[0, 0], ranges[0, 1] = 0, min(_ROUTED_TOGETHER, end - start)
        _fill_ascending(block[: ranges[0, 1]], first_row + start)
        for split in range(n_leaves - 1):
            leaf, rule = nodes.split_leaves[split], split_at(nodes.splits, split)
            middle, stop, n_seconds = ranges[leaf, 0], ranges[leaf, 1], 0
            density = (stop - middle) / len(block)
            for at in range(middle, stop, _CHUNK):
                rows = block[at : min(stop, at + _CHUNK)]
                n_second = _divide(bins, permutation, rule, rows, density, sides)
                _copy(sides.first, len(rows) - n_second, block[middle:])
                _copy(sides.second, n_second, seconds[n_seconds:])
                middle, n_seconds = middle + len(rows) - n_second, n_seconds + n_second
            _copy(seconds, n_seconds, block[middle:])
            ranges[leaf, 1] = ranges[split + 1, 0] = middle
            ranges[split + 1, 1] = stop
        for leaf in range(n_leaves):
            for at in range(ranges[leaf, 0], ranges[leaf, 1]):
                leaves[u(block[u(at)])] = leaf
