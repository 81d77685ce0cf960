"""Compiled code reads the structs' small tables through these functions. Each `x_at` returns one
row of a table as the struct of that name.
"""

import numpy as np

from gpuboost.backends.frontier import Node
from gpuboost.backends.layout import tile_width
from gpuboost.backends.structs import (
    TILE_WIDTH,
    Bins,
    Bucket,
    Bundle,
    Feature,
    Segment,
    Split,
    SupportingModel,
    Tiles,
)
from gpuboost.runtime.jit import inline

u = np.uint64  # an unsigned index spares Numba's test for a negative one, and lets loops vectorise


@inline
def as_int64(value: int) -> int:
    """Return an integer as int64, so that tuples which hold it have one type."""
    return int(np.int64(value))


@inline
def model_at(table: np.ndarray, m: int) -> SupportingModel:
    return SupportingModel(table[m, 0], table[m, 1], table[m, 2], table[m, 3])


@inline
def segment_at(table: np.ndarray, p: int) -> Segment:
    return Segment(table[p, 0], table[p, 1], table[p, 2])


@inline
def feature_at(table: np.ndarray, f: int) -> Feature:
    return Feature(table[f, 0], table[f, 1], table[f, 2], table[f, 3])


@inline
def split_at(table: np.ndarray, split: int) -> Split:
    return Split(table[split, 0], table[split, 1], table[split, 2])


@inline
def split_at_depth(table: np.ndarray, depth: int) -> Split:
    """Return the split of a level of a symmetric tree."""
    return split_at(table, (1 << depth) - 1)


@inline
def bundle_at(table: np.ndarray, bundle: int) -> Bundle:
    return Bundle(table[bundle, 0], table[bundle, 1], table[bundle, 2])


@inline
def bucket_at(table: np.ndarray, b: int) -> Bucket:
    row = table[b]
    return Bucket(as_int64(row[0]), as_int64(row[1]), as_int64(row[2]), as_int64(row[3]))


@inline
def node_at(table: np.ndarray, n: int) -> Node:
    return Node(
        table[n, 0], table[n, 1], table[n, 2], table[n, 3], table[n, 4], table[n, 5], table[n, 6]
    )


@inline
def write_row(table: np.ndarray, row: int, values: tuple) -> None:
    """Write a tuple to the first fields of a table's row."""
    for field in range(len(values)):
        table[row, field] = values[field]


@inline
def column(bins: Bins, number: int) -> np.ndarray:
    """Return the (stride,) bins of a column, whichever array holds it."""
    if number < bins.n_numeric:
        return bins.numeric[number]
    return bins.derived[number - bins.n_numeric]


@inline
def tile_at(tiles: Tiles, tile: int) -> np.ndarray:
    """Return a tile as a (rows, width) view."""
    start = tile * TILE_WIDTH * tiles.n_rows
    width = tile_width(tiles, tile)
    return tiles.bins[start : start + width * tiles.n_rows].reshape(tiles.n_rows, width)


@inline
def first_from(features: np.ndarray, begin: int, end: int, feature: int) -> int:
    """Return the first place in the ascending `features[begin:end]` that is not below `feature`."""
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
    has_entry = at < end and bins.entry_features[u(at)] == sparse
    return bins.entry_bins[u(at)] if has_entry else bins.zero_bins[u(sparse)]
