"""Launches of `kernels/ranking.cu`."""

from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher


def rank_gradients(gpu: Launcher, ws: Workspace) -> None:
    n, layers, groups = ws.plan.n_rows, (len(ws.plan.segments),), (ws.group_of, ws.group_starts)
    gpu.over("ranking.rank_rows", n, ws.segments, ws.raw, *groups, ws.ranks, layers=layers)
    inputs = ws.segments, ws.raw, ws.targets, *groups, ws.group_scales, ws.ranks
    gpu.over("ranking.lambdas", n, *inputs, ws.gradients, ws.hessians, layers=layers)
