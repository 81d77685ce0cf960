"""Grow a depthwise or leaf-wise tree in one compiled call, on one worker.

This makes the same tree as the stages that `engine/round.py` lists, from the same functions. It
spares their calls from Python, and takes each node from its rows to its best split while its
histogram is in the cache. A thread searches the children of a split alone, unless they are so much
of the wave's work that all threads must share them.
"""

from enum import IntEnum

import numpy as np

from gpuboost.backends.cpu.buckets import root_rows
from gpuboost.backends.cpu.frontier import open_children, open_root, pick_wave, propose_split
from gpuboost.backends.cpu.histogram import add_rows
from gpuboost.backends.cpu.lanes import decode_histogram
from gpuboost.backends.cpu.node_rows import split_entries, wave_entries
from gpuboost.backends.cpu.scan import scan_bucket
from gpuboost.backends.cpu.score import score_site, searched_node
from gpuboost.backends.cpu.sparse import add_sparse_rows
from gpuboost.backends.cpu.tables import feature_at, first_from, part_at, u, wide
from gpuboost.backends.frontier import count_rows, row_range
from gpuboost.backends.protocol import Growth
from gpuboost.backends.structs import FLUSH_ROWS, Band, Bucket
from gpuboost.runtime import crew
from gpuboost.runtime.crew import TASK
from gpuboost.runtime.jit import inline, jit, subroutine
from gpuboost.runtime.machine.concurrency import borrowed
from gpuboost.runtime.threads import Threads

_ROWS_AN_ITEM = 8192  # of a wave's rows to divide
# Work is counted in additions to a histogram, of which a core makes about three a nanosecond.
_WORK_A_CANDIDATE = 10
_LEAST_SHARED_WORK = 60_000


class _Task(IntEnum):
    """What an item is. The first two concern a whole wave, and the others one split."""

    SPLIT_ROWS = 0  # some of the wave's rows
    SEARCH = 1  # one split's children, from their rows to their proposals
    ADD = 2  # a piece of a bucket's rows, which goes to a histogram of its own
    SCAN = 3  # a range of the features of those histograms
    SCORE = 4  # a range of the features of one or two nodes


def grow_by_node(cpu: Threads, growth: Growth, band: Band, wave_sizes: np.ndarray) -> None:
    """`Histograms` and `Search` must have room for one split on each thread."""
    work = growth.nodes.n_rows * (band.end_lane - band.first_lane + 10)
    work += band.n_candidates * _WORK_A_CANDIDATE * int(wave_sizes.sum())
    most_threads = len(growth.search.best) // 2
    n_threads = min(most_threads, len(cpu.shares(work, 1.0)))
    crew.work_together(cpu, n_threads, _grow, growth, band, wave_sizes, n_threads)


