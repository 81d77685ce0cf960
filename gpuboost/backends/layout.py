"""These functions say where things are in the arrays of `structs.py`.

`kernels/nodes.cuh` has the same for the kernels.
"""

from gpuboost.backends.structs import TILE_WIDTH, Buckets, Nodes, Tiles
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.jit import portable

ALIGNMENT = 32  # of each model's first position, so that kernels can load four at a time


def aligned(count: int) -> int:
    """Round a count up to a positive multiple of `ALIGNMENT`."""
    return max(1, -(-count // ALIGNMENT)) * ALIGNMENT


@portable
def buckets_at_depth(nodes: Nodes, depth: int) -> int:
    """Return the buckets of one segment, at a level of a symmetric tree."""
    return 1 << (max(0, depth - 1) if nodes.subtracts else depth)


def most_buckets(nodes: Nodes, buckets: Buckets, depth: int) -> int:
    """Return a bound on the buckets of all segments, which the host knows without waiting."""
    return nodes.n_segments * (buckets_at_depth(nodes, depth) if nodes.symmetric else buckets.most)


@portable
def count_leaves(nodes: Nodes) -> int:
    """Return the leaves of the finished tree."""
    return nodes.wave_starts[nodes.n_waves] + 1


@portable
def at_depth(counts: Array, n_segments: int, depth: int) -> Array:
    """Return the (segments, nodes) view of `counts` for one depth below the root."""
    return counts[n_segments << depth : n_segments << (depth + 1)].reshape(n_segments, 1 << depth)


@portable
def tiles_of(first_bundle: int, end_bundle: int) -> range:
    """Return the numbers of the tiles that hold a range of bundles."""
    return range(first_bundle // TILE_WIDTH, (end_bundle + TILE_WIDTH - 1) // TILE_WIDTH)


@portable
def tile_width(tiles: Tiles, tile: int) -> int:
    """Return the number of bytes that each row has in a tile."""
    return tiles.last_width if tile == tiles.n_tiles - 1 else TILE_WIDTH


def hash_table_size(n_keys: int) -> int:
    """Return a power of two that leaves at least a third of a hash table free."""
    return 1 << (n_keys + n_keys // 2).bit_length()
