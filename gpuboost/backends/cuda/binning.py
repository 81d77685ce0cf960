"""These stages launch the kernels of `kernels/binning.cu`."""

import math

import numpy as np

from gpuboost.backends.feature_structs import Codes
from gpuboost.backends.structs import MISSING_KEY, Bins
from gpuboost.runtime.cards import to_host
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher
from gpuboost.tables.bins import PADDED

_SORTED_CELLS = 1 << 21  # at a time: CuPy's sort along an axis takes several times their memory
_MOST_LAYERS = 65_535  # of a grid


def sample_rows(gpu: Launcher, numbers: Array, rows: np.ndarray, sample: Array, at: int) -> None:
    if isinstance(numbers, np.ndarray):  # only the sampled rows need travel
        numbers, rows = numbers[rows], np.arange(len(rows))
    source = gpu.put(numbers), numbers.shape[1], gpu.put(rows.astype(np.int64)), len(rows)
    gpu.over("binning.sample_rows", len(rows), *source, sample, sample.shape[1], at)


def find_borders(gpu: Launcher, sample: Array, max_bin: int) -> tuple[np.ndarray, ...]:
    step = max(1, _SORTED_CELLS // sample.shape[1])
    for first in range(0, len(sample), step):
        sample[first : first + step].sort(axis=1)
    borders = gpu.cupy.empty((len(sample), PADDED), np.float64)
    gpu.launch("binning.find_borders", len(sample), 32, sample, sample.shape[1], max_bin, borders)
    has_missing = to_host(sample[:, -1]) == MISSING_KEY
    has_values = to_host(sample[:, 0]) != MISSING_KEY
    return to_host(borders), has_missing, has_values


def hash_rows(gpu: Launcher, numbers: Array) -> np.ndarray:
    hashes = gpu.cupy.empty((len(numbers),), np.uint64)
    gpu.over("binning.hash_rows", len(hashes), gpu.put(numbers), *numbers.shape, hashes)
    return hashes.get()


def bin_rows(
    gpu: Launcher, numbers: Array, inputs: Array, borders: Array, first_place: int, columns: Array
) -> None:
    source = numbers, *numbers.shape, inputs, len(inputs), borders
    layers = (math.ceil(len(inputs) / 32),)
    target = columns, columns.shape[1], first_place
    gpu.over("binning.bin_rows", len(numbers), *source, *target, layers=layers)


def bin_rotated(gpu: Launcher, bins: Bins, pairs: Array, tables: Array) -> None:
    gpu.over("binning.bin_rotated", bins.stride, bins, pairs, tables, layers=(len(pairs),))


def bin_codes(gpu: Launcher, codes: Codes, lookups: Array, tables: Array, bins: Bins) -> None:
    layers = (min(len(lookups), _MOST_LAYERS),)
    arguments = codes, lookups, len(lookups), tables, bins
    gpu.over("binning.bin_codes", codes.n_all_rows, *arguments, layers=layers)
