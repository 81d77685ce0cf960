"""Where things are in the arrays of `structs`. `kernels/nodes.cuh` has the same for the kernels."""

from gpuboost.backends.structs import TILE_WIDTH, Buckets, Nodes, Tiles
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.jit import portable

ALIGNMENT = 32  # of every run of slots, so that kernels can load four at a time


def aligned(count: int) -> int:
    return max(1, -(-count // ALIGNMENT)) * ALIGNMENT


@portable
def level_buckets(nodes: Nodes, level: int) -> int:
    """Return the buckets of one part, at a level of a symmetric tree."""
    return 1 << (max(0, level - 1) if nodes.subtracts else level)


def most_buckets(nodes: Nodes, buckets: Buckets, level: int) -> int:
    """Return a bound on the buckets of all parts, which the host knows without waiting."""
    return nodes.n_parts * (level_buckets(nodes, level) if nodes.symmetric else buckets.most)


@portable
def count_leaves(nodes: Nodes) -> int:
    """Return the leaves of the finished tree."""
    return nodes.wave_starts[nodes.n_waves] + 1


@portable
def of_level(counts: Array, n_parts: int, level: int) -> Array:
    """A view of shape (parts, nodes). The root is not counted."""
    return counts[n_parts << level : n_parts << (level + 1)].reshape(n_parts, 1 << level)


@portable
def tiles_of(first_lane: int, end_lane: int) -> range:
    return range(first_lane // TILE_WIDTH, (end_lane + TILE_WIDTH - 1) // TILE_WIDTH)


@portable
def tile_width(tiles: Tiles, tile: int) -> int:
    return tiles.last_width if tile == tiles.n_tiles - 1 else TILE_WIDTH


def hash_table_size(n_keys: int) -> int:
    """A power of two that leaves a third free."""
    return 1 << (n_keys + n_keys // 2).bit_length()
