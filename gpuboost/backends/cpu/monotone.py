"""Move leaf values as little as is simple so that monotone constraints hold exactly."""

import numpy as np

from gpuboost.backends.cpu.tables import feature_at, split_at
from gpuboost.backends.layout import count_leaves
from gpuboost.backends.structs import PROJECTION_SWEEPS, Leaves, Models, Nodes, SplitSearch
from gpuboost.runtime.arithmetic import narrow
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads


def project(
    cpu: Threads, leaves: Leaves, search: SplitSearch, nodes: Nodes, models: Models, rate: float
) -> None:
    cpu.call(_project, leaves, search, nodes, rate)


@inline
def _direction(features: np.ndarray, splits: np.ndarray, split: int) -> int:
    f = split_at(splits, split).feature
    return feature_at(features, f).direction if f >= 0 else 0


@inline
def _pooled(a: float, a_mass: float, b: float, b_mass: float) -> float:
    return (a * a_mass + b * b_mass) / (a_mass + b_mass) if a_mass + b_mass > 0.0 else 0.0


@inline
def _lattice(
    max_depth: int,
    features: np.ndarray,
    splits: np.ndarray,
    mass: np.ndarray,
    v: np.ndarray,
    work: np.ndarray,
) -> None:
    """A symmetric tree: pool the pairs that are out of order, then average the lowest monotone
    function above the result and the highest one below it."""
    n = len(v)
    for sweep in range(PROJECTION_SWEEPS + 1):
        if sweep == PROJECTION_SWEEPS:
            for leaf in range(n):
                work[leaf] = v[leaf]
        for depth in range(max_depth):
            direction = _direction(features, splits, (1 << depth) - 1)
            if not direction:
                continue
            for leaf in range(n):
                if (leaf >> depth & 1) == (direction < 0):
                    lower, upper = leaf, leaf ^ (1 << depth)
                    if sweep == PROJECTION_SWEEPS:
                        v[upper] = max(v[upper], v[lower])
                        work[lower] = min(work[lower], work[upper])
                    elif v[lower] > v[upper]:
                        v[lower] = v[upper] = _pooled(v[lower], mass[lower], v[upper], mass[upper])
    for leaf in range(n):
        v[leaf] = (v[leaf] + work[leaf]) * 0.5


@inline
def _bounded(
    nodes: Nodes, features: np.ndarray, mass: np.ndarray, v: np.ndarray, work: np.ndarray
) -> None:
    """Any other tree: a constrained split gives its sides bounds that meet between their means."""
    mean, weight, middles, low, high = work[0], work[1], work[2], work[3], work[4]
    for leaf in range(len(v)):
        mean[leaf], weight[leaf] = v[leaf], mass[leaf]
    for split in range(len(v) - 2, -1, -1):
        a, b = nodes.split_leaves[split], split + 1
        pooled = _pooled(mean[a], weight[a], mean[b], weight[b])
        in_order = _direction(features, nodes.splits, split) * (mean[b] - mean[a]) >= 0.0
        middles[split] = (mean[a] + mean[b]) * 0.5 if in_order else pooled
        mean[a], weight[a] = pooled, weight[a] + weight[b]
    low[0], high[0] = -np.inf, np.inf
    for split in range(len(v) - 1):
        a, b = int(nodes.split_leaves[split]), split + 1
        low[b], high[b] = low[a], high[a]
        direction = _direction(features, nodes.splits, split)
        if direction:
            lower, upper = (a, b) if direction > 0 else (b, a)
            high[lower] = low[upper] = max(low[a], min(high[a], middles[split]))
    for leaf in range(len(v)):
        v[leaf] = max(low[leaf], min(high[leaf], v[leaf]))


@jit
def _project(leaves: Leaves, search: SplitSearch, nodes: Nodes, rate: float) -> None:
    for m in range(len(leaves.steps)):
        for k in range(search.constrained_outputs):
            masses, work = leaves.masses[m, k], leaves.scratch[m, k]
            steps = leaves.steps[m, k][: count_leaves(nodes)]
            if nodes.symmetric:
                _lattice(nodes.n_waves, search.features, nodes.splits, masses, steps, work[0])
            else:
                _bounded(nodes, search.features, masses, steps, work)
            for leaf in range(len(steps)):
                leaves.increments[m, k, leaf] = narrow(rate * steps[leaf])
