"""Reading the structs' small tables and arrays by name, in compiled code."""

import numpy as np

from gpuboost.backends.frontier import Node
from gpuboost.backends.layout import tile_width
from gpuboost.backends.structs import (
    TILE_WIDTH,
    Bins,
    Bucket,
    Feature,
    Lane,
    Part,
    Split,
    SupportingModel,
    Tiles,
)
from gpuboost.runtime.jit import inline

u = np.uint64  # an unsigned index spares Numba's test for a negative one, and lets loops vectorise


@inline
def wide(value: int) -> int:
    """Return an integer as int64, so that tuples which hold it have one type."""
    return int(np.int64(value))


@inline
def model_at(table: np.ndarray, m: int) -> SupportingModel:
    return SupportingModel(table[m, 0], table[m, 1], table[m, 2], table[m, 3])


@inline
def part_at(table: np.ndarray, p: int) -> Part:
    return Part(table[p, 0], table[p, 1], table[p, 2])


@inline
def feature_at(table: np.ndarray, f: int) -> Feature:
    return Feature(table[f, 0], table[f, 1], table[f, 2], table[f, 3])


@inline
def split_at(table: np.ndarray, split: int) -> Split:
    return Split(table[split, 0], table[split, 1], table[split, 2])


@inline
def level_split(table: np.ndarray, level: int) -> Split:
    """Return the split of a level of a symmetric tree."""
    return split_at(table, (1 << level) - 1)


@inline
def lane_at(table: np.ndarray, lane: int) -> Lane:
    return Lane(table[lane, 0], table[lane, 1], table[lane, 2])


@inline
def bucket_at(table: np.ndarray, b: int) -> Bucket:
    row = table[b]
    return Bucket(wide(row[0]), wide(row[1]), wide(row[2]), wide(row[3]))


@inline
def node_at(table: np.ndarray, n: int) -> Node:
    return Node(
        table[n, 0], table[n, 1], table[n, 2], table[n, 3], table[n, 4], table[n, 5], table[n, 6]
    )


@inline
def write_row(table: np.ndarray, row: int, values: tuple) -> None:
    for field in range(len(values)):
        table[row, field] = values[field]


@inline
def column(bins: Bins, number: int) -> np.ndarray:
    if number < bins.n_numeric:
        return bins.numeric[number]
    return bins.derived[number - bins.n_numeric]


@inline
def tile_at(tiles: Tiles, tile: int) -> np.ndarray:
    """(rows, width)"""
    start = tile * TILE_WIDTH * tiles.n_rows
    width = tile_width(tiles, tile)
    return tiles.bins[start : start + width * tiles.n_rows].reshape(tiles.n_rows, width)


@inline
def first_from(features: np.ndarray, begin: int, end: int, feature: int) -> int:
    """The first entry of a row that is of a sparse feature or a later one."""
    count = end - begin
    while count > 1:
        half = count >> 1
        begin += half * (features[u(begin + half - 1)] < feature)
        count -= half
    return begin + (count == 1 and features[u(begin)] < feature)


@inline
def sparse_bin(bins: Bins, feature: int, row: int) -> int:
    """Return a row's bin in a sparse feature."""
    sparse = feature - bins.n_features
    end = bins.row_starts[u(row + 1)]
    at = first_from(bins.entry_features, bins.row_starts[u(row)], end, sparse)
    is_listed = at < end and bins.entry_features[u(at)] == sparse
    return bins.entry_bins[u(at)] if is_listed else bins.zero_bins[u(sparse)]
