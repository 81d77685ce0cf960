"""Launches of `kernels/quantize.cu`."""

from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher


def quantize(gpu: Launcher, ws: Workspace) -> None:
    plan = ws.plan
    settings = plan.seed, plan.row_threshold, plan.may_widen
    outputs = plan.n_outputs, plan.n_searched, plan.signed_sketch
    arrays = ws.gradients, ws.hessians, ws.raw.shape[1], ws.packed, ws.packed.shape[1], ws.state
    args = ws.segments, *settings, *outputs, *arrays
    gpu.over("quantize.quantize", plan.n_rows, *args, layers=(plan.n_prefixes,))
