"""These stages launch the kernels of `kernels/histogram.cu`."""

from gpuboost.backends.cuda.shapes import LEAST_PIECE
from gpuboost.backends.layout import most_buckets, tile_width, tiles_of
from gpuboost.backends.structs import (
    TILE_WIDTH,
    Buckets,
    FeatureBatch,
    FixedPointGradients,
    Histograms,
    Nodes,
    Tiles,
)
from gpuboost.runtime.launcher import Launcher

SHARED_BYTES = 2 * 256 * TILE_WIDTH * 4  # all that sm_75 has


def build_histograms(
    gpu: Launcher,
    tiles: Tiles,
    quantized: FixedPointGradients,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    depth: int,
    batch: FeatureBatch,
) -> None:
    its_tiles = tiles_of(batch.first_bundle, batch.end_bundle)
    fullness = [tile_width(tiles, tile) / TILE_WIDTH for tile in its_tiles]
    most_entries = len(buckets.rows) if depth and nodes.symmetric else quantized.n_positions
    n_buckets = most_buckets(nodes, buckets, depth)
    useful = most_entries // LEAST_PIECE + n_buckets  # a flush costs as much as a piece
    filling = _blocks_a_tile(gpu, sum(fullness) * quantized.n_searched)
    blocks = [max(1, min(useful, int(filling * one))) for one in fullness]
    grid, pieces = (sum(blocks), len(quantized.values)), blocks[0]
    arguments = tiles, quantized, nodes, buckets, histograms, depth, batch, pieces
    threads = gpu.shapes.histogram_threads
    gpu.launch("histogram.build_histograms", grid, threads, *arguments, shared=SHARED_BYTES)


def _blocks_a_tile(gpu: Launcher, full_tiles: float) -> int:
    """Return the fewest blocks for each full tile that waste under a tenth of the device's last
    wave.
    """
    resident = gpu.shapes.n_sms * gpu.shapes.histogram_blocks_per_sm
    for waves in range(1, 11):
        pieces = int(waves * resident / full_tiles)
        if pieces * full_tiles >= 0.9 * waves * resident:
            break
    return pieces
