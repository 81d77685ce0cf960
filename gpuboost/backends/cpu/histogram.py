"""Sums of quantised gradients and hessians by (bucket, feature, bin)."""

from typing import NamedTuple

import numpy as np

from gpuboost.backends.cpu.buckets import bucket_rows, buckets_a_segment, start_root
from gpuboost.backends.cpu.ranges import bundle_ranges
from gpuboost.backends.cpu.scales import needs_30_bits
from gpuboost.backends.cpu.tables import bundle_at, segment_at, tile_at, u
from gpuboost.backends.cpu.totals import move_sums
from gpuboost.backends.layout import tiles_of
from gpuboost.backends.structs import (
    FLUSH_ROWS,
    GRADIENT_BITS,
    TILE_WIDTH,
    Buckets,
    FeatureBatch,
    FixedPointGradients,
    Histograms,
    Nodes,
    Tiles,
)
from gpuboost.runtime.jit import inline, jit, subroutine
from gpuboost.runtime.machine.intrinsics import add_vector, prefetch
from gpuboost.runtime.tape import spare_zeros
from gpuboost.runtime.threads import Threads

_PACKED_FROM = 1024  # rows from which a smaller, packed histogram repays unpacking it
_AHEAD = 48  # rows
_PADDED_CODES = 264  # of a bundle, against conflicts in the cache
_TILES_A_THREAD = 4  # with so many, threads divide the tiles and not the rows
_LEAST_ENTRIES_A_THREAD = 32_768  # with fewer, they divide the bundles of a tile too
_BUNDLES_TOGETHER = 4  # that `_add_packed` takes at a time


class _Bundles(NamedTuple):
    """The columns of a tile that are in the feature batch."""

    begin: int
    end: int
    offsets: np.ndarray  # of each one's first bin, in a bucket's histogram
    n_codes: np.ndarray


def build_histograms(
    cpu: Threads,
    tiles: Tiles,
    quantized: FixedPointGradients,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    depth: int,
    batch: FeatureBatch,
) -> None:
    if depth == 0:
        cpu.call(start_root, nodes, buckets, depth)
    # After the root, the smaller children hold about a third of the rows.
    n_entries = nodes.n_rows // (3 if depth and nodes.subtracts else 1)
    n_bundles, by_bin = batch.end_bundle - batch.first_bundle, histograms.by_bin
    n_pieces = len(cpu.ranges(n_entries, 0.5 * n_bundles))
    arguments = tiles, quantized, nodes, buckets, histograms, depth, batch
    # A thread with bundles of its own needs no further histogram, but reads every row.
    has_tiles = n_bundles >= _TILES_A_THREAD * TILE_WIDTH * n_pieces
    if n_pieces == 1 or has_tiles or n_entries < _LEAST_ENTRIES_A_THREAD * n_pieces:
        by_thread = bundle_ranges(batch, n_pieces, TILE_WIDTH if has_tiles else _BUNDLES_TOGETHER)
        cpu.each(_histograms, [(*arguments, by_bin[0], (0, 1, *own)) for own in by_thread])
        return
    # A thread that begins inside a bucket sums that bucket apart, for adding afterwards.
    spares = spare_zeros((n_pieces, *by_bin.shape[1:]))
    pieces = [(n, n_pieces, batch.first_bundle, batch.end_bundle) for n in range(n_pieces)]
    cpu.each(_histograms, [(*arguments, spares[n], piece) for n, piece in enumerate(pieces)])
    cpu.call(_add_spares, nodes, buckets, depth, spares, by_bin)


@inline
def _first_entry(nodes: Nodes, buckets: Buckets, depth: int, piece: int, n_pieces: int) -> int:
    n_entries = buckets.starts[nodes.n_segments * buckets_a_segment(nodes, buckets, depth)]
    return int(n_entries * piece // n_pieces)


@jit
def _add_spares(
    nodes: Nodes, buckets: Buckets, depth: int, spares: np.ndarray, by_bin: np.ndarray
) -> None:
    for piece in range(1, len(spares)):
        begin = _first_entry(nodes, buckets, depth, piece, len(spares))
        for bucket in range(nodes.n_segments * buckets_a_segment(nodes, buckets, depth)):
            if buckets.starts[bucket] < begin < buckets.starts[bucket + 1]:
                move_sums(spares[piece].reshape(-1), by_bin[bucket].reshape(-1))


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
    bundles: _Bundles,
    rows: np.ndarray,
    values: np.ndarray,
    by_row: bool,
    out: np.ndarray,
) -> None:
    """One output, with gradient and hessian in one word, so a tile's sums fit the first cache."""
    first, last, offsets, n_codes = bundles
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
                for bundle in range(four, four + 4):
                    sums[u(bundle * _PADDED_CODES) + tile[row, u(bundle)]] += value
    for bundle in range(first, last):
        for code in range(n_codes[bundle]):
            both = sums[u(bundle * _PADDED_CODES + code)]
            add_vector(out, offsets[bundle] + 2 * code, (both >> 32, both & 0xFFFFFFFF))


@inline
def _add_row(
    tile: np.ndarray, bundles: _Bundles, row: int, out: np.ndarray, at: int, values: tuple
) -> None:
    step = 2 * out.shape[1]
    offsets = bundles.offsets
    for bundle in range(bundles.begin, bundles.end):
        add_vector(out, at + offsets[u(bundle)] + step * tile[u(row), u(bundle)], values)


