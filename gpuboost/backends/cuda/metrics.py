"""These stages launch the kernels of `kernels/metrics.cu`."""

from gpuboost.backends.structs import Draws, Leaves, Measurement, Models, Nodes, Ring, Rows
from gpuboost.runtime.launcher import Launcher


def measure(
    gpu: Launcher,
    job: Measurement,
    rows: Rows,
    models: Models,
    nodes: Nodes,
    leaves: Leaves,
    ring: Ring,
    draws: Draws,
) -> None:
    raw = models.raw if job.out_of_bag else models.eval_raw
    arguments = job, rows, models, raw, nodes, leaves, ring, draws
    gpu.over("metrics.pointwise", job.end - job.begin, *arguments, layers=(job.width,))
