"""The CUDA back end. Each module launches the kernel file of the same name."""

import gc
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gpuboost.backends.cuda import (
    binning,
    buckets,
    gradients,
    histogram,
    leaves,
    levels,
    metrics,
    monotone,
    orders,
    partition,
    quantiles,
    quantize,
    ranking,
    scan,
    score,
    sparse,
    statistics,
    terms,
    update,
)
from gpuboost.runtime.cards import on_card, to_host
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher, Shapes


class CudaBackend(Launcher):
    n_threads = 0  # of the CPU

    def __init__(self, index: int, shapes: Shapes | None = None, graphs: bool = False) -> None:
        super().__init__(index, shapes, graphs)
        self.name = f"cuda:{index}"
        self._pool = self.cupy.cuda.MemoryPool()  # our own, so that all of it can be given back

    @contextmanager
    def session(self) -> Iterator[None]:
        with on_card(self.index), self.cupy.cuda.using_allocator(self._pool.malloc):
            # What CuPy's own pool has cached is free, but the driver counts it as used.
            self.cupy.get_default_memory_pool().free_all_blocks()
            try:
                yield
            except BaseException as error:
                traceback.clear_frames(error.__traceback__)  # their variables hold arrays
                raise
            finally:
                if self._pool.used_bytes():
                    gc.collect()
                self._pool.free_all_blocks()

    def free_bytes(self) -> int:
        return self.cupy.cuda.runtime.memGetInfo()[0] + self._pool.free_bytes()

    def zeros(self, shape: tuple[int, ...], dtype: type) -> Array:
        return self.cupy.zeros(shape, dtype)

    def get(self, array: Array) -> np.ndarray:
        return to_host(array)

    def take(self, table: Array, places: Array) -> Array:
        return table.take(places, axis=table.ndim - 1)

    sample_rows = binning.sample_rows
    find_borders = binning.find_borders
    fingerprints = binning.fingerprints
    bin_rows = binning.bin_rows
    bin_rotated = binning.bin_rotated
    fill_tiles = binning.fill_tiles
    mix_codes = levels.mix_codes
    pair_keys = levels.pair_keys
    count_keys = levels.count_keys
    number_keys = levels.number_keys
    level_totals = statistics.level_totals
    earlier_sums = statistics.earlier_sums
    statistic_borders = statistics.statistic_borders
    bin_statistics = statistics.bin_statistics
    statistics = statistics.statistics
    term_sums = terms.term_sums
    rank_gradients = ranking.rank_gradients
    gradients = gradients.gradients
    quantize = quantize.quantize
    fill_buckets = buckets.fill_buckets
    build_histograms = histogram.build_histograms
    add_sparse_histograms = sparse.add_sparse_histograms
    scan = scan.scan
    score = score.score
    route = partition.route
    partition = partition.partition
    count_digits = quantiles.count_digits
    pick_digits = quantiles.pick_digits
    sum_leaves = leaves.sum_leaves
    leaf_values = leaves.leaf_values
    project = monotone.project
    advance = update.advance
    add_tree = update.add_tree
    measure = metrics.measure
    measure_queries = orders.measure_queries
    measure_sorted = orders.measure_sorted
