"""Launches of `kernels/histogram.cu`."""

from gpuboost.backends.cuda.shapes import LEAST_SHARE
from gpuboost.backends.layout import most_buckets, tile_width, tiles_of
from gpuboost.backends.structs import TILE_WIDTH, Band, Buckets, Histograms, Nodes, Packed, Tiles
from gpuboost.runtime.launcher import Launcher

SHARED_BYTES = 2 * 256 * TILE_WIDTH * 4  # all that sm_75 has


def build_histograms(
    gpu: Launcher,
    tiles: Tiles,
    packed: Packed,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    level: int,
    band: Band,
) -> None:
    its_tiles = tiles_of(band.first_lane, band.end_lane)
    fullness = [tile_width(tiles, tile) / TILE_WIDTH for tile in its_tiles]
    most_entries = len(buckets.rows) if level and nodes.symmetric else packed.n_slots
    n_buckets = most_buckets(nodes, buckets, level)
    useful = most_entries // LEAST_SHARE + n_buckets  # a flush counts as a share of entries
    filling = _shares(gpu, sum(fullness) * packed.n_searched)
    blocks = [max(1, min(useful, int(filling * one))) for one in fullness]
    grid, shares = (sum(blocks), len(packed.values)), blocks[0]
    arguments = tiles, packed, nodes, buckets, histograms, level, band, shares
    threads = gpu.shapes.histogram_threads
    gpu.launch("histogram.build_histograms", grid, threads, *arguments, shared=SHARED_BYTES)


def _shares(gpu: Launcher, full_tiles: float) -> int:
    """Blocks for each full tile: the fewest that waste under a tenth of the device's last wave."""
    resident = gpu.shapes.n_sms * gpu.shapes.histogram_blocks_per_sm
    for waves in range(1, 11):
        shares = int(waves * resident / full_tiles)
        if shares * full_tiles >= 0.9 * waves * resident:
            break
    return shares
