"""Launches of `kernels/metrics.cu`."""

import numpy as np

from gpuboost.backends.codes import Measure
from gpuboost.backends.protocol import Measurement
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher


def measure(gpu: Launcher, ws: Workspace, job: Measurement) -> None:
    plan, count, out = ws.plan, job.end - job.begin, ws.metric_sums[job.at :]
    if job.measure == Measure.AUC:
        _auc(gpu, ws, job)
    elif job.measure == Measure.NDCG:
        arrays = ws.eval_raw, ws.targets, ws.group_of, ws.group_starts, job.parameters, out
        gpu.over("metrics.ndcg", count, job.cutoff, job.begin, job.end, plan.n_rows, *arrays)
    else:
        raw, shift, threshold = ws.eval_raw, -plan.n_rows, 0
        if job.out_of_bag:
            raw, shift, threshold = (
                ws.raw,
                plan.segments[plan.first_final].start,
                plan.row_threshold,
            )
        what = job.measure, job.link, job.width, plan.seed, threshold, job.begin, job.end, shift
        arrays = (
            ws.state,
            raw,
            *raw.shape,
            ws.targets,
            *ws.targets.shape,
            ws.weights,
            job.parameters,
        )
        gpu.over(
            "metrics.pointwise", count, *what, *arrays, out, layers=(job.width + job.out_of_bag,)
        )


def _auc(gpu: Launcher, ws: Workspace, job: Measurement) -> None:
    """The one metric that needs a sort, which allocates and waits."""
    count, rows, first = job.end - job.begin, slice(job.begin, job.end), job.begin - ws.plan.n_rows
    scores, truth = ws.eval_raw[0, first : first + count], (ws.targets[0, rows], ws.weights[rows])
    order, negatives = gpu.cupy.argsort(scores), gpu.cupy.empty((count,), np.int64)
    gpu.over("metrics.negative_weights", count, order, *truth, count, negatives)
    ordered = scores[order], order, gpu.cupy.cumsum(negatives)
    gpu.over(
        "metrics.auc", count, *ordered, *truth, count, job.parameters, ws.metric_sums[job.at :]
    )
