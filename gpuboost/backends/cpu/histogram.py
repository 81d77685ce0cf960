"""Sums of quantised gradients and hessians by (bucket, feature, bin)."""

from typing import NamedTuple

import numpy as np

from gpuboost.backends.cpu.buckets import bucket_rows, buckets_a_part, start_root
from gpuboost.backends.cpu.scales import is_wide
from gpuboost.backends.cpu.shares import lane_shares
from gpuboost.backends.cpu.tables import lane_at, part_at, tile_at, u
from gpuboost.backends.cpu.totals import move_sums
from gpuboost.backends.layout import tiles_of
from gpuboost.backends.structs import (
    FLUSH_ROWS,
    PACKED_BITS,
    TILE_WIDTH,
    Band,
    Buckets,
    Histograms,
    Nodes,
    Packed,
    Tiles,
)
from gpuboost.runtime.jit import inline, jit, subroutine
from gpuboost.runtime.machine.intrinsics import add_vector, prefetch
from gpuboost.runtime.tape import spare_zeros
from gpuboost.runtime.threads import Threads

_PACKED_FROM = 1024  # rows from which a smaller, packed histogram repays unpacking it
_AHEAD = 48  # rows
_PADDED_CODES = 264  # of a lane, against conflicts in the cache
_TILES_A_THREAD = 4  # with so many, threads share out the tiles and not the rows
_LEAST_ENTRIES_A_THREAD = 32_768  # with fewer, they share out the lanes of a tile too
_LANES_TOGETHER = 4  # that `_add_packed` takes at a time


class _Lanes(NamedTuple):
    """The columns of a tile that are in the band."""

    begin: int
    end: int
    offsets: np.ndarray  # of each one's first bin, in a bucket's histogram
    n_codes: np.ndarray


def build_histograms(
    cpu: Threads,
    tiles: Tiles,
    packed: Packed,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    level: int,
    band: Band,
) -> None:
    if level == 0:
        cpu.call(start_root, nodes, buckets, level)
    # After the root, the smaller children hold about a third of the rows.
    n_entries = nodes.n_rows // (3 if level and nodes.subtracts else 1)
    n_lanes, by_bin = band.end_lane - band.first_lane, histograms.by_bin
    n_shares = len(cpu.ranges(n_entries, 0.5 * n_lanes))
    arguments = tiles, packed, nodes, buckets, histograms, level, band
    # A thread with lanes of its own needs no further histogram, but reads every row.
    has_tiles = n_lanes >= _TILES_A_THREAD * TILE_WIDTH * n_shares
    if n_shares == 1 or has_tiles or n_entries < _LEAST_ENTRIES_A_THREAD * n_shares:
        by_thread = lane_shares(band, n_shares, TILE_WIDTH if has_tiles else _LANES_TOGETHER)
        cpu.each(_histograms, [(*arguments, by_bin[0], (0, 1, *own)) for own in by_thread])
        return
    # A thread that begins inside a bucket sums that bucket apart, for adding afterwards.
    spares, lanes = spare_zeros((n_shares, *by_bin.shape[1:])), (band.first_lane, band.end_lane)
    cpu.each(_histograms, [(*arguments, spares[n], (n, n_shares, *lanes)) for n in range(n_shares)])
    cpu.call(_add_spares, nodes, buckets, level, spares, by_bin)