@jit
def _grow(
    arrays: Growth,
    band: Band,
    wave_sizes: np.ndarray,
    n_threads: int,
    shared_board: np.ndarray,
    thread: int,
) -> None:
    growth, board = borrowed(arrays), borrowed(shared_board)
    if thread:
        while crew.wait_for_task(board):
            _do_items(growth, band, n_threads, board, thread)
        return
    nodes, frontier = growth.nodes, growth.frontier
    buckets = open_root(frontier), Bucket(-1, 0, 0, -1)
    _search_together(growth, band, n_threads, board, buckets, (0, 1))
    for wave in range(nodes.n_waves):
        pick_wave(nodes, frontier, wave, wave_sizes[wave])
        first, end = nodes.wave_starts[wave], nodes.wave_starts[wave + 1]
        n_items = -(-wave_entries(nodes, frontier, wave) // _ROWS_AN_ITEM)
        _run(growth, band, n_threads, board, (_Task.SPLIT_ROWS.value, wave, 0, 0, 0), n_items)
        if wave + 1 == nodes.n_waves:
            break
        total = 0
        for split in range(first, end):
            total += _work_of(growth, band, split)
        most_alone = max(_LEAST_SHARED_WORK, total // (3 * n_threads)) if n_threads > 1 else total
        for split in range(first, end):
            if _work_of(growth, band, split) > most_alone:
                buckets = open_children(nodes, frontier, split, frontier.n_kept)
                children = 2 * split + 1, 2 * split + 3
                _search_together(growth, band, n_threads, board, buckets, children)
        task = _Task.SEARCH.value, wide(first), most_alone, 0, 0
        _run(growth, band, n_threads, board, task, end - first)


@inline
def _work_a_row(growth: Growth, band: Band) -> int:
    entries_a_row = len(growth.bins.entry_bins) // max(1, growth.nodes.n_rows)
    return 8 + band.end_lane - band.first_lane + 2 * entries_a_row


@inline
def _work_of(growth: Growth, band: Band, split: int) -> int:
    """Estimate the work of searching a split's children."""
    first = count_rows(growth.nodes, growth.frontier, 2 * split + 1)
    second = count_rows(growth.nodes, growth.frontier, 2 * split + 2)
    return min(first, second) * _work_a_row(growth, band) + band.n_candidates * _WORK_A_CANDIDATE


@subroutine
def _search_together(
    growth: Growth,
    band: Band,
    n_threads: int,
    board: np.ndarray,
    buckets: tuple[Bucket, Bucket],
    searched: tuple[int, int],
) -> None:
    """Have all threads build some buckets, and then search a range of one or two nodes."""
    for node, half, slot, parent_slot in buckets:
        if node < 0:
            continue
        # A further piece costs a further histogram to add up.
        work = count_rows(growth.nodes, growth.frontier, node) * _work_a_row(growth, band)
        n_pieces = max(1, min(n_threads, work // (4 * band.n_candidates)))
        _run(growth, band, n_threads, board, (_Task.ADD.value, node, half, n_pieces, 0), n_pieces)
        task = _Task.SCAN.value, node, slot, parent_slot, n_pieces
        _run(growth, band, n_threads, board, task, n_threads)
    first, end = searched
    _run(growth, band, n_threads, board, (_Task.SCORE.value, first, end, 0, 0), n_threads)
    for node in range(first, end):
        propose_split(growth.search, growth.frontier, node, node - first)


@inline
def _run(
    growth: Growth, band: Band, n_threads: int, board: np.ndarray, task: tuple, n_items: int
) -> None:
    """Post a task, as its kind and four numbers, and return when all its items are done."""
    for field in range(len(task)):
        board[TASK + field] = task[field]
    crew.post(board, n_items)
    _do_items(growth, band, n_threads, board, 0)
    crew.wait_for_helpers(board)


@subroutine
def _do_items(growth: Growth, band: Band, n_threads: int, board: np.ndarray, thread: int) -> None:
    bins, nodes, frontier = growth.bins, growth.nodes, growth.frontier
    while True:
        item = crew.claim(board)
        if item < 0:
            return
        kind = board[TASK]
        a, b, c, d = board[TASK + 1], board[TASK + 2], board[TASK + 3], board[TASK + 4]
        if kind == _Task.SPLIT_ROWS:
            begin = item * _ROWS_AN_ITEM
            end = min(begin + _ROWS_AN_ITEM, wave_entries(nodes, frontier, a))
            split_entries(bins, nodes, frontier, a, begin, end)
        elif kind == _Task.SEARCH:
            if _work_of(growth, band, a + item) <= b:
                _search_alone(growth, band, a + item, thread)
        elif kind == _Task.ADD:
            _add_piece(growth, band, (a, b), (item, c), item)
        elif kind == _Task.SCAN:
            own = _own_features(growth, band, item, n_threads)
            _scan_pieces(growth, band, Bucket(a, 0, b, c), own, (0, d))
        else:
            for node in range(a, b):
                _score(growth, band, node, node - a, _own_features(growth, band, item, n_threads))
        crew.finish(board)


@inline
def _own_features(growth: Growth, band: Band, item: int, n_items: int) -> tuple[int, int]:
    """Return one of `n_items` ranges of the features, which have about as many candidates each."""
    starts, n_features = growth.search.features[:, 0], band.end
    begin = first_from(starts, 0, n_features, band.n_candidates * item // n_items)
    return begin, first_from(starts, 0, n_features, band.n_candidates * (item + 1) // n_items)


@inline
def _search_alone(growth: Growth, band: Band, split: int, thread: int) -> None:
    features = 0, band.end
    spare_slot = growth.frontier.n_kept + 2 * thread
    for bucket in open_children(growth.nodes, growth.frontier, split, spare_slot):
        if bucket.node >= 0:
            _add_piece(growth, band, (bucket.node, bucket.half), (0, 1), thread)
            _scan_pieces(growth, band, bucket, features, (thread, thread + 1))
    for node in range(2 * split + 1, 2 * split + 3):
        _score(growth, band, node, 2 * thread, features)
        propose_split(growth.search, growth.frontier, node, 2 * thread)


@subroutine
def _add_piece(
    growth: Growth, band: Band, source: tuple[int, int], piece: tuple[int, int], histogram: int
) -> None:
    """Add one of several pieces of a node's rows, in each part, to one of the threads' histograms.

    `source` is the node with its half of `Frontier.order`.
    """
    bins, nodes, frontier, packed = growth.bins, growth.nodes, growth.frontier, growth.packed
    (node, half), (number, n_pieces) = source, piece
    features, lanes = growth.search.features, (band.first_lane, band.end_lane)
    for part in range(nodes.n_parts):
        start = part_at(nodes.parts, part).start
        first, count = row_range(nodes, frontier, node, part)
        begin, end = first + count * number // n_pieces, first + count * (number + 1) // n_pieces
        out = growth.histograms.by_bin[histogram * nodes.n_parts + part]
        order = frontier.order[half * frontier.n_slots :]
        for at in range(begin, end if band.end_lane else begin, FLUSH_ROWS):
            n = min(FLUSH_ROWS, end - at)
            if node:
                add_rows(growth.tiles, packed, lanes, start, order[at : at + n], order[:0], out)
            else:
                rows, values = root_rows(at - start, n), packed.values[0][at:]
                add_rows(growth.tiles, packed, lanes, start, rows, values, out)
        if band.n_codes:
            decode_histogram(growth.tiles, features, band, out)
        if band.end > bins.n_features:
            rows = order[begin:end] if node else root_rows(begin - start, end - begin)
            sparse = bins.n_features, band.end
            add_sparse_rows(bins, packed, features, band, sparse, start, rows, out)


@subroutine
def _scan_pieces(
    growth: Growth, band: Band, bucket: Bucket, own: tuple[int, int], pieces: tuple[int, int]
) -> None:
    """Add up a range of the threads' histograms in a range of features, and scan the sum."""
    histograms, n_parts = growth.histograms, growth.nodes.n_parts
    step = 2 * histograms.n_searched
    low = step * feature_at(histograms.features, own[0]).first_candidate
    high = step * feature_at(histograms.features, own[1]).first_candidate
    for part in range(n_parts):
        total = histograms.by_bin[pieces[0] * n_parts + part]
        for piece in range(pieces[0] + 1, pieces[1]):
            sums, others = total.reshape(-1), histograms.by_bin[piece * n_parts + part].reshape(-1)
            for i in range(u(low), u(high)):
                sums[i] += others[i]
                others[i] = 0
        scan_bucket(histograms, band, own, total, part, bucket)


@inline
def _score(growth: Growth, band: Band, node: int, site: int, own: tuple[int, int]) -> None:
    nodes, sums = growth.nodes, growth.histograms.sums
    searched = searched_node(nodes, growth.frontier, node, site)
    score_site(growth.search, sums, nodes, growth.packed, growth.draws, band, searched, own)
