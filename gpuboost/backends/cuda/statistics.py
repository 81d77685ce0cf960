"""These stages launch the kernels of `kernels/statistics.cu`."""

import numpy as np

from gpuboost.backends.feature_structs import STATISTIC_BINS, LevelSums, Recipes
from gpuboost.backends.protocol import Levels
from gpuboost.backends.structs import Bins
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher


def level_totals(gpu: Launcher, levels: Levels, amounts: Array) -> Array:
    n_rows, n_amounts = amounts.shape
    totals = gpu.cupy.zeros((levels.capacity, n_amounts + 1), np.int64)
    stride = len(levels.ids) // levels.n_groupings
    arguments = levels.ids, stride, amounts, n_rows, n_amounts, totals
    layers = n_amounts + 1, levels.n_groupings
    gpu.over("statistics.level_totals", n_rows, *arguments, layers=layers)
    return totals


def scan_levels(
    gpu: Launcher, sums: LevelSums, amounts: Array, group_numbers: Array | None
) -> None:
    if not sums.n_rows:
        return
    cupy, n = gpu.cupy, len(sums.ids)
    order = cupy.argsort(sums.ids)
    keys = cupy.empty((n,), np.int64)
    in_order = cupy.empty((sums.n_amounts * n,), np.int64)
    gpu.over("statistics.gather_amounts", n, sums, amounts, group_numbers, order, keys, in_order)
    gpu.over("statistics.scan_levels", n, sums, order, keys, cupy.cumsum(in_order))


def statistics(gpu: Launcher, sums: LevelSums, recipes: Recipes, rows: Array) -> Array:
    values = gpu.cupy.empty((sums.n_groupings * recipes.n_recipes, len(rows)), np.float64)
    arguments = sums, recipes, rows, len(rows), values
    gpu.over("statistics.statistics", len(rows), *arguments, layers=(len(values),))
    return values


def statistic_borders(gpu: Launcher, sample: Array, recipes: Recipes) -> Array:
    borders = gpu.cupy.empty((len(sample), STATISTIC_BINS), np.float64)
    arguments = sample, sample.shape[1], recipes, borders
    gpu.launch("statistics.statistic_borders", len(sample), 32 * STATISTIC_BINS, *arguments)
    return borders


def bin_statistics(
    gpu: Launcher,
    sums: LevelSums,
    recipes: Recipes,
    borders: Array,
    bins: Bins,
    first_features: Array,
) -> None:
    layers = len(borders), len(bins.column_of)
    arguments = sums, recipes, borders, bins, first_features
    gpu.over("statistics.bin_statistics", sums.n_all_rows, *arguments, layers=layers)


def bin_levels(
    gpu: Launcher,
    totals: Array,
    resolution: float,
    recipes: Recipes,
    borders: Array,
    lookups: Array,
    out: Array,
) -> None:
    arguments = totals, totals.shape[1] - 1, resolution, recipes, borders, lookups, out
    gpu.over("statistics.bin_levels", len(totals) + 1, *arguments, layers=(len(lookups),))