@inline
def _first_entry(nodes: Nodes, buckets: Buckets, level: int, share: int, n_shares: int) -> int:
    n_entries = buckets.starts[nodes.n_parts * buckets_a_part(nodes, buckets, level)]
    return int(n_entries * share // n_shares)


@jit
def _add_spares(
    nodes: Nodes, buckets: Buckets, level: int, spares: np.ndarray, by_bin: np.ndarray
) -> None:
    for share in range(1, len(spares)):
        begin = _first_entry(nodes, buckets, level, share, len(spares))
        for bucket in range(nodes.n_parts * buckets_a_part(nodes, buckets, level)):
            if buckets.starts[bucket] < begin < buckets.starts[bucket + 1]:
                move_sums(spares[share].reshape(-1), by_bin[bucket].reshape(-1))


@inline
def _fetch_first(tile: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """Start loading the rows that come too early to be fetched ahead, with their values if any."""
    for row in rows[:_AHEAD]:
        prefetch(tile, row * tile.shape[1])
        if len(values):
            prefetch(values, row)


@inline
def _add_packed(
    tile: np.ndarray,
    lanes: _Lanes,
    rows: np.ndarray,
    values: np.ndarray,
    by_row: bool,
    out: np.ndarray,
) -> None:
    """One output, with gradient and hessian in one word, so a tile's sums fit the first cache."""
    first, last, offsets, n_codes = lanes
    sums = np.zeros(((last + 3) // 4 * 4, _PADDED_CODES), np.int64).reshape(-1)
    _fetch_first(tile, rows, values if by_row else values[:0])
    for i in range(len(rows)):
        ahead = rows[min(i + _AHEAD, len(rows) - 1)]
        prefetch(tile, ahead * tile.shape[1])
        if by_row:
            prefetch(values, ahead)
        row = u(rows[i])
        word = values[row if by_row else u(i)]
        value = (np.int64(word) >> 16 << 32) + (word & 0xFFFF)
        for four in range(0, TILE_WIDTH, 4):  # with constant bounds, this is unrolled
            if four >= last:
                break
            if four + 4 > first:
                for lane in range(four, four + 4):
                    sums[u(lane * _PADDED_CODES) + tile[row, u(lane)]] += value
    for lane in range(first, last):
        for code in range(n_codes[lane]):
            both = sums[u(lane * _PADDED_CODES + code)]
            add_vector(out, offsets[lane] + 2 * code, (both >> 32, both & 0xFFFFFFFF))


@inline
def _add_row(
    tile: np.ndarray, lanes: _Lanes, row: int, out: np.ndarray, at: int, values: tuple
) -> None:
    step = 2 * out.shape[1]
    offsets = lanes.offsets
    for lane in range(lanes.begin, lanes.end):
        add_vector(out, at + offsets[u(lane)] + step * tile[u(row), u(lane)], values)


@inline
def pair(packed: np.ndarray, plane: int, upper: int, slot: int) -> tuple[int, int]:
    """A slot's gradient and hessian. `upper` is 0 unless the tree is wide."""
    word = np.int64(packed[u(plane), u(slot)])
    g, h = word >> 16, word & 0xFFFF
    if upper:
        word = np.int64(packed[u(plane + upper), u(slot)])
        g, h = g + (word >> 16 << PACKED_BITS), h + ((word & 0xFFFF) << PACKED_BITS)
    return int(g), int(h)


@inline
def _add_few(
    tile: np.ndarray, lanes: _Lanes, rows: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """One output, for too few rows to repay `_add_packed`. `values` are by row."""
    first, last, offsets, _ = lanes
    _fetch_first(tile, rows, values)
    for i in range(len(rows)):
        ahead = rows[min(i + _AHEAD, len(rows) - 1)]
        prefetch(tile, ahead * tile.shape[1])
        prefetch(values, ahead)
        row = u(rows[i])
        both = np.int64(values[row]) >> 16, np.int64(values[row]) & 0xFFFF
        for lane in range(TILE_WIDTH):  # with constant bounds, this is unrolled
            if lane >= last:
                break
            if lane >= first:
                add_vector(out, offsets[lane] + 2 * tile[row, lane], both)


@inline
def _add_direct(
    tile: np.ndarray,
    lanes: _Lanes,
    rows: np.ndarray,
    packed: np.ndarray,
    start: int,
    upper: int,
    out: np.ndarray,
) -> None:
    n_searched = out.shape[1]
    _fetch_first(tile, rows, packed[0][start:])
    for i in range(len(rows)):
        ahead = rows[min(i + _AHEAD, len(rows) - 1)]
        prefetch(tile, ahead * tile.shape[1])
        for plane in range(n_searched):
            prefetch(packed, plane * packed.shape[1] + start + ahead)
        slot = start + rows[i]
        plane = 0
        while plane + 4 <= n_searched:
            first = pair(packed, plane, upper, slot) + pair(packed, plane + 1, upper, slot)
            second = pair(packed, plane + 2, upper, slot) + pair(packed, plane + 3, upper, slot)
            _add_row(tile, lanes, rows[i], out, 2 * plane, first + second)
            plane += 4
        while plane < n_searched:
            _add_row(tile, lanes, rows[i], out, 2 * plane, pair(packed, plane, upper, slot))
            plane += 1


@subroutine
def add_rows(
    tiles: Tiles,
    packed: Packed,
    lane_range: tuple[int, int],
    start: int,
    rows: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add up to FLUSH_ROWS rows to the histogram `out`, in a range of one band's lanes.

    `start` is the first slot of their supporting model. `values` holds plane 0 for each of `rows`,
    or is empty if they have not been gathered.
    """
    upper = packed.n_searched if is_wide(packed) else 0
    table = np.empty((2, TILE_WIDTH), np.int64)
    first_lane, end_lane = lane_range
    for t in tiles_of(first_lane, end_lane):
        tile, first = tile_at(tiles, t), t * TILE_WIDTH
        begin, end = max(0, first_lane - first), min(TILE_WIDTH, end_lane - first)
        for i in range(begin, end):
            lane = lane_at(tiles.lanes, first + i)
            table[0, i], table[1, i] = lane.place * 2 * packed.n_searched, lane.n_codes
        lanes = _Lanes(begin, end, table[0], table[1])
        if packed.n_searched > 1 or upper:
            _add_direct(tile, lanes, rows, packed.values, start, upper, out)
        elif len(rows) < _PACKED_FROM:
            _add_few(tile, lanes, rows, packed.values[0][start:], out)
        elif len(values):
            _add_packed(tile, lanes, rows, values, False, out)
        else:
            _add_packed(tile, lanes, rows, packed.values[0][start:], True, out)


@jit
def _histograms(
    tiles: Tiles,
    packed: Packed,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    level: int,
    band: Band,
    spare: np.ndarray,
    share: tuple[int, int, int, int],
) -> None:
    """`share` gives one of so many equal ranges of the entries, and a range of lanes."""
    number, n_shares, first_lane, end_lane = share
    begin = _first_entry(nodes, buckets, level, number, n_shares)
    end = _first_entry(nodes, buckets, level, number + 1, n_shares)
    starts = buckets.starts
    per_part = buckets_a_part(nodes, buckets, level)
    for bucket in range(nodes.n_parts * per_part):
        part = part_at(nodes.parts, bucket // per_part)
        stop = min(end, starts[bucket + 1])
        for at in range(max(begin, starts[bucket]), stop, FLUSH_ROWS):
            n = min(FLUSH_ROWS, stop - at)
            out = histograms.by_bin[bucket]
            if starts[bucket] < begin:
                out = spare
            rows = bucket_rows(nodes, buckets, level, bucket, at - starts[bucket], n)
            values = buckets.values[at : at + n]
            if level == 0:
                values = packed.values[0][part.start + rows[0] :]
            add_rows(tiles, packed, (first_lane, end_lane), part.start, rows, values, out)
