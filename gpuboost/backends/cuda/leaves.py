"""Launches of `kernels/leaves.cu`."""

from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher

STAGED_LEAVES = 1024  # 16 bytes of shared memory each


def fit_leaves(gpu: Launcher, ws: Workspace, trial: bool) -> None:
    plan, (n_segments, n_sums, n_leaves, _) = ws.plan, ws.leaf_sums.shape
    staged = n_leaves <= STAGED_LEAVES
    settings = plan.seed, plan.row_threshold, plan.leaf_bits, plan.first_final, staged, ws.state
    rows = ws.segments, ws.leaves, ws.leaves.shape[1], ws.gradients, ws.hessians, ws.raw.shape[1]
    grid = gpu.blocks(plan.n_rows, n_segments * n_sums, each=1024), n_segments, n_sums
    args = *settings, *rows, ws.weights, n_leaves, ws.leaf_sums
    gpu.launch("leaves.sum_leaves", grid, 256, *args, shared=16 * n_leaves * staged)
    rules = trial, plan.leaf_bits, plan.first_final, plan.l2, plan.least_mass, plan.max_step
    arrays = ws.leaf_sums, ws.steps, ws.masses, ws.leaf_weights
    gpu.over(
        "leaves.leaf_values",
        ws.leaf_sums.size // 2,
        *rules,
        ws.state,
        ws.selection,
        *ws.steps.shape,
        *arrays,
    )
