"""These stages launch the kernels of `kernels/levels.cu`."""

from collections.abc import Sequence

import numpy as np

from gpuboost.backends.feature_structs import Codes
from gpuboost.backends.layout import hash_table_size
from gpuboost.backends.protocol import Levels
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher


def stack_codes(gpu: Launcher, codes: Codes, inputs: Array, first_levels: Array) -> Array:
    ids = gpu.cupy.empty((len(inputs) * codes.n_all_rows,), np.int32)
    arguments = codes, inputs, first_levels, ids
    gpu.over("levels.stack_codes", codes.n_all_rows, *arguments, layers=(len(inputs),))
    return ids


def count_levels(gpu: Launcher, codes: Codes, combinations: Array) -> Array:
    n_groupings, width = combinations.shape
    table_size = hash_table_size(codes.n_rows)
    zeros = gpu.cupy.zeros((n_groupings * (table_size + 1),), np.int32)  # one memset for both
    counts, tables = zeros[:n_groupings], zeros[n_groupings:]
    arguments = codes, combinations, width, tables, table_size, counts
    gpu.over("levels.count_levels", codes.n_rows, *arguments, layers=(n_groupings,))
    return counts


def number_levels(
    gpu: Launcher, codes: Codes, combinations: Array, n_rows: int, most_levels: Sequence[int]
) -> Levels:
    n_groupings, width = combinations.shape
    capacity, table_size = sum(most_levels), hash_table_size(max(most_levels))
    zeros = gpu.cupy.zeros((1 + n_groupings * table_size,), np.int32)  # one memset for both
    n_keys, tables = zeros[:1], zeros[1:]
    ids = gpu.cupy.empty((n_groupings * n_rows,), np.int32)
    keys = gpu.cupy.empty((capacity,), np.int64)
    arguments = codes, combinations, width, n_rows, tables, table_size, ids, keys, n_keys
    gpu.over("levels.claim_levels", n_rows, *arguments, layers=(n_groupings,))
    gpu.over("levels.follow_owners", n_rows, n_rows, ids, layers=(n_groupings,))
    return Levels(ids, capacity, n_groupings, keys, n_keys)


def pair_keys(gpu: Launcher, codes: Codes, parents: Array, extensions: Array) -> Array:
    keys = gpu.cupy.empty((len(extensions) * codes.n_rows,), np.int64)
    arguments = codes, parents, parents.shape[1], extensions, keys
    gpu.over("levels.pair_keys", codes.n_rows, *arguments, layers=(len(extensions),))
    return keys


def number_keys(gpu: Launcher, keys: Array, capacity: int) -> Levels:
    cupy = gpu.cupy
    n = len(keys)
    ids = cupy.empty((n,), np.int32)
    distinct = cupy.empty((capacity,), np.int64)
    count = cupy.zeros((1,), np.int32)
    if n:
        order = cupy.argsort(keys)
        in_order = keys.take(order)
        marks = cupy.empty((n,), np.int64)
        gpu.over("levels.mark_new_keys", n, in_order, n, marks)
        counted = cupy.cumsum(marks)
        gpu.over("levels.number_keys", n, in_order, order, counted, n, ids, distinct, count)
    return Levels(ids, capacity, keys=distinct, n_keys=count)
