"""Launches of `kernels/metrics.cu`."""

import numpy as np

from gpuboost.backends.structs import Draws, Measurement, Models, Queries, Ring, Rows
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher


def measure(
    gpu: Launcher, job: Measurement, rows: Rows, models: Models, ring: Ring, draws: Draws
) -> None:
    raw = models.raw if job.out_of_bag else models.eval_raw
    n_sums = job.width + 1 if job.out_of_bag else job.width
    arguments = job, rows, models, raw, ring, draws
    gpu.over("metrics.pointwise", job.end - job.begin, *arguments, layers=(n_sums,))


def measure_ndcg(
    gpu: Launcher,
    job: Measurement,
    queries: Queries,
    rows: Rows,
    models: Models,
    ring: Ring,
    draws: Draws,
) -> None:
    gpu.over("metrics.ndcg", job.end - job.begin, job, queries, rows, models, ring, draws)


def measure_auc(
    gpu: Launcher, job: Measurement, rows: Rows, scores: Array, ring: Ring, draws: Draws
) -> None:
    order, negatives = gpu.cupy.argsort(scores), gpu.cupy.empty((rows.n_rows,), np.int64)
    gpu.over("metrics.negative_weights", rows.n_rows, rows, order, negatives)
    running = gpu.cupy.cumsum(negatives)
    gpu.over("metrics.auc", rows.n_rows, job, rows, scores[order], order, running, ring, draws)
