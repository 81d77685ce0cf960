"""The Numba back end. Each module is the twin of the kernel file of the same name."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gpuboost.backends.cpu import (
    binning,
    buckets,
    gradients,
    histogram,
    leaves,
    metrics,
    monotone,
    partition,
    quantiles,
    quantize,
    ranking,
    scan,
    score,
    statistics,
    update,
)
from gpuboost.data.sources import on_device
from gpuboost.runtime.cards import to_host
from gpuboost.runtime.threads import Threads


class CpuBackend(Threads):
    name = "cpu"

    def session(self) -> AbstractContextManager[None]:
        return nullcontext()

    def free_bytes(self) -> None:
        return None

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return np.zeros(shape, dtype)

    def put(self, array: Any) -> np.ndarray:
        return np.asarray(to_host(array) if on_device(array) else array, order="C")

    def get(self, array: np.ndarray) -> np.ndarray:
        return array.copy()

    def repeatable(self, work: Callable[[], None]) -> Callable[[], None]:
        return work

    def sample_rows(self, numbers: Any, rows: np.ndarray, sample: np.ndarray, at: int) -> None:
        binning.sample_rows(self.put(numbers), rows, sample, at)

    def fingerprints(self, numbers: Any) -> np.ndarray:
        prints = np.empty(len(numbers), np.uint64)
        cost = 3 * numbers.shape[1]
        self.spread(binning.fingerprint_rows, len(prints), cost, self.put(numbers), prints)
        return prints

    def bin_rows(
        self, numbers: Any, inputs: Any, borders: Any, places: np.ndarray | int, columns: Any
    ) -> None:
        binning.bin_rows(self, self.put(numbers), inputs, borders, places, columns)

    find_borders = binning.find_borders
    bin_rotated = binning.bin_rotated
    fill_tiles = binning.fill_tiles
    combine = statistics.combine
    level_totals = statistics.level_totals
    earlier_sums = statistics.earlier_sums
    statistic = statistics.statistic
    rank_gradients = ranking.rank_gradients
    gradients = gradients.gradients
    quantize = quantize.quantize
    fill_buckets = buckets.fill_buckets
    build_histograms = histogram.build_histograms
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
    measure_ndcg = metrics.measure_ndcg
    measure_auc = metrics.measure_auc
