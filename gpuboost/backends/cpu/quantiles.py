"""The exact weighted quantile of each leaf's residuals, found one byte of its key at a time.

A weight that grows with `reg_lambda` stands at 0, so that a few wild rows cannot move a leaf.
"""

import numpy as np

from gpuboost.backends.cpu.scales import WEIGHT_SCALE, bag_of, fixed, in_bag, targets_of
from gpuboost.backends.cpu.tables import model_at, u
from gpuboost.backends.layout import count_leaves
from gpuboost.backends.structs import EVERYTHING, Draws, Leaves, Models, Nodes, Quantiles, Rows
from gpuboost.runtime.float32 import ONE, f32, narrow32
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.bits import float_bits, float_from_bits
from gpuboost.runtime.threads import Threads

_ZERO_KEY = 1 << 31


def count_digits(
    cpu: Threads,
    quantiles: Quantiles,
    rows: Rows,
    models: Models,
    nodes: Nodes,
    draws: Draws,
    shift: int,
) -> None:
    count, cost = models.n_models * models.n_outputs, 1.5 * rows.n_rows
    cpu.spread(_count_digits, count, cost, quantiles, rows, models, nodes.leaves, draws, shift)


def pick_digits(
    cpu: Threads, quantiles: Quantiles, leaves: Leaves, models: Models, nodes: Nodes, shift: int
) -> None:
    cpu.call(_pick_digits, quantiles, nodes, leaves.l2, shift)


@inline
def _key_of(residual: f32) -> int:
    bits = np.int64(float_bits(narrow32(residual)))
    return int(~bits if bits < 0 else bits + _ZERO_KEY)


@inline
def residual_of(key: int) -> float:
    """Return the residual that an order-preserving 32-bit key stands for."""
    return np.float64(float_from_bits(np.int32(key - _ZERO_KEY if key >> 31 else ~key)))


@jit
def _count_digits(
    quantiles: Quantiles,
    rows: Rows,
    models: Models,
    all_leaves: np.ndarray,
    draws: Draws,
    shift: int,
    begin: int,
    end: int,
) -> None:
    bag, weights = bag_of(draws), rows.weights
    for job in range(begin, end):
        m, k = job // models.n_outputs, job % models.n_outputs
        model = model_at(models.table, m)
        y, z = targets_of(rows, k), models.raw[k][model.start :]
        leaf_of = all_leaves[model.permutation]
        digits, selection = quantiles.digits[m, k], quantiles.selection[m, k]
        for row in range(model.body):
            if y[row] != y[row]:  # a missing target
                continue
            key, leaf = _key_of(y[row] - z[row]), leaf_of[row]
            if shift < 24 and key >> (shift + 8) != selection[leaf, 0]:
                continue
            if draws.row_threshold == EVERYTHING or in_bag(bag, row):
                weight = weights[row] if rows.weighted else ONE
                digits[leaf, u((key >> shift) & 255)] += fixed(weight, WEIGHT_SCALE)


@jit
def _pick_digits(quantiles: Quantiles, nodes: Nodes, l2: float, shift: int) -> None:
    n_models, n_outputs = quantiles.digits.shape[:2]
    for m, k, leaf in np.ndindex(n_models, n_outputs, int(count_leaves(nodes))):
        counts, selection = quantiles.digits[m, k, leaf], quantiles.selection[m, k, leaf]
        key, to_go, alpha = selection[0], selection[1], quantiles.alphas[k]
        resting = 1 + np.int64(min(l2, 1e8) * min(alpha, 1.0 - alpha) * WEIGHT_SCALE)
        if shift == 24:
            total = 0
            for count in counts:
                total += count
            key, to_go = 0, min(total, int(np.ceil(alpha * total))) + resting
        if key == _ZERO_KEY >> (shift + 8):
            counts[(_ZERO_KEY >> shift) & 255] += 2 * resting
        digit = 0
        while counts[digit] < to_go:
            to_go -= counts[digit]
            digit += 1
        selection[0], selection[1] = key << 8 | digit, to_go
        counts[:] = 0