@inline
def pair(quantized: np.ndarray, channel: int, upper: int, position: int) -> tuple[int, int]:
    """Return the fixed-point gradient and hessian at a position.

    `upper` is the offset of the channels that hold the upper bits, or 0 with 15-bit gradients.
    """
    word = np.int64(quantized[u(channel), u(position)])
    g, h = word >> 16, word & 0xFFFF
    if upper:
        word = np.int64(quantized[u(channel + upper), u(position)])
        g, h = g + (word >> 16 << GRADIENT_BITS), h + ((word & 0xFFFF) << GRADIENT_BITS)
    return int(g), int(h)


@inline
def _add_few(
    tile: np.ndarray, bundles: _Bundles, rows: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """One output, for too few rows to repay `_add_packed`. `values` are by row."""
    first, last, offsets, _ = bundles
    _fetch_first(tile, rows, values)
    for i in range(len(rows)):
        ahead = rows[min(i + _AHEAD, len(rows) - 1)]
        prefetch(tile, ahead * tile.shape[1])
        prefetch(values, ahead)
        row = u(rows[i])
        both = np.int64(values[row]) >> 16, np.int64(values[row]) & 0xFFFF
        for bundle in range(TILE_WIDTH):  # with constant bounds, this is unrolled
            if bundle >= last:
                break
            if bundle >= first:
                add_vector(out, offsets[bundle] + 2 * tile[row, bundle], both)


@inline
def _add_direct(
    tile: np.ndarray,
    bundles: _Bundles,
    rows: np.ndarray,
    values: np.ndarray,
    start: int,
    upper: int,
    out: np.ndarray,
) -> None:
    n_searched = out.shape[1]
    _fetch_first(tile, rows, values[0][start:])
    for i in range(len(rows)):
        ahead = rows[min(i + _AHEAD, len(rows) - 1)]
        prefetch(tile, ahead * tile.shape[1])
        for channel in range(n_searched):
            prefetch(values, channel * values.shape[1] + start + ahead)
        at = start + rows[i]
        channel = 0
        while channel + 4 <= n_searched:
            first = pair(values, channel, upper, at) + pair(values, channel + 1, upper, at)
            second = pair(values, channel + 2, upper, at) + pair(values, channel + 3, upper, at)
            _add_row(tile, bundles, rows[i], out, 2 * channel, first + second)
            channel += 4
        while channel < n_searched:
            _add_row(tile, bundles, rows[i], out, 2 * channel, pair(values, channel, upper, at))
            channel += 1


@subroutine
def add_rows(
    tiles: Tiles,
    quantized: FixedPointGradients,
    bundle_range: tuple[int, int],
    start: int,
    rows: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add up to FLUSH_ROWS rows to the histogram `out`, in a range of one feature batch's bundles.

    `start` is the first position of their supporting model. `values` holds channel 0 for each of
    `rows`, or is empty if they have not been gathered.
    """
    upper = quantized.n_searched if needs_30_bits(quantized) else 0
    table = np.empty((2, TILE_WIDTH), np.int64)
    first_bundle, end_bundle = bundle_range
    for t in tiles_of(first_bundle, end_bundle):
        tile, first = tile_at(tiles, t), t * TILE_WIDTH
        begin, end = max(0, first_bundle - first), min(TILE_WIDTH, end_bundle - first)
        for i in range(begin, end):
            bundle = bundle_at(tiles.bundles, first + i)
            table[0, i], table[1, i] = bundle.place * 2 * quantized.n_searched, bundle.n_codes
        bundles = _Bundles(begin, end, table[0], table[1])
        if quantized.n_searched > 1 or upper:
            _add_direct(tile, bundles, rows, quantized.values, start, upper, out)
        elif len(rows) < _PACKED_FROM:
            _add_few(tile, bundles, rows, quantized.values[0][start:], out)
        elif len(values):
            _add_packed(tile, bundles, rows, values, False, out)
        else:
            _add_packed(tile, bundles, rows, quantized.values[0][start:], True, out)


@jit
def _histograms(
    tiles: Tiles,
    quantized: FixedPointGradients,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    depth: int,
    batch: FeatureBatch,
    spare: np.ndarray,
    piece: tuple[int, int, int, int],
) -> None:
    """`piece` gives one of so many equal ranges of the entries, and a range of bundles."""
    number, n_pieces, first_bundle, end_bundle = piece
    begin = _first_entry(nodes, buckets, depth, number, n_pieces)
    end = _first_entry(nodes, buckets, depth, number + 1, n_pieces)
    starts = buckets.starts
    per_segment = buckets_a_segment(nodes, buckets, depth)
    for bucket in range(nodes.n_segments * per_segment):
        segment = segment_at(nodes.segments, bucket // per_segment)
        stop = min(end, starts[bucket + 1])
        for at in range(max(begin, starts[bucket]), stop, FLUSH_ROWS):
            n = min(FLUSH_ROWS, stop - at)
            out = histograms.by_bin[bucket]
            if starts[bucket] < begin:
                out = spare
            rows = bucket_rows(nodes, buckets, depth, bucket, at - starts[bucket], n)
            values = buckets.values[at : at + n]
            if depth == 0:
                values = quantized.values[0][segment.start + rows[0] :]
            add_rows(tiles, quantized, (first_bundle, end_bundle), segment.start, rows, values, out)
