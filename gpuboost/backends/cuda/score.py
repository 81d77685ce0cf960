"""Launches of `kernels/score.cu`."""

from gpuboost.backends.plan import Group, aligned
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher


def score(gpu: Launcher, ws: Workspace, level: int, group: Group) -> None:
    plan = ws.plan
    mode = plan.symmetric, plan.cosine, plan.may_widen, plan.constrained_outputs
    rules = plan.seed, plan.column_threshold, plan.l2, plan.min_child_weight
    tables = ws.state, ws.noise, ws.features, ws.discounts, ws.constraints, plan.constraint_words
    sums = ws.splits, ws.node_counts, ws.sums, *ws.sums.shape[:3], ws.sums.shape[-1]
    args = (
        level,
        *group,
        len(plan.features),
        *mode,
        *rules,
        *tables,
        *sums,
        ws.best_cell,
        ws.best_scores,
    )
    blocks = (group.end - group.begin) * (1 if plan.symmetric else 1 << level)
    cells = max(feature.n_cells for feature in plan.features[group.begin : group.end])
    gpu.launch("score.score", blocks, min(288, aligned(cells + 1)), *args)


def select(gpu: Launcher, ws: Workspace, level: int) -> None:
    plan = ws.plan
    best = ws.features, len(plan.features), ws.best_cell, ws.best_scores
    args = level, plan.symmetric, plan.min_split_gain, *best, ws.splits, ws.gains
    threads = min(128, aligned(len(plan.features)))
    gpu.launch("score.select_splits", 1 if plan.symmetric else 1 << level, threads, *args)
