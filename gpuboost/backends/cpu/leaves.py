"""Leaf values for every supporting model, from fixed-point sums of its body's gradients."""

import numpy as np

from gpuboost.backends.cpu.quantiles import residual_of
from gpuboost.backends.cpu.scales import WEIGHT_SCALE, bag_of, fixed, in_bag, scales
from gpuboost.backends.cpu.tables import model_at, u
from gpuboost.backends.structs import (
    EVERYTHING,
    Draws,
    Gradients,
    Leaves,
    Models,
    Nodes,
    Quantiles,
    Rows,
)
from gpuboost.runtime.arithmetic import narrow
from gpuboost.runtime.jit import jit
from gpuboost.runtime.machine.intrinsics import add_vector
from gpuboost.runtime.single import ONE, f32
from gpuboost.runtime.threads import Threads

_CHUNK = 512


def sum_leaves(
    cpu: Threads,
    leaves: Leaves,
    gradients: Gradients,
    rows: Rows,
    models: Models,
    nodes: Nodes,
    draws: Draws,
) -> None:
    shares = cpu.shares(models.n_slots, 1.5 * models.n_outputs)
    spares = [np.zeros_like(leaves.sums) for _ in shares[1:]]
    arguments = leaves.bits, gradients, rows, models, nodes.leaves, draws
    by_thread = zip([leaves.sums, *spares], shares, strict=True)
    cpu.each(_sum_leaves, [(sums, *arguments, *slots) for sums, slots in by_thread])
    for spare in spares:
        leaves.sums[...] += spare


@jit
def _sum_leaves(
    sums: np.ndarray,
    bits: int,
    gradients: Gradients,
    rows: Rows,
    models: Models,
    all_leaves: np.ndarray,
    draws: Draws,
    begin: int,
    end: int,
) -> None:
    g_scale, h_scale = scales(gradients.summary, bits)
    bag = bag_of(draws)
    all_g, all_h = gradients.g, gradients.h
    weights = rows.weights
    n_outputs, n_leaves = models.n_outputs, sums.shape[2]
    kept = np.empty(_CHUNK, f32)
    g, h = np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int64)
    kept[:] = ONE
    for m in range(models.n_models):
        model = model_at(models.table, m)
        stop = min(end, model.start + model.body)
        for at in range(max(begin, model.start), stop, _CHUNK):
            n = min(_CHUNK, stop - at)
            row = at - model.start
            leaf_of = all_leaves[model.permutation][row : row + n]
            if draws.row_threshold < EVERYTHING:
                for i in range(n):
                    kept[i] = in_bag(bag, row + i)
            for k in range(n_outputs):
                for i in range(n):
                    g[i] = fixed(all_g[k, u(at + i)] * kept[i], g_scale)
                    h[i] = fixed(all_h[k, u(at + i)] * kept[i], h_scale)
                first = (m * (n_outputs + 1) + k) * n_leaves
                for i in range(n):
                    add_vector(sums, 2 * (first + leaf_of[i]), (g[i], h[i]))
            if m == models.first_final:
                for i in range(n):
                    weight = weights[u(row + i)] if rows.weighted else ONE
                    sums[m, u(n_outputs), leaf_of[i], 0] += fixed(weight, WEIGHT_SCALE)


def leaf_values(
    cpu: Threads,
    leaves: Leaves,
    gradients: Gradients,
    quantiles: Quantiles,
    models: Models,
    refining: bool,
    rate: float,
) -> None:
    _leaf_values(leaves, gradients.summary, quantiles, models.first_final, refining, rate)


@jit
def _leaf_values(
    leaves: Leaves,
    summary: np.ndarray,
    quantiles: Quantiles,
    first_final: int,
    refining: bool,
    rate: float,
) -> None:
    g_scale, h_scale = scales(summary, leaves.bits)
    sums, steps, l2 = leaves.sums, leaves.steps, leaves.l2
    n_models, n_outputs, n_leaves = steps.shape
    for leaf in range(n_leaves):
        leaves.weights[leaf] = sums[first_final, n_outputs, leaf, 0] / WEIGHT_SCALE
    for m in range(n_models):
        for k in range(n_outputs):
            for leaf in range(n_leaves):
                g, h = sums[m, k, leaf, 0] / g_scale, sums[m, k, leaf, 1] / h_scale
                before = steps[m, k, leaf] if refining else 0.0
                step = 0.0
                if quantiles.selects:
                    g = residual_of(quantiles.selection[m, k, leaf, 0]) * h
                if h >= leaves.least_mass and h + l2 > 0.0:
                    step = (g - l2 * before) / (h + l2)
                    knee = leaves.knees[k]
                    if abs(before + step) > knee and h > 0.0:
                        step = (g - l2 * (knee if before + step > 0.0 else -knee)) / h
                steps[m, k, leaf] = before + max(-leaves.max_step, min(leaves.max_step, step))
                leaves.masses[m, k, leaf] = h
                leaves.increments[m, k, leaf] = narrow(rate * steps[m, k, leaf])
    sums[:] = 0
