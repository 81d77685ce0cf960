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
