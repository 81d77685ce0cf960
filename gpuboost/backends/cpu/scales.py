"""A tree's fixed-point scales, its bag, and a row's weight."""

import numpy as np

from gpuboost.backends.structs import EVERYTHING, WEIGHT_BITS, Draws, Packed, Rows, Summary
from gpuboost.runtime import hashing
from gpuboost.runtime.arithmetic import power_of_two
from gpuboost.runtime.hashing import Purpose
from gpuboost.runtime.jit import inline
from gpuboost.runtime.single import ONE

WEIGHT_SCALE = float(1 << WEIGHT_BITS)


@inline
def is_wide(packed: Packed) -> bool:
    """Whether the largest gradient is over 2**10 times the typical one."""
    summary = packed.summary
    largest = (summary[Summary.MAX_GRADIENT.value] >> 23) - 10
    count, total = summary[Summary.EXPONENT_COUNT.value], summary[Summary.EXPONENT_SUM.value]
    return packed.may_widen and largest * count > total


@inline
def scales(summary: np.ndarray, bits: int) -> tuple[float, float]:
    """Powers of two that bring every gradient, and every hessian, under 2**bits."""
    return (
        power_of_two(bits + 126 - (summary[Summary.MAX_GRADIENT.value] >> 23)),
        power_of_two(bits + 126 - (summary[Summary.MAX_HESSIAN.value] >> 23)),
    )


@inline
def fixed(value: np.float32, scale: float) -> int:
    """The product is exact, so this is what a kernel gets by shifts."""
    return int(np.float64(value) * scale)


@inline
def row_key(draws: Draws, plane: int) -> np.uint64:
    return hashing.draw(hashing.stream(draws.seed, Purpose.ROUNDING, draws.tree[0]), plane)


@inline
def bag_of(draws: Draws) -> tuple[np.uint64, int, int]:
    return row_key(draws, 0), draws.row_threshold, draws.first_row


@inline
def in_bag(bag: tuple[np.uint64, int, int], row: int) -> bool:
    key, threshold, first_row = bag
    return (threshold == EVERYTHING) | bool(
        hashing.high_word(hashing.draw(key, first_row + row)) < threshold
    )


@inline
def weight_of(rows: Rows, row: int) -> np.float32:
    return rows.weights[np.uint64(row)] if rows.weighted else ONE


@inline
def targets_of(rows: Rows, output: int) -> np.ndarray:
    """The target that an output predicts, by row."""
    return rows.targets[min(output, rows.n_targets - 1)]
