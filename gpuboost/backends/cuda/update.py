"""Launches of `kernels/update.cu`."""

from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher


def advance(gpu: Launcher, ws: Workspace, trial: bool) -> None:
    plan, n_segments = ws.plan, len(ws.plan.segments)
    rate, out = (1.0, ws.gradients) if trial else (plan.rate, ws.raw)
    steps = ws.steps, plan.n_outputs, plan.n_leaves
    args = rate, ws.segments, ws.leaves, ws.leaves.shape[1], *steps, ws.raw, out, ws.raw.shape[1]
    gpu.over("update.advance", plan.n_rows, *args, layers=(n_segments,))
    if plan.n_eval_rows and not trial:
        tree = rate, plan.first_final, n_segments, ws.leaves[0, plan.n_rows :], *steps
        gpu.over("update.advance_eval", plan.n_eval_rows, *tree, ws.eval_raw, plan.n_eval_rows)


def record(gpu: Launcher, ws: Workspace) -> None:
    plan = ws.plan
    shape = plan.rate, plan.first_final, *ws.steps.shape, plan.n_metric_sums, ws.ring
    current = ws.state, ws.splits, ws.gains, ws.steps, ws.leaf_weights, ws.metric_sums
    done = ws.done_splits, ws.done_gains, ws.done_values, ws.done_weights, ws.done_metrics
    gpu.launch("update.record", 1, 256, *shape, *current, *done)
