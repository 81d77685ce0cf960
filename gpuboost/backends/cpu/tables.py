"""Reading the structs' small tables and arrays by name, in compiled code."""

import numpy as np

from gpuboost.backends.layout import tile_width
from gpuboost.backends.structs import TILE_WIDTH, Bins, Feature, Part, Split, SupportingModel, Tiles
from gpuboost.runtime.jit import inline

u = np.uint64  # an unsigned index spares Numba's test for a negative one, and lets loops vectorise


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
def split_at(table: np.ndarray, level: int, node: int) -> Split:
    at = (1 << level) - 1 + node
    return Split(table[at, 0], table[at, 1], table[at, 2])


@inline
def column(bins: Bins, number: int) -> np.ndarray:
    return (
        bins.numeric[number] if number < bins.n_numeric else bins.derived[number - bins.n_numeric]
    )


@inline
def tile_at(tiles: Tiles, tile: int) -> np.ndarray:
    """(rows, width)"""
    start, width = tile * TILE_WIDTH * tiles.n_rows, tile_width(tiles, tile)
    return tiles.bins[start : start + width * tiles.n_rows].reshape(tiles.n_rows, width)


@inline
def entry_from(bins: Bins, row: int, sparse: int) -> int:
    """A row's first entry of a sparse feature or a later one."""
    at = bins.row_starts[u(row)]
    count = bins.row_starts[u(row + 1)] - at if sparse else 0
    while count > 1:
        half = count >> 1
        at += half * (bins.entry_features[u(at + half - 1)] < sparse)
        count -= half
    return at + (count == 1 and bins.entry_features[u(at)] < sparse)


@inline
def bin_of(bins: Bins, permutation: int, feature: int, row: int) -> int:
    if feature < bins.n_features:
        number = bins.column_of[permutation, feature]
        if number < bins.n_numeric:
            return bins.numeric[number, row]
        return bins.derived[number - bins.n_numeric, row]
    sparse = feature - bins.n_features
    at = entry_from(bins, row, sparse)
    is_listed = at < bins.row_starts[row + 1] and bins.entry_features[at] == sparse
    return bins.entry_bins[at] if is_listed else bins.zero_bins[sparse]
