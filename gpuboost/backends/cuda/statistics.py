"""Launches of `kernels/statistics.cu`."""

import numpy as np

from gpuboost.backends.protocol import Levels
from gpuboost.backends.structs import STATISTIC_BINS, Bins, LevelSums, Recipes
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher


def level_totals(gpu: Launcher, ids: Array, n_levels: int, amounts: Array) -> Array:
    n_rows, n_amounts = amounts.shape
    totals = gpu.cupy.zeros((n_levels, n_amounts + 1), np.int64)
    arguments = ids, amounts, n_rows, n_amounts, totals
    gpu.over("statistics.level_totals", n_rows, *arguments, layers=(n_amounts + 1,))
    return totals


def earlier_sums(
    gpu: Launcher, levels: Levels, amounts: Array, bundles: Array | None
) -> tuple[Array, Array]:
    cupy = gpu.cupy
    n = len(levels.ids)
    n_rows, n_amounts = amounts.shape
    nothing = cupy.empty((0,), np.int64)
    earlier = cupy.empty(amounts.shape, np.int64)
    own = nothing if bundles is None else cupy.empty(amounts.shape, np.int64)
    if n_rows:
        sums = LevelSums(levels.ids, earlier, own, nothing, nothing, n_amounts, n_rows, n)
        order = cupy.argsort(levels.ids) if levels.order is None else levels.order
        keys = cupy.empty((n,), np.int64)
        in_order = cupy.empty((n_amounts * n,), np.int64)
        gpu.over("statistics.gather_amounts", n, sums, amounts, bundles, order, keys, in_order)
        gpu.over("statistics.earlier_sums", n, sums, order, keys, cupy.cumsum(in_order))
    return earlier, amounts if bundles is None else own


def statistics(gpu: Launcher, sums: LevelSums, recipes: Recipes, rows: Array) -> Array:
    values = gpu.cupy.empty((recipes.n_recipes, len(rows)), np.float64)
    arguments = sums, recipes, rows, len(rows), values
    gpu.over("statistics.statistics", len(rows), *arguments, layers=(recipes.n_recipes,))
    return values


def statistic_borders(gpu: Launcher, sample: Array, recipes: Recipes) -> Array:
    borders = gpu.cupy.empty((recipes.n_recipes, STATISTIC_BINS), np.float64)
    arguments = sample, sample.shape[1], recipes, borders
    gpu.launch("statistics.statistic_borders", recipes.n_recipes, 256, *arguments)
    return borders


def bin_statistics(
    gpu: Launcher, sums: LevelSums, recipes: Recipes, borders: Array, bins: Bins, first_feature: int
) -> None:
    layers = recipes.n_recipes, len(bins.column_of)
    arguments = sums, recipes, borders, bins, first_feature
    gpu.over("statistics.bin_statistics", sums.n_all_rows, *arguments, layers=layers)
