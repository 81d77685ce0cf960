"""These stages fill the tiles' bundles, and decode the histograms of shared ones."""

import numpy as np

from gpuboost.backends.cpu.buckets import buckets_a_segment
from gpuboost.backends.cpu.tables import bundle_at, column, feature_at, tile_at, u
from gpuboost.backends.structs import (
    TILE_WIDTH,
    Bins,
    Buckets,
    Bundle,
    FeatureBatch,
    Histograms,
    Nodes,
    Tiles,
)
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


def fill_tiles(cpu: Threads, bins: Bins, tiles: Tiles, first_bundle: int) -> None:
    cost = bins.n_features - Bundle(*tiles.bundles[first_bundle]).first_feature
    cpu.spread(_fill_tiles, tiles.n_rows, cost, bins, tiles, first_bundle)


@jit
def _fill_tiles(bins: Bins, tiles: Tiles, first_bundle: int, begin: int, end: int) -> None:
    shared_codes = np.empty(_CHUNK, np.uint8)
    for start in range(begin, end, _CHUNK):
        n = min(_CHUNK, end - start)
        for bundle in range(first_bundle, tiles.n_bundles):
            first = bundle_at(tiles.bundles, bundle).first_feature
            last = bundle_at(tiles.bundles, bundle + 1).first_feature
            codes = column(bins, first)[start:]
            if last - first > 1:
                codes = shared_codes
                codes[:] = 0
                for f in range(first, last):
                    found, encoding = column(bins, f)[start:], tiles.encoding[f]
                    for i in range(n):
                        codes[i] += encoding[found[i]]
            tile = tile_at(tiles, bundle // TILE_WIDTH)
            for i in range(n):
                tile[u(start + i), u(bundle % TILE_WIDTH)] = codes[i]


def decode_histograms(
    cpu: Threads,
    tiles: Tiles,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    depth: int,
    batch: FeatureBatch,
) -> None:
    cpu.call(_decode_histograms, tiles, nodes, buckets, histograms, depth, batch)


@jit
def _decode_histograms(
    tiles: Tiles,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    depth: int,
    batch: FeatureBatch,
) -> None:
    for bucket in range(nodes.n_segments * buckets_a_segment(nodes, buckets, depth)):
        decode_histogram(tiles, histograms.features, batch, histograms.by_bin[bucket])


@subroutine
def decode_histogram(
    tiles: Tiles, features: np.ndarray, batch: FeatureBatch, histogram: np.ndarray
) -> None:
    """Move one bucket's sums by code, (bin_width, channels, 2), to the bins that they stand for."""
    origin = feature_at(features, batch.begin).first_candidate
    n_channels, decoding = histogram.shape[1], tiles.decoding
    for number in range(batch.first_bundle, batch.end_bundle):
        bundle = bundle_at(tiles.bundles, number)
        end = bundle_at(tiles.bundles, number + 1).first_feature
        if end - bundle.first_feature == 1:
            continue
        for channel in range(n_channels):
            for code in range(bundle.n_codes):
                at = u(bundle.place + code)
                g, h = histogram[at, channel, 0], histogram[at, channel, 1]
                if g | h == 0:
                    continue
                histogram[at, channel, 0] = histogram[at, channel, 1] = 0
                for f in range(bundle.first_feature, end):
                    first = feature_at(features, f).first_candidate - origin
                    place = first + decoding[u(f), code]
                    add_vector(histogram, 2 * (place * n_channels + channel), (g, h))
