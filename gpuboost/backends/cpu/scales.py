"""A tree's fixed-point scales and its bag, both read off the state."""

import numpy as np

from gpuboost.backends.codes import State
from gpuboost.runtime import hashing
from gpuboost.runtime.arithmetic import power_of_two
from gpuboost.runtime.jit import inline

u = np.uint64  # an unsigned index spares Numba's test for a negative one, and lets loops vectorise


@inline
def is_wide(state: np.ndarray, may_widen: bool) -> bool:
    """Whether the largest gradient is over 2**10 times the typical one."""
    largest = (state[State.MAX_GRADIENT.value] >> 23) - 10
    count, total = state[State.EXPONENT_COUNT.value], state[State.EXPONENT_SUM.value]
    return may_widen and largest * count > total


@inline
def scales(state: np.ndarray, bits: int) -> tuple[float, float]:
    """Powers of two that bring every gradient, and every hessian, under 2**bits."""
    return (
        power_of_two(bits + 126 - (state[State.MAX_GRADIENT.value] >> 23)),
        power_of_two(bits + 126 - (state[State.MAX_HESSIAN.value] >> 23)),
    )


@inline
def row_key(state: np.ndarray, seed: int, output: int) -> np.uint64:
    return hashing.draw(hashing.stream(seed, hashing.ROUNDING, state[State.TREE.value]), output)


@inline
def in_bag(first_key: np.uint64, row: int, threshold: int) -> bool:
    """`first_key` is the `row_key` of output 0."""
    return bool(hashing.high_word(hashing.draw(first_key, row)) < threshold)
