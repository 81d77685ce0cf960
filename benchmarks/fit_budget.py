"""What a default fit, trials and all, asks of a GPU around its trees. A part of `gpu_budget`."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from unittest import mock

import numpy as np

from gpuboost import GPUBoostClassifier
from gpuboost.backends.cpu import CpuBackend
from gpuboost.backends.cuda import CudaBackend
from gpuboost.features.combination import CombinationFamily
from gpuboost.features.pool import Pool
from tests.emulator import emulated

N_ROWS, N_NUMERIC = 1_000, 5
# Scaled down with the table, which then stands for one of 4M rows, read in batches.
_SMALL = {
    "gpuboost.dataset.binning.SAMPLE_ROWS": N_ROWS // 20,
    "gpuboost.tables.sources.BATCH_CELLS": 1_000,
}
# The emulator is too slow for a thousand trees. Their twins give the same arrays.
_TREE_STAGES = (
    *("gradients", "quantize", "fill_buckets", "build_histograms", "scan", "score", "partition"),
    *("route", "sum_leaves", "leaf_values", "add_tree", "measure"),
)


def _by_the_twin(stage: str) -> Callable[..., None]:
    def on_host(value: object) -> object:
        if isinstance(value, tuple):
            return type(value)(*map(on_host, value))
        return getattr(value, "memory", value)

    return lambda _gpu, *arguments: getattr(CpuBackend(1), stage)(*map(on_host, arguments))


def default_fit(dtype: type, n_categories: int) -> tuple[Counter, list[Counter]]:
    """The emulator's counts for the whole fit, and for each refresh of a pool."""
    rng = np.random.default_rng(0)
    numbers = rng.random((N_ROWS, N_NUMERIC), np.float32)
    codes = rng.integers(0, 12, (N_ROWS, 3))
    y = numbers[:, 0] + numbers[:, 1] + (codes[:, 0] + codes[:, 1]) % 2 > 3 * rng.random(N_ROWS)
    X = np.column_stack([numbers, codes[:, :n_categories]]).astype(dtype)
    refresh, write = Pool.refresh, CombinationFamily.write
    refreshes = []

    def counted_refresh(pool: Pool, tree: int) -> None:
        before = Counter(card.totals)
        refresh(pool, tree)
        refreshes.append(card.totals - before)

    def counted_write(family: CombinationFamily, matrix: object, newcomers: list) -> None:
        card.totals["combinations"] += len(newcomers)
        write(family, matrix, newcomers)

    twins = {stage: _by_the_twin(stage) for stage in _TREE_STAGES}
    with ExitStack() as patches:
        card = patches.enter_context(emulated("sm_75"))
        patches.enter_context(
            mock.patch.multiple(CudaBackend, n_threads=1, repeatable=lambda _, work: work, **twins)
        )
        patches.enter_context(mock.patch.object(Pool, "refresh", counted_refresh))
        patches.enter_context(mock.patch.object(CombinationFamily, "write", counted_write))
        for name, value in _SMALL.items():
            patches.enter_context(mock.patch(name, value))
        GPUBoostClassifier(
            cat_features=range(N_NUMERIC, X.shape[1]), device="cuda", verbose=False
        ).fit(X, y)
    return card.totals, refreshes


def budget() -> dict[str, float]:
    """The same values as float32 and as float64 give the same fit, so only X's uploads differ."""
    narrow, wide = (
        default_fit(dtype, 0)[0]["bytes_uploaded"] for dtype in (np.float32, np.float64)
    )
    refreshes = default_fit(np.float32, 3)[1]
    in_all = sum(refreshes, Counter())
    return {
        "table_uploads": (wide - narrow) / (4 * N_ROWS * N_NUMERIC),
        "waits_a_refresh": max(one["waits"] for one in refreshes),
        "sorts_a_combination": round(in_all["sorts"] / in_all["combinations"], 2),
        "uploads_a_refresh": max(one["uploads"] for one in refreshes),
    }
