"""Launches of `kernels/metrics.cu`."""

from gpuboost.backends.structs import Draws, Measurement, Models, Ring, Rows
from gpuboost.runtime.launcher import Launcher


def measure(
    gpu: Launcher, job: Measurement, rows: Rows, models: Models, ring: Ring, draws: Draws
) -> None:
    raw = models.raw if job.out_of_bag else models.eval_raw
    n_sums = job.width + 1 if job.out_of_bag else job.width
    arguments = job, rows, models, raw, ring, draws
    gpu.over("metrics.pointwise", job.end - job.begin, *arguments, layers=(n_sums,))
