"""The lanes of the tiles, of which one may hold a code for the bins of several features."""

import numpy as np

from gpuboost.backends.cpu.buckets import buckets_a_part
from gpuboost.backends.cpu.tables import column, feature_at, lane_at, tile_at, u
from gpuboost.backends.structs import TILE_WIDTH, Band, Bins, Buckets, Histograms, Nodes, Tiles
from gpuboost.runtime.jit import jit, subroutine
from gpuboost.runtime.machine.intrinsics import add_vector
from gpuboost.runtime.threads import Threads

_CHUNK = 512  # rows


def find_clashes(
    cpu: Threads, bins: np.ndarray, features: np.ndarray, zero_bins: np.ndarray, n_rows: int
) -> np.ndarray:
    by_thread = cpu.spread(_find_clashes, n_rows, 0.1 * len(features), bins, features, zero_bins)
    return np.max(by_thread, axis=0)


@jit
def _find_clashes(
    bins: np.ndarray, features: np.ndarray, zero_bins: np.ndarray, begin: int, end: int
) -> np.ndarray:
    none = np.int32(-1)
    clashes = np.empty(len(features), np.int32)
    last = np.empty(_CHUNK, np.int32)  # by row: the last feature so far that is not 0
    clashes[:] = none
    for start in range(begin, end, _CHUNK):
        last[:] = none
        for place in range(len(features)):
            found = bins[features[place]][start : min(end, start + _CHUNK)]
            clash, zero_bin = clashes[place], zero_bins[place]
            for i in range(len(found)):
                is_zero = found[i] == zero_bin
                clash = max(clash, none if is_zero else last[i])
                last[i] = last[i] if is_zero else np.int32(place)
            clashes[place] = clash
    return clashes


def fill_tiles(cpu: Threads, bins: Bins, tiles: Tiles, first_lane: int) -> None:
    cost = bins.n_features - tiles.lanes[first_lane, 0]
    cpu.spread(_fill_tiles, tiles.n_rows, cost, bins, tiles, first_lane)


@jit
def _fill_tiles(bins: Bins, tiles: Tiles, first_lane: int, begin: int, end: int) -> None:
    shared_codes = np.empty(_CHUNK, np.uint8)
    for start in range(begin, end, _CHUNK):
        n = min(_CHUNK, end - start)
        for lane in range(first_lane, tiles.n_lanes):
            first = lane_at(tiles.lanes, lane).first_feature
            last = lane_at(tiles.lanes, lane + 1).first_feature
            codes = column(bins, first)[start:]
            if last - first > 1:
                codes = shared_codes
                codes[:] = 0
                for f in range(first, last):
                    found, encoding = column(bins, f)[start:], tiles.encoding[f]
                    for i in range(n):
                        codes[i] += encoding[found[i]]
            tile = tile_at(tiles, lane // TILE_WIDTH)
            for i in range(n):
                tile[u(start + i), u(lane % TILE_WIDTH)] = codes[i]


def decode_histograms(
    cpu: Threads,
    tiles: Tiles,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    level: int,
    band: Band,
) -> None:
    cpu.call(_decode_histograms, tiles, nodes, buckets, histograms, level, band)


@jit
def _decode_histograms(
    tiles: Tiles, nodes: Nodes, buckets: Buckets, histograms: Histograms, level: int, band: Band
) -> None:
    for bucket in range(nodes.n_parts * buckets_a_part(nodes, buckets, level)):
        decode_histogram(tiles, histograms.features, band, histograms.by_bin[bucket])


@subroutine
def decode_histogram(tiles: Tiles, features: np.ndarray, band: Band, histogram: np.ndarray) -> None:
    """Move one bucket's sums by code, (bin_width, planes, 2), to the bins that they stand for."""
    origin = feature_at(features, band.begin).first_candidate
    n_planes, decoding = histogram.shape[1], tiles.decoding
    for number in range(band.first_lane, band.end_lane):
        lane, end = lane_at(tiles.lanes, number), lane_at(tiles.lanes, number + 1).first_feature
        if end - lane.first_feature == 1:
            continue
        for plane in range(n_planes):
            for code in range(lane.n_codes):
                at = u(lane.place + code)
                g, h = histogram[at, plane, 0], histogram[at, plane, 1]
                if g | h == 0:
                    continue
                histogram[at, plane, 0] = histogram[at, plane, 1] = 0
                for f in range(lane.first_feature, end):
                    place = features[u(f), 0] - origin + decoding[u(f), code]
                    add_vector(histogram, 2 * (place * n_planes + plane), (g, h))
