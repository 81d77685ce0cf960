"""Launches of `kernels/statistics.cu`."""

import numpy as np

from gpuboost.backends.protocol import Ordering, Statistic
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher


def _sorted_pairs(
    gpu: Launcher, high: Array, rows: Array | None, low: Array
) -> tuple[Array, Array]:
    keys = gpu.cupy.empty((len(low),), np.int64)
    gpu.over("statistics.pair_keys", len(low), high, rows, low, len(low), keys)
    order = gpu.cupy.argsort(keys)
    return keys[order], order


def combine(
    gpu: Launcher, parents: Array, codes: Array, sizes: tuple[int, int]
) -> tuple[Array, Array]:
    n, (keys, order) = len(codes), _sorted_pairs(gpu, parents, None, codes)
    marks, ids = gpu.cupy.empty((n,), np.int64), gpu.cupy.empty((n,), np.int32)
    gpu.over("statistics.mark_new_keys", n, keys, n, marks)
    counted = gpu.cupy.cumsum(marks)
    distinct = gpu.cupy.empty((int(counted[-1]),), np.int64)
    gpu.over("statistics.number_keys", n, keys, order, counted, n, ids, distinct)
    return ids, distinct


def level_totals(gpu: Launcher, ids: Array, n_levels: int, amounts: Array) -> Array:
    totals = gpu.cupy.zeros((n_levels, amounts.shape[1] + 1), np.int64)
    gpu.over(
        "statistics.level_totals",
        len(amounts),
        ids,
        amounts,
        *amounts.shape,
        totals,
        layers=(totals.shape[1],),
    )
    return totals


def earlier_sums(
    gpu: Launcher, ids: Array, n_levels: int, amounts: Array, order: Ordering
) -> Array:
    n, shape = len(amounts), amounts.shape
    keys, by_key = _sorted_pairs(gpu, ids, order.rows, order.blocks)
    running = gpu.cupy.empty(shape[::-1], np.int64)
    gpu.over("statistics.gather_amounts", n, amounts, order.rows, by_key, *shape, running)
    for a in range(len(running)):
        running[a] = gpu.cupy.cumsum(running[a])
    earlier = gpu.cupy.empty(shape, np.int64)
    gpu.over("statistics.earlier_sums", n, keys, order.rows, by_key, running, *shape, earlier)
    return earlier


def statistic(gpu: Launcher, ids: Array, earlier: Array, totals: Array, recipe: Statistic) -> Array:
    values = gpu.cupy.empty((len(ids),), np.float64)
    sums = earlier, len(earlier), totals, earlier.shape[1]
    gpu.over("statistics.statistic", len(ids), ids, len(ids), *sums, *recipe, values)
    return values
