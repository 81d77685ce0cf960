"""Move leaf values as little as is simple so that monotone constraints hold exactly."""

import numpy as np

from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads

_SWEEPS = 3


def project(cpu: Threads, ws: Workspace) -> None:
    plan = ws.plan
    arrays = ws.features, ws.splits, ws.masses, ws.steps, ws.projection
    _project(plan.depth, plan.symmetric, plan.constrained_outputs, *arrays)


@inline
def _direction(features: np.ndarray, splits: np.ndarray, level: int, node: int) -> int:
    f = splits[(1 << level) - 1 + node, 0]
    return features[f, 3] if f >= 0 else 0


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
    for sweep in range(_SWEEPS + 1):
        for leaf in range(n if sweep == _SWEEPS else 0):
            work[leaf] = v[leaf]
        for level in range(depth):
            direction = _direction(features, splits, level, 0)
            for leaf in range(n if direction else 0):
                if (leaf >> level & 1) == (direction < 0):
                    lower, upper = leaf, leaf ^ (1 << level)
                    if sweep == _SWEEPS:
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
            mean[at], weight[at] = (
                _pooled(mean[a], weight[a], mean[b], weight[b]),
                weight[a] + weight[b],
            )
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
    depth: int,
    symmetric: bool,
    n_outputs: int,
    features: np.ndarray,
    splits: np.ndarray,
    masses: np.ndarray,
    steps: np.ndarray,
    projection: np.ndarray,
) -> None:
    for s in range(len(steps)):
        for k in range(n_outputs):
            work = projection[s, k].reshape(8 << depth)
            if symmetric:
                _lattice(depth, features, splits, masses[s, k], steps[s, k], work)
            else:
                _bounded(depth, features, splits, masses[s, k], steps[s, k], work)
