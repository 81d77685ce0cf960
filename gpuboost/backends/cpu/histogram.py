"""Sums of quantised gradients and hessians by (bucket, feature, bin)."""

from typing import Any

import numpy as np

from gpuboost.backends.cpu.scales import is_wide, u
from gpuboost.backends.plan import Group
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.intrinsics import add_vector, prefetch
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads

_CHUNK = 1 << 16  # rows whose 16-bit values can be summed in 32 bits
_PACKED_FROM = 2048  # rows from which a smaller, packed histogram repays unpacking it
_AHEAD = 24


def build_histograms(cpu: Threads, ws: Workspace, level: int, group: Group) -> None:
    plan, per_part = ws.plan, ws.plan.buckets_a_part(level)
    n_buckets = len(plan.parts) * per_part
    if level:
        starts = ws.bucket_starts[: n_buckets + 1]
    else:
        starts = np.cumsum([0, *(part.end - part.begin for part in plan.parts)], dtype=np.int32)
    shares = cpu.shares(int(starts[-1]), 0.5 * (group.end - group.begin))
    # A thread that begins inside a bucket sums that bucket apart, for adding afterwards.
    spare = np.zeros((len(shares) - 1, *ws.histograms.shape[1:]), np.int64)
    settings = level, per_part, *group, plan.may_widen
    inputs = ws.state, ws.parts, ws.features, ws.tiles, ws.packed, ws.bucket_rows, ws.bucket_packed
    calls = [
        (*settings, *inputs, starts, ws.histograms, spare, t - 1, *entries)
        for t, entries in enumerate(shares)
    ]
    for t, bucket in enumerate(cpu.each(_histograms, calls)):
        if bucket >= 0:
            ws.histograms[bucket] += spare[t - 1]


@inline
def _add_packed(
    tile: np.ndarray, lanes: Any, rows: np.ndarray, values: np.ndarray, cells: np.ndarray, out: Any
) -> None:
    """One output, with gradient and hessian in one word, so a tile's sums fit the first cache."""
    sums, (first, last) = np.zeros((32, 264), np.int64), lanes  # padded against cache conflicts
    for i in range(len(rows)):
        prefetch(tile, rows[min(i + _AHEAD, len(rows) - 1)] * tile.shape[1])
        row, value = u(rows[i]), (np.int64(values[i]) >> 16 << 32) + (values[i] & 0xFFFF)
        for word in range(first // 4, (last + 3) // 4):
            for lane in range(4):
                sums[u(4 * word + lane), tile[row, u(4 * word + lane)]] += value
    for lane in range(first, last):
        for b in range(cells[lane, 1]):
            add_vector(
                out, cells[lane, 0] + 2 * b, (sums[lane, b] >> 32, sums[lane, b] & 0xFFFFFFFF)
            )


@inline
def _add_row(
    tile: np.ndarray, lanes: Any, row: int, cells: np.ndarray, out: Any, at: int, values: Any
) -> None:
    step = 2 * out.shape[1]
    for lane in range(lanes[0], lanes[1]):
        add_vector(out, at + cells[u(lane), 0] + step * tile[u(row), u(lane)], values)


@inline
def _pair(packed: np.ndarray, plane: int, upper: int, slot: int) -> tuple[int, int]:
    """A slot's gradient and hessian. `upper` is 0 unless the tree is wide."""
    word = np.int64(packed[u(plane), u(slot)])
    g, h = word >> 16, word & 0xFFFF
    if upper:
        word = np.int64(packed[u(plane + upper), u(slot)])
        g, h = g + (word >> 16 << 15), h + ((word & 0xFFFF) << 15)
    return int(g), int(h)


@inline
def _add_direct(
    tile: np.ndarray,
    lanes: Any,
    rows: np.ndarray,
    packed: np.ndarray,
    start: int,
    upper: int,
    cells: np.ndarray,
    out: np.ndarray,
) -> None:
    n_searched = out.shape[1]
    for i in range(len(rows)):
        prefetch(tile, rows[min(i + _AHEAD, len(rows) - 1)] * tile.shape[1])
        slot, plane = start + rows[i], 0
        while plane + 4 <= n_searched:
            first = _pair(packed, plane, upper, slot) + _pair(packed, plane + 1, upper, slot)
            second = _pair(packed, plane + 2, upper, slot) + _pair(packed, plane + 3, upper, slot)
            _add_row(tile, lanes, rows[i], cells, out, 2 * plane, first + second)
            plane += 4
        while plane < n_searched:
            _add_row(tile, lanes, rows[i], cells, out, 2 * plane, _pair(packed, plane, upper, slot))
            plane += 1


@jit
def _histograms(
    level: int,
    per_part: int,
    first: int,
    last: int,
    may_widen: bool,
    state: np.ndarray,
    parts: np.ndarray,
    features: np.ndarray,
    tiles: np.ndarray,
    packed: np.ndarray,
    bucket_rows: np.ndarray,
    bucket_packed: np.ndarray,
    starts: np.ndarray,
    histograms: np.ndarray,
    spare: np.ndarray,
    thread: int,
    begin: int,
    end: int,
) -> int:
    """Sum entries `begin..end`. Return the bucket that went to `spare[thread]`, or -1."""
    width, n_searched, shared = tiles.shape[2], histograms.shape[2], -1
    upper = n_searched if is_wide(state, may_widen) else 0
    cells = np.empty((width, 2), np.int64)  # by lane: (offset in a histogram, bins)
    for bucket in range(len(starts) - 1):
        part, stop = bucket // per_part, min(end, starts[bucket + 1])
        for at in range(max(begin, starts[bucket]), stop, _CHUNK):
            n, out = min(_CHUNK, stop - at), histograms[bucket]
            if starts[bucket] < begin:
                shared, out = bucket, spare[thread]
            if level:
                rows, values = bucket_rows[at : at + n], bucket_packed[at : at + n]
            else:
                row = parts[part, 1] + at - starts[bucket]
                rows, values = np.empty(n, np.int32), packed[0][parts[part, 0] + row :]
                for i in range(n):
                    rows[i] = row + i
            for t in range(first // width, (last + width - 1) // width):
                lanes = max(0, first - t * width), min(width, last - t * width)
                for lane in range(lanes[0], lanes[1]):
                    f = t * width + lane
                    cells[lane, 0] = (features[f, 0] - features[first, 0]) * 2 * n_searched
                    cells[lane, 1] = features[f, 1]
                if n >= _PACKED_FROM and n_searched == 1 and not upper:
                    _add_packed(tiles[t], lanes, rows, values, cells, out)
                else:
                    _add_direct(tiles[t], lanes, rows, packed, parts[part, 0], upper, cells, out)
    return shared
