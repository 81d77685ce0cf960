"""Grow a depthwise or leaf-wise tree in one compiled call, on one worker.

This makes the same tree as the stages that `engine/round.py` lists, from the same functions. It
spares their calls from Python, and takes each node from its rows to its best split while its
histogram is in the cache. A thread makes a split and searches its children alone, unless that is so
much of the wave's work that all threads must share it.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gpuboost.backends.cpu.buckets import root_rows
from gpuboost.backends.cpu.bundles import decode_histogram
from gpuboost.backends.cpu.frontier import open_children, open_root, pick_wave, propose_split
from gpuboost.backends.cpu.histogram import add_rows
from gpuboost.backends.cpu.node_rows import split_entries
from gpuboost.backends.cpu.scan import scan_bucket
from gpuboost.backends.cpu.score import score_group, searched_node
from gpuboost.backends.cpu.sparse import add_sparse_rows
from gpuboost.backends.cpu.tables import as_int64, feature_at, first_from, segment_at, u
from gpuboost.backends.frontier import Frontier, count_rows, row_range
from gpuboost.backends.protocol import Growth
from gpuboost.backends.structs import FLUSH_ROWS, Bucket, FeatureBatch, Nodes, SplitSearch
from gpuboost.runtime import task_board
from gpuboost.runtime.jit import inline, jit, pasted, subroutine
from gpuboost.runtime.machine.concurrency import borrowed
from gpuboost.runtime.task_board import TASK
from gpuboost.runtime.threads import Threads

_ROWS_A_PIECE = 4096  # of a split, for one thread to divide
# Work is counted in additions to a histogram, of which a core makes about three a nanosecond.
_WORK_A_CANDIDATE = 10
_LEAST_SHARED_WORK = 60_000


class _Kind(IntEnum):
    """What an item of a task is. The first concerns a whole wave, and the others one split."""

    WHOLE_SPLIT = 0  # all the rest, for one split of wave `first`, if its work is at most `size`
    SPLIT_ROWS = 1  # a piece of the rows of split `size`, which is of wave `first`
    ADD = 2  # a piece of the bucket's rows, which goes to a histogram of its own
    SCAN = 3  # a range of the features of `size` such histograms
    SCORE = 4  # a range of the features of `size` nodes from `first` on


class _Task(NamedTuple):
    kind: int
    n_items: int  # -1 once the tree is finished
    first: int
    size: int
    bucket: Bucket


class _Costs(NamedTuple):
    a_row: int  # the work of adding it to a histogram
    a_search: int  # of the children of a split, once their histograms are built
    n_threads: int


def grow_by_node(cpu: Threads, growth: Growth, batch: FeatureBatch, wave_sizes: np.ndarray) -> None:
    """Grow one tree. `Histograms` and `SplitSearch` must have room for one split on each thread."""
    work = growth.nodes.n_rows * (batch.end_bundle - batch.first_bundle + 10)
    work += batch.n_candidates * _WORK_A_CANDIDATE * int(wave_sizes.sum())
    most_threads = len(growth.search.best) // 2
    n_threads = min(most_threads, len(cpu.ranges(work, 1.0)))
    task_board.work_together(cpu, n_threads, _grow, growth, batch, wave_sizes, n_threads)


@jit
def _grow(
    arrays: Growth,
    batch: FeatureBatch,
    wave_sizes: np.ndarray,
    n_threads: int,
    shared_board: np.ndarray,
    thread: int,
) -> None:
    growth, board = borrowed(arrays), borrowed(shared_board)
    nodes = growth.nodes
    frontier, costs = growth.frontier, _costs(growth, batch, n_threads)
    tasks = _tasks(nodes, frontier, growth.search, wave_sizes, costs)
    while True:
        item = task_board.claim(board)
        if item < 0:
            if thread == 0:
                task_board.wait_for_helpers(board)
            if not (task_board.wait_for_task(board) if thread else _post(board, next(tasks))):
                return
            continue
        kind, n_items, first, size = board[TASK], board[TASK + 1], board[TASK + 2], board[TASK + 3]
        bucket = Bucket(board[TASK + 4], board[TASK + 5], board[TASK + 6], board[TASK + 7])
        if kind == _Kind.WHOLE_SPLIT:
            split = nodes.wave_starts[first] + item
            if _work_of(nodes, frontier, costs, split) <= size:
                _split_piece(growth, first, split, 0, 1)
                if first + 1 < nodes.n_waves:
                    _search_alone(growth, batch, split, thread)
        elif kind == _Kind.SPLIT_ROWS:
            _split_piece(growth, first, size, item, n_items)
        elif kind == _Kind.ADD:
            _add_piece(growth, batch, bucket, (item, n_items), item)
        elif kind == _Kind.SCAN:
            own = _own_features(growth, batch, item, n_threads)
            _scan_pieces(growth, batch, bucket, own, (0, size))
        else:
            own = _own_features(growth, batch, item, n_threads)
            for group in range(size):
                _score(growth, batch, first + group, group, own)
        task_board.finish(board)


@inline
def _post(board: np.ndarray, task: _Task) -> bool:
    """Post a task, unless the tree is finished. Return whether there was one."""
    fields = task.kind, task.n_items, task.first, task.size
    for place in range(4):
        board[TASK + place], board[TASK + 4 + place] = fields[place], task.bucket[place]
    task_board.post(board, max(0, task.n_items))
    return task.n_items >= 0


@subroutine
def _tasks(
    nodes: Nodes, frontier: Frontier, search: SplitSearch, wave_sizes: np.ndarray, costs: _Costs
) -> Iterator[_Task]:
    """Yield the tasks of a tree. The next is asked for only when all items of the last are done."""
    n_threads, none = costs.n_threads, Bucket(-1, 0, 0, -1)
    first, end, most_alone = -1, 0, 0  # wave -1 has one split, which stands for making the root
    for wave in range(-1, nodes.n_waves):
        if wave >= 0:
            pick_wave(nodes, frontier, wave, wave_sizes[wave])
            first, end = as_int64(nodes.wave_starts[wave]), as_int64(nodes.wave_starts[wave + 1])
            most_alone = _most_alone(nodes, frontier, costs, first, end)
        for split in range(first, end):
            if split < 0:
                buckets, first_node, n_nodes = (open_root(frontier), none), 0, 1
            elif _work_of(nodes, frontier, costs, split) > most_alone:
                n_rows = count_rows(nodes, frontier, nodes.split_nodes[split])
                yield _Task(_Kind.SPLIT_ROWS.value, 1 + n_rows // _ROWS_A_PIECE, wave, split, none)
                if wave + 1 == nodes.n_waves:
                    continue
                buckets = open_children(nodes, frontier, split, frontier.n_kept)
                first_node, n_nodes = 2 * split + 1, 2
            else:
                continue
            for side in range(2):
                bucket = buckets[side]
                if bucket.node >= 0:
                    n_pieces = _count_pieces(costs, count_rows(nodes, frontier, bucket.node))
                    yield _Task(_Kind.ADD.value, n_pieces, 0, 0, bucket)
                    yield _Task(_Kind.SCAN.value, n_threads, 0, n_pieces, bucket)
            yield _Task(_Kind.SCORE.value, n_threads, first_node, n_nodes, none)
            for group in range(n_nodes):
                propose_split(search, frontier, first_node + group, group)
        if wave >= 0:
            yield _Task(_Kind.WHOLE_SPLIT.value, end - first, wave, most_alone, none)
    yield _Task(0, -1, 0, 0, none)


@pasted
def _costs(growth: Growth, batch: FeatureBatch, n_threads: int) -> _Costs:
    entries_a_row = len(growth.bins.entry_bins) // max(1, growth.nodes.n_rows)
    a_row = 8 + batch.end_bundle - batch.first_bundle + 2 * entries_a_row
    return _Costs(a_row, batch.n_candidates * _WORK_A_CANDIDATE, n_threads)


@inline
def _work_of(nodes: Nodes, frontier: Frontier, costs: _Costs, split: int) -> int:
    """Estimate the work of a split, whose smaller child is taken to have a third of its rows."""
    return count_rows(nodes, frontier, nodes.split_nodes[split]) * costs.a_row // 3 + costs.a_search


@inline
def _most_alone(nodes: Nodes, frontier: Frontier, costs: _Costs, first: int, end: int) -> int:
    """Return the most work that one thread may take alone, among a range of splits."""
    total = 0
    for split in range(first, end):
        total += _work_of(nodes, frontier, costs, split)
    if costs.n_threads == 1:
        return total
    return max(_LEAST_SHARED_WORK, total // (2 * costs.n_threads))


@inline
def _count_pieces(costs: _Costs, n_rows: int) -> int:
    """Return how many threads sum a node's rows. Each further one has a histogram to add up."""
    return max(1, min(costs.n_threads, 2 * n_rows * costs.a_row // costs.a_search))


@pasted
def _split_piece(growth: Growth, wave: int, split: int, piece: int, n_pieces: int) -> None:
    nodes, frontier = growth.nodes, growth.frontier
    first_range = (split - nodes.wave_starts[wave]) * nodes.n_segments
    start = frontier.starts[first_range]
    count = frontier.starts[first_range + nodes.n_segments] - start
    begin, end = start + count * piece // n_pieces, start + count * (piece + 1) // n_pieces
    split_entries(growth.bins, nodes, frontier, wave, begin, end)


@inline
def _own_features(growth: Growth, batch: FeatureBatch, item: int, n_items: int) -> tuple[int, int]:
    """Return one of `n_items` ranges of the features, which have about as many candidates each."""
    starts, n_features = growth.search.features[:, 0], batch.end
    begin = first_from(starts, 0, n_features, batch.n_candidates * item // n_items)
    return begin, first_from(starts, 0, n_features, batch.n_candidates * (item + 1) // n_items)


@pasted
def _search_alone(growth: Growth, batch: FeatureBatch, split: int, thread: int) -> None:
    features = 0, batch.end
    spare_buffer = growth.frontier.n_kept + 2 * thread
    for bucket in open_children(growth.nodes, growth.frontier, split, spare_buffer):
        if bucket.node >= 0:
            _add_piece(growth, batch, bucket, (0, 1), thread)
            _scan_pieces(growth, batch, bucket, features, (thread, thread + 1))
    for node in range(2 * split + 1, 2 * split + 3):
        _score(growth, batch, node, 2 * thread, features)
        propose_split(growth.search, growth.frontier, node, 2 * thread)


@subroutine
def _add_piece(
    growth: Growth, batch: FeatureBatch, bucket: Bucket, piece: tuple[int, int], histogram: int
) -> None:
    """Add one of several pieces of a node's rows, in each segment, to one thread's histograms."""
    bins, nodes, frontier, quantized = growth.bins, growth.nodes, growth.frontier, growth.quantized
    node, half, (number, n_pieces) = bucket.node, bucket.half, piece
    features, bundles = growth.search.features, (batch.first_bundle, batch.end_bundle)
    for segment in range(nodes.n_segments):
        start = segment_at(nodes.segments, segment).start
        first, count = row_range(nodes, frontier, node, segment)
        begin, end = first + count * number // n_pieces, first + count * (number + 1) // n_pieces
        out = growth.histograms.by_bin[histogram * nodes.n_segments + segment]
        order = frontier.order[half * frontier.n_positions :]
        for at in range(begin, end if batch.end_bundle else begin, FLUSH_ROWS):
            n = min(FLUSH_ROWS, end - at)
            if node:
                rows, values = order[at : at + n], order[:0]
            else:
                rows, values = root_rows(at - start, n), quantized.values[0][at:]
            add_rows(growth.tiles, quantized, bundles, start, rows, values, out)
        if batch.n_codes:
            decode_histogram(growth.tiles, features, batch, out)
        if batch.end > bins.n_features:
            rows = order[begin:end] if node else root_rows(begin - start, end - begin)
            sparse = bins.n_features, batch.end
            add_sparse_rows(bins, quantized, features, batch, sparse, start, rows, out)


@subroutine
def _scan_pieces(
    growth: Growth,
    batch: FeatureBatch,
    bucket: Bucket,
    own: tuple[int, int],
    pieces: tuple[int, int],
) -> None:
    """Add up a range of the threads' histograms in a range of features, and scan the sum."""
    histograms, n_segments = growth.histograms, growth.nodes.n_segments
    step = 2 * histograms.n_searched
    low = step * feature_at(histograms.features, own[0]).first_candidate
    high = step * feature_at(histograms.features, own[1]).first_candidate
    for segment in range(n_segments):
        total = histograms.by_bin[pieces[0] * n_segments + segment]
        for piece in range(pieces[0] + 1, pieces[1]):
            sums = total.reshape(-1)
            others = histograms.by_bin[piece * n_segments + segment].reshape(-1)
            for i in range(u(low), u(high)):
                sums[i] += others[i]
                others[i] = 0
        scan_bucket(histograms, batch, own, total, segment, bucket)


@pasted
def _score(
    growth: Growth, batch: FeatureBatch, node: int, group: int, own: tuple[int, int]
) -> None:
    nodes, sums = growth.nodes, growth.histograms.sums
    searched = searched_node(nodes, growth.frontier, node, group)
    score_group(growth.search, sums, nodes, growth.quantized, growth.draws, batch, searched, own)
