"""Arithmetic that gives the same bits everywhere. The twin of `kernels/arithmetic.cuh`.

Library versions of exp and log differ between instruction sets, so these are built from
+ - * / alone, in one order.
"""

import math
from collections.abc import Collection
from typing import Final, TypeVar

import numpy as np

from gpuboost.runtime.jit import inline, portable
from gpuboost.runtime.machine.bits import double_bits, double_from_bits

Real = TypeVar("Real", float, np.ndarray)

LN2: Final = 0.6931471805599453
_LN2_HIGH = 0.693145751953125  # few enough bits that its product with an exponent is exact
_LN2_LOW = 1.4286068203094173e-06


@portable
def power_of_two(exponent: int) -> float:
    """Return 2**exponent exactly, for an exponent from -1022 to 1023."""
    return double_from_bits((exponent + 1023) << 52)


@portable
def exp(x: float) -> float:
    """Return e**x, with x clipped to [-700, 700]."""
    x = -700.0 if x < -700.0 else x
    x = 700.0 if x > 700.0 else x
    whole = np.floor(x * 1.4426950408889634 + 0.5)
    r = x - whole * _LN2_HIGH - whole * _LN2_LOW
    series = 1.0 / 39916800.0
    series = series * r + 1.0 / 3628800.0
    series = series * r + 1.0 / 362880.0
    series = series * r + 1.0 / 40320.0
    series = series * r + 1.0 / 5040.0
    series = series * r + 1.0 / 720.0
    series = series * r + 1.0 / 120.0
    series = series * r + 1.0 / 24.0
    series = series * r + 1.0 / 6.0
    series = series * r + 0.5
    series = series * r + 1.0
    series = series * r + 1.0
    return series * power_of_two(int(whole))


@portable
def log(x: Real) -> Real:
    """Return the natural logarithm of positive, normal numbers."""
    whole = (double_bits(x) - 0x3FE6A09E667F3BCD) >> 52  # leaves a factor in [sqrt(.5), sqrt(2))
    factor = double_from_bits(double_bits(x) - (whole << 52))
    s = (factor - 1.0) / (factor + 1.0)
    series = 0.0
    for odd in range(19, 0, -2):
        series = series * (s * s) + 1.0 / odd
    return 2.0 * s * series + whole * LN2


@inline
def sigmoid(x: float) -> float:
    """Return 1 / (1 + exp(-x))."""
    return 1.0 / (1.0 + exp(-x))


@inline
def softplus(x: float) -> float:
    """Return log(1 + exp(x)), without overflow."""
    return log(1.0 + exp(-abs(x))) + max(x, 0.0)


@inline
def narrow(x: float) -> np.float32:
    """Round to float32, clear of overflow and of the denormals that CuPy flushes."""
    x = 0.0 if abs(x) < 1e-30 else x
    x = 1e30 if x > 1e30 else x
    return np.float32(-1e30 if x < -1e30 else x)


@portable
def rank_discount(rank: Real) -> Real:
    """Return NDCG's discount 1 / log2(rank + 2), where the best rank is 0."""
    return LN2 / log(rank + 2.0)


def raised(base: float, exponent: float) -> float:
    """Return base**exponent for a positive base, with the same bits on every machine."""
    return float(exp(exponent * log(float(base))))


def mean(sample: np.ndarray) -> float:
    """Return the mean, added first to last. For rows on several workers, use `Shard.mean`."""
    return float(np.cumsum(sample)[-1] / len(sample))


def average(values: Collection[float]) -> float:
    """Return the mean of the values that are not NaN, or 0 if all are.

    NaN stands for a target or a class that a set of rows lacks.
    """
    known = [value for value in values if not math.isnan(value)]
    return math.fsum(known) / max(1, len(known))
