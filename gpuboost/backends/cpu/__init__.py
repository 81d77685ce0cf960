"""The CPU back end runs the stages with Numba.

Each module is the twin of the kernel file of the same name. `backends/protocol.py` says what each
stage does, and the docstrings here add only what is particular to the CPU.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gpuboost.backends.cpu import (
    binning,
    buckets,
    bundles,
    frontier,
    gradients,
    growth,
    histogram,
    leaves,
    levels,
    metrics,
    monotone,
    node_rows,
    partition,
    quantiles,
    quantize,
    ranking,
    ranking_metrics,
    scan,
    score,
    sparse,
    statistics,
    terms,
    unseen,
    update,
)
from gpuboost.runtime import container, tape
from gpuboost.runtime.cards import to_host
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import Threads
from gpuboost.tables.sources import on_device

_CACHE_LINE = 64  # bytes


class CpuBackend(Threads):
    """Implements `Backend` with NumPy arrays and a pool of threads."""

    name = "cpu"
    batch_rows = 1 << 15  # more would leave the cache

    def session(self) -> AbstractContextManager[None]:
        return nullcontext()

    def free_bytes(self) -> int:
        return container.free_bytes()

    def zeros(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        """Return zeros that start at a cache line, so that no row of a tile spans two lines."""
        n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        memory = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
        return memory[start : start + n_bytes].view(dtype).reshape(shape)

    def empty(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        return np.empty(shape, dtype)

    def put(self, array: Array) -> np.ndarray:
        return np.asarray(to_host(array) if on_device(array) else array, order="C")

    def get(self, array: np.ndarray) -> np.ndarray:
        return array.copy()

    def overwrite(self, array: np.ndarray, values: np.ndarray) -> None:
        array[...] = values

    @tape.in_python
    def between_stages(self, step: Callable[[], None]) -> None:
        step()

    def repeatable(self, work: Callable[[], None]) -> Callable[[], None]:
        return tape.record(work)

    def threads_worth(self, nanoseconds: float) -> int:
        recording = tape.being_recorded()
        if recording and recording.is_unbroken:
            return tape.threads_worth_meeting(nanoseconds)
        return super().threads_worth(nanoseconds)

    def call(self, function: Callable[..., Any], *args: object) -> None:
        self.each(function, [args])

    def each(self, function: Callable[..., Any], calls: list[tuple]) -> list:
        recording = tape.being_recorded()
        if recording is None:
            return super().each(function, calls)
        recording.add_step(function, calls)
        return []

    def sample_rows(self, numbers: Array, rows: np.ndarray, sample: np.ndarray, at: int) -> None:
        if isinstance(numbers, np.ndarray) and not numbers.flags.c_contiguous:
            numbers, rows = numbers[rows], np.arange(len(rows))  # to transpose only those
        binning.sample_rows(self.put(numbers), rows, sample, at)

    def hash_rows(self, numbers: Array) -> np.ndarray:
        hashes = np.empty(len(numbers), np.uint64)
        cost = 3 * numbers.shape[1]
        self.spread(binning.hash_rows, len(hashes), cost, self.put(numbers), hashes)
        return hashes

    take = binning.take
    bin_rows = binning.bin_rows
    find_borders = binning.find_borders
    bin_rotated = binning.bin_rotated
    bin_codes = binning.bin_codes
    find_clashes = bundles.find_clashes
    fill_tiles = bundles.fill_tiles
    stack_codes = levels.stack_codes
    count_levels = levels.count_levels
    number_levels = levels.number_levels
    pair_keys = levels.pair_keys
    number_keys = levels.number_keys
    level_totals = statistics.level_totals
    scan_levels = statistics.scan_levels
    statistic_borders = statistics.statistic_borders
    bin_statistics = statistics.bin_statistics
    bin_levels = statistics.bin_levels
    statistics = statistics.statistics
    term_sums = terms.term_sums
    rank_gradients = ranking.rank_gradients
    gradients = gradients.gradients
    quantize = quantize.quantize
    fill_buckets = buckets.fill_buckets
    build_histograms = histogram.build_histograms
    add_sparse_histograms = sparse.add_sparse_histograms
    decode_histograms = bundles.decode_histograms
    scan = scan.scan
    score = score.score
    route = partition.route
    partition = partition.partition
    open_nodes = frontier.open_nodes
    propose_splits = frontier.propose_splits
    pick_splits = frontier.pick_splits
    split_rows = node_rows.split_rows
    find_leaves = node_rows.find_leaves
    grow_by_node = growth.grow_by_node
    count_digits = quantiles.count_digits
    pick_digits = quantiles.pick_digits
    sum_leaves = leaves.sum_leaves
    leaf_values = leaves.leaf_values
    project = monotone.project
    advance = update.advance
    add_tree = update.add_tree
    shift_unseen = unseen.shift_unseen
    measure = metrics.measure
    measure_queries = ranking_metrics.measure_queries
    score_keys = ranking_metrics.score_keys
    measure_sorted = ranking_metrics.measure_sorted
