"""Leaf values for every supporting model, from fixed-point sums of its body's gradients."""

import numpy as np

from gpuboost.backends.cpu.quantiles import residual_of
from gpuboost.backends.cpu.scales import WEIGHT_SCALE, bag_of, fixed, in_bag, scales
from gpuboost.backends.cpu.tables import model_at, split_at, u
from gpuboost.backends.cpu.totals import move_sums
from gpuboost.backends.layout import count_leaves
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
from gpuboost.runtime.float32 import ONE, f32
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.intrinsics import add_vector, use_widest_vectors
from gpuboost.runtime.tape import spare_zeros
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
    pieces = cpu.ranges(models.n_positions, 1.5 * models.n_outputs)
    spares = spare_zeros((len(pieces) - 1, *leaves.sums.shape))
    arguments = leaves.bits, gradients, rows, models, nodes.leaves, draws
    by_thread = zip([leaves.sums, *spares], pieces, strict=True)
    cpu.each(_sum_leaves, [(sums, *arguments, *positions) for sums, positions in by_thread])
    for spare in spares:
        cpu.call(move_sums, spare.reshape(-1), leaves.sums.reshape(-1))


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
    use_widest_vectors()
    g_scale, h_scale = scales(gradients.summary, bits)
    bag = bag_of(draws)
    all_g, all_h = gradients.g, gradients.h
    weights = rows.weights
    n_outputs, n_leaves = models.n_outputs, sums.shape[2]
    kept = np.empty(_CHUNK, f32)
    g, h, w = np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int64)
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
                if k or m != models.first_final:
                    for i in range(n):
                        add_vector(sums, 2 * (first + leaf_of[i]), (g[i], h[i]))
                    continue
                for i in range(n):
                    w[i] = fixed(weights[u(row + i)] if rows.weighted else ONE, WEIGHT_SCALE)
                # In one loop, the two additions wait for their last ones at the same time.
                first_weight = first + n_outputs * n_leaves
                for i in range(n):
                    add_vector(sums, 2 * (first + leaf_of[i]), (g[i], h[i]))
                    add_vector(sums, 2 * (first_weight + leaf_of[i]), (w[i],))


def leaf_values(
    cpu: Threads,
    leaves: Leaves,
    gradients: Gradients,
    quantiles: Quantiles,
    models: Models,
    nodes: Nodes,
    refining: bool,
    rate: float,
) -> None:
    arguments = leaves, gradients.summary, quantiles, nodes, models.first_final, refining, rate
    cpu.call(_leaf_values, *arguments)


@inline
def _newton(
    leaves: Leaves, knee: float, g: float, h: float, before: float, prior: float, unmoved: float
) -> float:
    """Return a node's value after a Newton step from `before`; `unmoved` if it is too light."""
    l2 = leaves.l2
    if not (h >= leaves.least_mass and h + l2 > 0.0):
        return unmoved
    if leaves.l1:
        g -= max(-leaves.l1, min(leaves.l1, g + h * before + l2 * prior))
    step = (g - l2 * (before - prior)) / (h + l2)
    distance = before + step - prior
    if abs(distance) > knee and h > 0.0:
        step = (g - l2 * (knee if distance > 0.0 else -knee)) / h
    return before + max(-leaves.max_step, min(leaves.max_step, step))


@inline
def _find_priors(
    leaves: Leaves, nodes: Nodes, knee: float, work: np.ndarray, priors: np.ndarray
) -> None:
    """Give each leaf its parent's value, where each node is shrunk toward its own parent.

    The first two rows of `work` come with the leaves' sums.
    """
    g, h, split_g, split_h = work[0], work[1], work[2], work[3]
    n_splits = count_leaves(nodes) - 1
    for split in range(n_splits - 1, -1, -1):
        leaf = nodes.split_leaves[split]
        split_g[split] = g[leaf] = g[leaf] + g[split + 1]
        split_h[split] = h[leaf] = h[leaf] + h[split + 1]
    priors[0] = 0.0
    for split in range(n_splits):
        leaf = nodes.split_leaves[split]
        prior = priors[leaf]
        if split_at(nodes.splits, split).feature >= 0:
            prior = _newton(leaves, knee, split_g[split], split_h[split], 0.0, prior, prior)
        priors[leaf] = priors[split + 1] = prior


@inline
def _sums_of(
    leaves: Leaves, quantiles: Quantiles, units: tuple[float, float], m: int, k: int, leaf: int
) -> tuple[float, float]:
    g, h = leaves.sums[m, k, leaf, 0] / units[0], leaves.sums[m, k, leaf, 1] / units[1]
    if leaves.weights[leaf] < leaves.least_weight:
        g = h = 0.0
    if quantiles.selects:
        g = residual_of(quantiles.selection[m, k, leaf, 0]) * h
    return g, h


@jit
def _leaf_values(
    leaves: Leaves,
    summary: np.ndarray,
    quantiles: Quantiles,
    nodes: Nodes,
    first_final: int,
    refining: bool,
    rate: float,
) -> None:
    units, sums, steps = scales(summary, leaves.bits), leaves.sums, leaves.steps
    n_models, n_outputs, _ = steps.shape
    n_leaves = count_leaves(nodes)
    for leaf in range(n_leaves):
        leaves.weights[leaf] = sums[first_final, n_outputs, leaf, 0] / WEIGHT_SCALE
        sums[first_final, n_outputs, leaf, 0] = 0
    for m in range(n_models):
        for k in range(n_outputs):
            knee, priors = leaves.knees[k], leaves.priors[m, k]
            if leaves.to_parent and not refining:
                work = leaves.scratch[m, k]
                for leaf in range(n_leaves):
                    work[0, leaf], work[1, leaf] = _sums_of(leaves, quantiles, units, m, k, leaf)
                _find_priors(leaves, nodes, knee, work, priors)
            for leaf in range(n_leaves):
                g, h = _sums_of(leaves, quantiles, units, m, k, leaf)
                sums[m, k, leaf, 0] = sums[m, k, leaf, 1] = 0
                before, prior = steps[m, k, leaf] if refining else 0.0, priors[leaf]
                unmoved = before if refining else prior
                steps[m, k, leaf] = _newton(leaves, knee, g, h, before, prior, unmoved)
                leaves.masses[m, k, leaf] = h
                leaves.increments[m, k, leaf] = narrow(rate * steps[m, k, leaf])
