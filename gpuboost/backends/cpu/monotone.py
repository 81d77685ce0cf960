"""Move leaf values as little as is simple so that monotone constraints hold exactly."""

import numpy as np

from gpuboost.backends.cpu.tables import feature_at, split_at
from gpuboost.backends.structs import PROJECTION_SWEEPS, Leaves, Models, Nodes, Search
from gpuboost.runtime.arithmetic import narrow
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads


def project(
    cpu: Threads,
    leaves: Leaves,
    search: Search,
    nodes: Nodes,
    models: Models,
    scratch: np.ndarray,
    rate: float,
) -> None:
    _project(leaves, search, nodes, scratch, rate)


@inline
def _direction(features: np.ndarray, splits: np.ndarray, level: int, node: int) -> int:
    f = split_at(splits, level, node).feature
    return feature_at(features, f).direction if f >= 0 else 0


@inline
def _pooled(a: float, a_mass: float, b: float, b_mass: float) -> float:
    return (a * a_mass + b * b_mass) / (a_mass + b_mass) if a_mass + b_mass > 0.0 else 0.0


@inline
def _lattice(
    depth: int,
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
        for level in range(depth):
            direction = _direction(features, splits, level, 0)
            if not direction:
                continue
            for leaf in range(n):
                if (leaf >> level & 1) == (direction < 0):
                    lower, upper = leaf, leaf ^ (1 << level)
                    if sweep == PROJECTION_SWEEPS:
                        v[upper] = max(v[upper], v[lower])
                        work[lower] = min(work[lower], work[upper])
                    elif v[lower] > v[upper]:
                        v[lower] = v[upper] = _pooled(v[lower], mass[lower], v[upper], mass[upper])
    for leaf in range(n):
        v[leaf] = (v[leaf] + work[leaf]) * 0.5


@inline
def _bounded(
    depth: int,
    features: np.ndarray,
    splits: np.ndarray,
    mass: np.ndarray,
    v: np.ndarray,
    work: np.ndarray,
) -> None:
    """Depthwise: a constrained split gives its sides bounds that meet between their means."""
    n = len(v)
    mean, weight, low, high = work[: 2 * n], work[2 * n : 4 * n], work[4 * n : 6 * n], work[6 * n :]
    for leaf in range(n):
        mean[n + leaf], weight[n + leaf] = v[leaf], mass[leaf]
    for level in range(depth - 1, -1, -1):
        for at in range(1 << level, 2 << level):
            a, b = at + (1 << level), at + (2 << level)
            mean[at] = _pooled(mean[a], weight[a], mean[b], weight[b])
            weight[at] = weight[a] + weight[b]
    low[1], high[1] = -np.inf, np.inf
    for level in range(depth):
        for at in range(1 << level, 2 << level):
            a, b = at + (1 << level), at + (2 << level)
            low[a] = low[b] = low[at]
            high[a] = high[b] = high[at]
            direction = _direction(features, splits, level, at - (1 << level))
            if direction:
                lower, upper = (a, b) if direction > 0 else (b, a)
                middle = mean[at] if mean[lower] > mean[upper] else (mean[a] + mean[b]) * 0.5
                high[lower] = low[upper] = max(low[at], min(high[at], middle))
    for leaf in range(n):
        v[leaf] = max(low[n + leaf], min(high[n + leaf], v[leaf]))


@jit
def _project(
    leaves: Leaves, search: Search, nodes: Nodes, scratch: np.ndarray, rate: float
) -> None:
    for m in range(len(leaves.steps)):
        for k in range(search.constrained_outputs):
            masses, steps, work = leaves.masses[m, k], leaves.steps[m, k], scratch[m, k]
            if nodes.symmetric:
                _lattice(nodes.depth, search.features, nodes.splits, masses, steps, work)
            else:
                _bounded(nodes.depth, search.features, nodes.splits, masses, steps, work)
            for leaf in range(len(steps)):
                leaves.increments[m, k, leaf] = narrow(rate * steps[leaf])
