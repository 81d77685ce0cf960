"""Launches of `kernels/buckets.cu`."""

from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher

STAGED_BUCKETS, _THREADS, _CHUNK = 512, 512, 4096  # as in the kernel


def fill_buckets(gpu: Launcher, ws: Workspace, level: int) -> None:
    plan, per_part = ws.plan, ws.plan.buckets_a_part(level)
    n_parts, n_nodes = ws.tally.shape
    tables = ws.tally, ws.node_counts, ws.bucket_starts, ws.bucket_cursors
    gpu.launch(
        "buckets.plan_buckets", 1, 256, level, plan.subtracts, n_parts, per_part, n_nodes, *tables
    )
    inputs = (
        level,
        plan.subtracts,
        per_part,
        n_nodes,
        ws.parts,
        ws.node_counts,
        ws.leaves,
        ws.packed,
    )
    args = *inputs, ws.bucket_cursors, ws.bucket_rows, ws.bucket_packed
    longest = max(part.end - part.begin for part in plan.parts)
    if per_part <= STAGED_BUCKETS:
        grid = gpu.blocks(longest, each=_CHUNK), n_parts
        gpu.launch("buckets.scatter_staged", grid, _THREADS, *args)
    else:
        gpu.over("buckets.scatter_direct", longest, *args, layers=(n_parts,))
