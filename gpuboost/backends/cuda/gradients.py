"""Launches of `kernels/gradients.cu`."""

from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher


def gradients(gpu: Launcher, ws: Workspace, trial: bool) -> None:
    plan = ws.plan
    source = *ws.raw.shape, ws.gradients if trial else ws.raw
    data = ws.targets, *ws.targets.shape, ws.weights, ws.loss_parameters
    args = plan.gradient, ws.segments, *source, *data, ws.gradients, ws.hessians, ws.state
    gpu.over("gradients.gradients", plan.n_rows, *args, layers=(len(plan.segments),))
