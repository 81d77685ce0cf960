"""Launches of `kernels/partition.cu`."""

from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher


def partition(gpu: Launcher, ws: Workspace, level: int) -> None:
    plan = ws.plan
    counted = len(plan.parts) if level + 1 < plan.depth else 0
    rows = ws.columns, ws.columns.shape[1], plan.n_rows, ws.leaves
    counts = ws.parts, counted, ws.tally.shape[1], ws.tally
    gpu.over(
        "partition.partition",
        -(-plan.n_rows // 4),
        level,
        plan.symmetric,
        ws.splits,
        *rows,
        *counts,
    )


def route(gpu: Launcher, ws: Workspace) -> None:
    plan = ws.plan
    if count := max(plan.n_eval_rows, plan.n_rows if plan.n_views > 1 else 0):
        columns = ws.view_columns, len(plan.features), ws.columns, ws.columns.shape[1]
        args = plan.depth, ws.splits, *columns, plan.n_rows, plan.n_eval_rows, ws.leaves
        gpu.over("partition.route", count, *args, layers=(plan.n_views,))
