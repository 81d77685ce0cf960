"""Launches of `kernels/monotone.cu`."""

from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher


def project(gpu: Launcher, ws: Workspace) -> None:
    plan = ws.plan
    arrays = ws.features, ws.splits, ws.masses, ws.steps, ws.projection
    grid = len(plan.segments), plan.constrained_outputs
    gpu.launch("monotone.project", grid, 64, plan.depth, plan.symmetric, plan.n_outputs, *arrays)
