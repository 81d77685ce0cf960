"""Launches of `kernels/scan.cu`."""

from gpuboost.backends.plan import Group
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher


def scan(gpu: Launcher, ws: Workspace, level: int, group: Group) -> None:
    plan, per_part, n_features = ws.plan, ws.plan.buckets_a_part(level), group.end - group.begin
    n_buckets = len(plan.parts) * per_part
    shape = level, plan.subtracts, n_buckets, per_part, ws.node_counts.shape[1]
    features = ws.features[group.begin :], n_features, plan.n_searched
    arrays = ws.node_counts, ws.histograms, ws.sums, ws.sums.shape[-1]
    n_warps = n_buckets * plan.n_searched * n_features
    gpu.launch("scan.scan", -(-n_warps // 8), 256, *shape, *features, *arrays)
