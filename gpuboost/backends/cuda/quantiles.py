"""Launches of `kernels/quantiles.cu`."""

from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher


def select_quantiles(gpu: Launcher, ws: Workspace) -> None:
    plan, layers = ws.plan, ws.steps.shape[:2]
    rows = ws.segments, ws.leaves, ws.leaves.shape[1], ws.raw, ws.raw.shape[1]
    inputs = plan.seed, plan.row_threshold, ws.state, *rows, ws.targets, plan.n_targets, ws.weights
    leaves = ws.loss_parameters, plan.l2, plan.n_outputs, plan.n_leaves, ws.steps.size
    out = ws.selection, ws.digits
    for shift in (24, 16, 8, 0):
        gpu.over(
            "quantiles.count_digits",
            plan.n_rows,
            shift,
            *inputs,
            plan.n_leaves,
            *out,
            layers=layers,
        )
        gpu.over("quantiles.pick_digits", ws.steps.size, shift, *leaves, *out)
