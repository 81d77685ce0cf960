"""The exact weighted quantile of each leaf's residuals, found one byte of its key at a time.

A weight that grows with `reg_lambda` stands at 0, so that a few wild rows cannot move a leaf.
"""

import numpy as np

from gpuboost.backends.cpu.scales import in_bag, row_key, u
from gpuboost.backends.plan import EVERYTHING
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.arithmetic import narrow
from gpuboost.runtime.intrinsics import float_bits, float_from_bits
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads

WEIGHT_SCALE = float(1 << 30)  # weights average 1, so their sum stays under 2**61
_ZERO_KEY = 1 << 31


def select_quantiles(cpu: Threads, ws: Workspace) -> None:
    plan = ws.plan
    inputs = ws.state, ws.segments, ws.leaves, ws.raw, ws.targets, ws.weights, ws.loss_parameters
    count = len(plan.segments) * plan.n_outputs
    args = plan.seed, plan.row_threshold, plan.l2, *inputs, ws.digits, ws.selection
    cpu.spread(_select, count, 6 * plan.n_rows, *args)


@inline
def _key_of(residual: float) -> int:
    bits = np.int64(float_bits(narrow(residual)))
    return int(~bits if bits < 0 else bits + (1 << 31))


@inline
def residual_of(key: int) -> float:
    return np.float64(float_from_bits(np.int32(key - (1 << 31) if key >> 31 else ~key)))


@jit
def _select(
    seed: int,
    threshold: int,
    l2: float,
    state: np.ndarray,
    segments: np.ndarray,
    leaves: np.ndarray,
    raw: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    digits: np.ndarray,
    selection: np.ndarray,
    begin: int,
    end: int,
) -> None:
    bag_key = row_key(state, seed, 0)
    for job in range(begin, end):
        s, k = job // len(raw), job % len(raw)
        y, z = targets[min(k, len(targets) - 1)], raw[k][segments[s, 0] :]
        leaf_of, counts, chosen = leaves[segments[s, 3]], digits[s, k], selection[s, k]
        for shift in (24, 16, 8, 0):
            for row in range(segments[s, 2]):
                key, leaf = _key_of(np.float64(y[row]) - np.float64(z[row])), leaf_of[row]
                if shift < 24 and key >> (shift + 8) != chosen[leaf, 0]:
                    continue
                if threshold == EVERYTHING or in_bag(bag_key, row, threshold):
                    weight = np.float64(weights[row]) if len(weights) else 1.0
                    counts[leaf, u((key >> shift) & 255)] += np.int64(weight * WEIGHT_SCALE)
            for leaf in range(len(chosen)):
                _pick_digit(counts[leaf], chosen[leaf], levels[k], l2, shift)


@inline
def _pick_digit(
    counts: np.ndarray, chosen: np.ndarray, level: float, l2: float, shift: int
) -> None:
    resting = 1 + np.int64(min(l2, 1e8) * min(level, 1.0 - level) * WEIGHT_SCALE)
    if shift == 24:
        total = 0
        for count in counts:
            total += count
        chosen[0], chosen[1] = 0, min(total, int(np.ceil(level * total))) + resting
    if chosen[0] == _ZERO_KEY >> (shift + 8):
        counts[(_ZERO_KEY >> shift) & 255] += 2 * resting
    digit = 0
    while counts[digit] < chosen[1]:
        chosen[1] -= counts[digit]
        digit += 1
    chosen[0] = chosen[0] << 8 | digit
    counts[:] = 0
