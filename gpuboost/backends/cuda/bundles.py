"""These stages launch the kernels of `kernels/bundles.cu`."""

import numpy as np

from gpuboost.backends.layout import most_buckets, tiles_of
from gpuboost.backends.structs import (
    TILE_WIDTH,
    Bins,
    Buckets,
    FeatureBatch,
    Histograms,
    Nodes,
    Tiles,
)
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher


def find_clashes(
    gpu: Launcher, bins: Array, features: Array, zero_bins: Array, n_rows: int
) -> Array:
    clashes = gpu.put(np.full(len(features), -1, np.int32))
    arguments = bins, bins.shape[1], features, zero_bins, len(features), n_rows, clashes
    gpu.over("bundles.find_clashes", n_rows, *arguments)
    return clashes


def fill_tiles(gpu: Launcher, bins: Bins, tiles: Tiles, first_bundle: int) -> None:
    filled = tiles_of(first_bundle, tiles.n_bundles)
    words = tiles.n_rows * TILE_WIDTH // 4
    gpu.over("bundles.fill_tiles", words, bins, tiles, filled.start, layers=(len(filled),))


def decode_histograms(
    gpu: Launcher,
    tiles: Tiles,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    depth: int,
    batch: FeatureBatch,
) -> None:
    n_bundles = batch.end_bundle - batch.first_bundle
    grid = most_buckets(nodes, buckets, depth) * n_bundles, histograms.n_searched
    arguments = tiles, nodes, buckets, histograms, depth, batch
    gpu.launch("bundles.decode_histograms", grid, 256, *arguments)
