"""Launches of `kernels/levels.cu`."""

import numpy as np

from gpuboost.backends.layout import hash_table_size
from gpuboost.backends.protocol import Levels
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher


def mix_codes(gpu: Launcher, keys: Array, codes: Array) -> None:
    gpu.over("levels.mix_codes", len(keys), keys, codes, len(keys))


def pair_keys(gpu: Launcher, parents: Array, codes: Array) -> Array:
    keys = gpu.cupy.empty((len(parents),), np.int64)
    gpu.over("levels.pair_keys", len(keys), parents, codes, len(keys), keys)
    return keys


def count_keys(gpu: Launcher, keys: Array, count: Array) -> None:
    table = gpu.cupy.zeros((hash_table_size(len(keys)),), np.int32)
    gpu.over("levels.count_keys", len(keys), keys, len(keys), table, len(table), count)


def number_keys(gpu: Launcher, keys: Array, capacity: int) -> Levels:
    cupy = gpu.cupy
    n = len(keys)
    ids = cupy.empty((n,), np.int32)
    distinct = cupy.zeros((capacity,), np.int64)
    count = cupy.zeros((1,), np.int64)
    if not n:
        return Levels(ids, capacity, None, distinct, count)
    order = cupy.argsort(keys)
    in_order = keys.take(order)
    marks = cupy.empty((n,), np.int64)
    gpu.over("levels.mark_new_keys", n, in_order, n, marks)
    gpu.over("levels.number_keys", n, in_order, order, cupy.cumsum(marks), n, ids, distinct, count)
    return Levels(ids, capacity, order, distinct, count)
