"""Sums of quantised gradients and hessians by (bucket, feature, bin)."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuboost.backends.cpu.scales import is_wide
from gpuboost.backends.cpu.tables import feature_at, part_at, tile_at, u
from gpuboost.backends.layout import buckets_a_part, tiles_of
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
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.intrinsics import add_vector, prefetch
from gpuboost.runtime.threads import Threads

_PACKED_FROM = 2048  # rows from which a smaller, packed histogram repays unpacking it
_AHEAD = 24
_TILES_A_THREAD = 4  # with so many, threads share out the tiles and not the rows


class _Lanes(NamedTuple):
    """The columns of a tile that are in the band."""

    begin: int
    end: int
    offsets: np.ndarray  # of each one's first bin, in a bucket's histogram
    n_bins: np.ndarray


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
        _root_starts(nodes.parts, buckets.starts)
    n_entries = int(buckets.starts[nodes.n_parts * buckets_a_part(nodes, level)])
    shares = cpu.shares(n_entries, 0.5 * (band.end - band.begin))
    arguments = tiles, packed, nodes, buckets, histograms, level, band
    its_tiles = tiles_of(band.begin, band.end)
    first, end = its_tiles.start, its_tiles.stop
    if end - first >= _TILES_A_THREAD * len(shares):
        cuts = [first + (end - first) * thread // len(shares) for thread in range(len(shares) + 1)]
        spare = histograms.by_bin[0]
        cpu.each(_histograms, [(*arguments, spare, (0, n_entries, *own)) for own in pairwise(cuts)])
        return
    # A thread that begins inside a bucket sums that bucket apart, for adding afterwards.
    by_bin = histograms.by_bin
    spares = [by_bin[0], *(np.zeros(by_bin.shape[1:], np.int64) for _ in shares[1:])]
    calls = [
        (*arguments, spare, (*share, first, end))
        for spare, share in zip(spares, shares, strict=True)
    ]
    for spare, bucket in zip(spares, cpu.each(_histograms, calls), strict=True):
        if bucket >= 0:
            by_bin[bucket] += spare


@jit
def _root_starts(parts: np.ndarray, starts: np.ndarray) -> None:
    """At the root a bucket is a whole part, and its entries are not stored."""
    for p in range(len(parts)):
        part = part_at(parts, p)
        starts[p + 1] = starts[p] + part.end - part.begin


@inline
def _add_packed(
    tile: np.ndarray, lanes: _Lanes, rows: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """One output, with gradient and hessian in one word, so a tile's sums fit the first cache."""
    sums = np.zeros((TILE_WIDTH, 264), np.int64)  # padded against cache conflicts
    first, last, offsets, n_bins = lanes
    for i in range(len(rows)):
        prefetch(tile, rows[min(i + _AHEAD, len(rows) - 1)] * tile.shape[1])
        row = u(rows[i])
        value = (np.int64(values[i]) >> 16 << 32) + (values[i] & 0xFFFF)
        for word in range(first // 4, (last + 3) // 4):
            for lane in range(4):
                sums[u(4 * word + lane), tile[row, u(4 * word + lane)]] += value
    for lane in range(first, last):
        for b in range(n_bins[lane]):
            g, h = sums[lane, b] >> 32, sums[lane, b] & 0xFFFFFFFF
            add_vector(out, offsets[lane] + 2 * b, (g, h))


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
    for i in range(len(rows)):
        prefetch(tile, rows[min(i + _AHEAD, len(rows) - 1)] * tile.shape[1])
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


@inline
def _lanes(histograms: Histograms, band: Band, tile: int, table: np.ndarray) -> _Lanes:
    features = histograms.features
    first = tile * TILE_WIDTH
    begin, end = max(0, band.begin - first), min(TILE_WIDTH, band.end - first)
    origin = feature_at(features, band.begin).first_candidate
    for lane in range(begin, end):
        feature = feature_at(features, first + lane)
        table[0, lane] = (feature.first_candidate - origin) * 2 * histograms.n_searched
        table[1, lane] = feature.n_bins
    return _Lanes(begin, end, table[0], table[1])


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
) -> int:
    """Sum a range of entries in a range of tiles. Return the bucket that went to `spare`, or -1."""
    begin, end, first_tile, end_tile = share
    starts = buckets.starts
    per_part = buckets_a_part(nodes, level)
    upper = packed.n_searched if is_wide(packed) else 0
    shared = -1
    table = np.empty((2, TILE_WIDTH), np.int64)
    for bucket in range(nodes.n_parts * per_part):
        part = part_at(nodes.parts, bucket // per_part)
        stop = min(end, starts[bucket + 1])
        for at in range(max(begin, starts[bucket]), stop, FLUSH_ROWS):
            n = min(FLUSH_ROWS, stop - at)
            out = histograms.by_bin[bucket]
            if starts[bucket] < begin:
                shared = bucket
                out = spare
            if level:
                rows, values = buckets.rows[at : at + n], buckets.values[at : at + n]
            else:
                row = part.begin + at - starts[bucket]
                values = packed.values[0][part.start + row :]
                rows = np.empty(n, np.int32)
                for i in range(n):
                    rows[i] = row + i
            for t in range(first_tile, end_tile):
                tile = tile_at(tiles, t)
                lanes = _lanes(histograms, band, t, table)
                if n >= _PACKED_FROM and packed.n_searched == 1 and not upper:
                    _add_packed(tile, lanes, rows, values, out)
                else:
                    _add_direct(tile, lanes, rows, packed.values, part.start, upper, out)
    return shared
