"""Leaf values for every segment, from fixed-point sums of its body's unrounded gradients."""

import numpy as np

from gpuboost.backends.cpu.quantiles import WEIGHT_SCALE, residual_of
from gpuboost.backends.cpu.scales import in_bag, row_key, scales, u
from gpuboost.backends.plan import EVERYTHING
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.intrinsics import add_vector
from gpuboost.runtime.jit import jit
from gpuboost.runtime.threads import Threads

_BLOCK = 512


def fit_leaves(cpu: Threads, ws: Workspace, trial: bool) -> None:
    plan = ws.plan
    settings = plan.seed, plan.row_threshold, plan.leaf_bits, plan.first_final
    arrays = ws.state, ws.segments, ws.leaves, ws.gradients, ws.hessians, ws.weights
    shares = cpu.shares(ws.raw.shape[1], 1.5 * plan.n_outputs)
    sums = [ws.leaf_sums, *(np.zeros_like(ws.leaf_sums) for _ in shares[1:])]
    cpu.each(_sum_leaves, [(*settings, *arrays, sums[t], *slots) for t, slots in enumerate(shares)])
    for partial in sums[1:]:
        ws.leaf_sums += partial
    rules = trial, plan.leaf_bits, plan.first_final, plan.l2, plan.least_mass, plan.max_step
    _leaf_values(*rules, ws.state, ws.selection, ws.leaf_sums, ws.steps, ws.masses, ws.leaf_weights)


@jit
def _sum_leaves(
    seed: int,
    threshold: int,
    bits: int,
    first_final: int,
    state: np.ndarray,
    segments: np.ndarray,
    leaves: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    begin: int,
    end: int,
) -> None:
    g_scale, h_scale = scales(state, bits)
    bag_key, n_outputs, n_leaves = row_key(state, seed, 0), len(gradients), sums.shape[2]
    kept, g, h = np.empty(_BLOCK), np.empty(_BLOCK, np.int64), np.empty(_BLOCK, np.int64)
    kept[:] = 1.0
    for s in range(len(segments)):
        start, stop = segments[s, 0], min(end, segments[s, 0] + segments[s, 2])
        for at in range(max(begin, start), stop, _BLOCK):
            n, row = min(_BLOCK, stop - at), at - start
            leaf_of = leaves[segments[s, 3]][row : row + n]
            for i in range(n if threshold < EVERYTHING else 0):
                kept[i] = in_bag(bag_key, row + i, threshold)
            for k in range(n_outputs):
                for i in range(n):
                    g[i] = np.int64(gradients[k, u(at + i)] * kept[i] * g_scale)
                    h[i] = np.int64(hessians[k, u(at + i)] * kept[i] * h_scale)
                first = (s * (n_outputs + 1) + k) * n_leaves
                for i in range(n):
                    add_vector(sums, 2 * (first + leaf_of[i]), (g[i], h[i]))
            for i in range(n if s == first_final else 0):
                weight = np.float64(weights[u(row + i)]) if len(weights) else 1.0
                sums[s, u(n_outputs), leaf_of[i], 0] += np.int64(weight * WEIGHT_SCALE)


@jit
def _leaf_values(
    trial: bool,
    bits: int,
    first_final: int,
    l2: float,
    floor: float,
    max_step: float,
    state: np.ndarray,
    selection: np.ndarray,
    sums: np.ndarray,
    steps: np.ndarray,
    masses: np.ndarray,
    leaf_weights: np.ndarray,
) -> None:
    g_scale, h_scale = scales(state, bits)
    n_segments, n_outputs, n_leaves = steps.shape
    for leaf in range(n_leaves):
        leaf_weights[leaf] = sums[first_final, n_outputs, leaf, 0] / WEIGHT_SCALE
    for s in range(n_segments):
        for k in range(n_outputs):
            for leaf in range(n_leaves):
                g, h = sums[s, k, leaf, 0] / g_scale, sums[s, k, leaf, 1] / h_scale
                before = steps[s, k, leaf] if trial else 0.0
                if selection.shape[3]:
                    g = residual_of(selection[s, k, leaf, 0]) * h
                step = (g - l2 * before) / (h + l2) if h >= floor and h + l2 > 0.0 else 0.0
                steps[s, k, leaf] = before + max(-max_step, min(max_step, step))
                masses[s, k, leaf] = h
    sums[:] = 0
