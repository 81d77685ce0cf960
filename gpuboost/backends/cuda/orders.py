"""Launches of `kernels/orders.cu`."""

import numpy as np

from gpuboost.backends.structs import Draws, Measurement, Models, Queries, Ring, Rows
from gpuboost.model.links import Link
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher


def measure_sorted(
    gpu: Launcher, job: Measurement, rows: Rows, raw: Array, ring: Ring, draws: Draws
) -> None:
    n, scores = rows.n_rows, raw
    if job.link == Link.SOFTMAX:
        scores = gpu.cupy.empty(raw.shape, np.float64)
        gpu.over("orders.probabilities", n, raw, job.width, n, scores)
    weights = gpu.cupy.empty((2 * n,), np.int64)
    for k in range(job.width):
        order = gpu.cupy.argsort(scores[k])
        gpu.over("orders.weights_by_label", n, job, rows, k, order, weights)
        running = gpu.cupy.cumsum(weights)
        gpu.over("orders.area", n, job, rows, k, scores[k][order], order, running, ring, draws)


def measure_queries(
    gpu: Launcher,
    job: Measurement,
    queries: Queries,
    rows: Rows,
    models: Models,
    ring: Ring,
    draws: Draws,
) -> None:
    gpu.over("orders.by_query", job.end - job.begin, job, queries, rows, models, ring, draws)
