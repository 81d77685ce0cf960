"""These stages launch the kernels of `kernels/ranking_metrics.cu`."""

import numpy as np

from gpuboost.backends.structs import Draws, Measurement, Models, Queries, Ring, Rows
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher


def score_keys(
    gpu: Launcher, job: Measurement, models: Models, first_row: int, keys: Array
) -> None:
    n = keys.shape[1]
    gpu.over("ranking_metrics.score_keys", n, job, models, first_row, n, keys)


def measure_sorted(
    gpu: Launcher, job: Measurement, rows: Rows, keys: Array, ring: Ring, draws: Draws
) -> None:
    n = rows.n_rows
    weights = gpu.cupy.empty((2 * n,), np.int64)
    for k in range(job.width):
        order = gpu.cupy.argsort(keys[k])
        gpu.over("ranking_metrics.weights_by_label", n, job, rows, k, order, weights)
        running = gpu.cupy.cumsum(weights)
        arguments = job, rows, k, keys[k].take(order), order, running, ring, draws
        gpu.over("ranking_metrics.area", n, *arguments)


def measure_queries(
    gpu: Launcher,
    job: Measurement,
    queries: Queries,
    rows: Rows,
    models: Models,
    ring: Ring,
    draws: Draws,
) -> None:
    arguments = job, queries, rows, models, ring, draws
    gpu.over("ranking_metrics.by_query", job.end - job.begin, *arguments)
