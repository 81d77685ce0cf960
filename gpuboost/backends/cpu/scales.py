"""These functions give a tree's fixed-point scales, its bag of rows, and a row's weight."""

import numpy as np

from gpuboost.backends.structs import (
    EVERYTHING,
    WEIGHT_BITS,
    Draws,
    FixedPointGradients,
    Rows,
    Summary,
)
from gpuboost.runtime import hashing
from gpuboost.runtime.arithmetic import power_of_two
from gpuboost.runtime.float32 import ONE
from gpuboost.runtime.hashing import Purpose
from gpuboost.runtime.jit import inline

WEIGHT_SCALE = float(1 << WEIGHT_BITS)


@inline
def needs_30_bits(quantized: FixedPointGradients) -> bool:
    """Return whether the largest gradient is over 2**10 times the typical one.

    Then 15 bits would round typical gradients too coarsely.
    """
    summary = quantized.summary
    largest = (summary[Summary.MAX_GRADIENT.value] >> 23) - 10
    count, total = summary[Summary.EXPONENT_COUNT.value], summary[Summary.EXPONENT_SUM.value]
    return quantized.may_need_30_bits and largest * count > total


@inline
def scales(summary: np.ndarray, bits: int) -> tuple[float, float]:
    """Return the powers of two that bring every gradient, and every hessian, under 2**bits."""
    return (
        power_of_two(bits + 126 - (summary[Summary.MAX_GRADIENT.value] >> 23)),
        power_of_two(bits + 126 - (summary[Summary.MAX_HESSIAN.value] >> 23)),
    )


@inline
def fixed(value: np.float32, scale: float) -> int:
    """Return `value * scale` as an integer. The product is exact, as a kernel's shifts are."""
    return int(np.float64(value) * scale)


@inline
def row_key(draws: Draws, channel: int) -> np.uint64:
    """Return the key from which the current tree draws each row's rounding in one channel."""
    return hashing.draw(hashing.stream(draws.seed, Purpose.ROUNDING, draws.tree[0]), channel)


@inline
def bag_of(draws: Draws) -> tuple[np.uint64, int, int]:
    """Return what `in_bag` needs for the current tree: a key, a threshold and the first row."""
    return row_key(draws, 0), draws.row_threshold, draws.first_row


@inline
def in_bag(bag: tuple[np.uint64, int, int], row: int) -> bool:
    """Return whether the tree's subsample holds a row."""
    key, threshold, first_row = bag
    drawn = hashing.high_word(hashing.draw(key, first_row + row))
    return (threshold == EVERYTHING) | bool(drawn < threshold)


@inline
def weight_of(rows: Rows, row: int) -> np.float32:
    """Return a row's weight, which is 1 in an unweighted table."""
    return rows.weights[np.uint64(row)] if rows.weighted else ONE


@inline
def targets_of(rows: Rows, output: int) -> np.ndarray:
    """Return the (stride,) targets that an output predicts."""
    return rows.targets[min(output, rows.n_targets - 1)]
