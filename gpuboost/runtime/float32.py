"""Float32 arithmetic for per-row gradients and losses. The twin of `kernels/float32.cuh`.

Most GPUs run float64 at 1/64 of the rate. But CuPy flushes float32 denormals to zero, and a CPU
does not, so every result passes through `narrow32` before anything may magnify it. Numba widens a
float32 that meets a Python number: write constants as `f32(...)`.
"""

import numpy as np

from gpuboost.runtime.jit import inline
from gpuboost.runtime.machine.bits import float_bits, float_from_bits

f32 = np.float32
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)
# A denormal is under half the last place of the smallest value, so adding one changes nothing.
_SMALLEST, _LARGEST = f32(1e-30), f32(1e30)


@inline
def clamp32(x: f32, reach: f32) -> f32:
    """Clip x to [-reach, reach]."""
    x = reach if x > reach else x
    return -reach if x < -reach else x


@inline
def narrow32(x: f32) -> f32:
    """Return x with tiny values set to 0 and huge ones clipped, clear of denormals and overflow."""
    return ZERO if abs(x) < _SMALLEST else clamp32(x, _LARGEST)


@inline
def exp32(x: f32) -> f32:
    """Return e**x, with x clipped to [-80, 80]."""
    x = clamp32(x, f32(80))
    whole = np.floor(x * f32(1.44269504) + HALF)
    r = x - whole * f32(0.693359375) + whole * f32(2.12194440e-4)
    series = ONE / f32(5040)
    series = series * r + ONE / f32(720)
    series = series * r + ONE / f32(120)
    series = series * r + ONE / f32(24)
    series = series * r + ONE / f32(6)
    series = series * r + HALF
    series = series * r + ONE
    series = series * r + ONE
    return series * float_from_bits(np.int32((np.int32(whole) + 127) << 23))


@inline
def both_sides(log_odds: f32) -> tuple[f32, f32]:
    """Return sigmoid(log_odds) and 1 minus it.

    Neither is found by subtraction, so both keep their digits.
    """
    odds = exp32(-abs(log_odds))
    likelier = ONE / (ONE + odds)
    rarer = odds * likelier
    return (rarer if log_odds < ZERO else likelier), (likelier if log_odds < ZERO else rarer)


@inline
def _log_ratio32(s: f32) -> f32:
    """Return log((1 + s) / (1 - s)), for an `s` of size up to 1/3."""
    series = ZERO
    for odd in range(15, 0, -2):
        series = series * (s * s) + ONE / f32(odd)
    return TWO * s * series


@inline
def log32(x: f32) -> f32:
    """Return the logarithm of a positive, normal number."""
    whole = (float_bits(x) - 0x3F3504F3) >> 23  # those are the bits of sqrt(1/2)
    factor = float_from_bits(np.int32(float_bits(x) - whole * (1 << 23)))
    return _log_ratio32((factor - ONE) / (factor + ONE)) + f32(whole) * f32(0.693147181)


@inline
def log1p32(x: f32) -> f32:
    """Return log(1 + x), with all its digits for a small positive `x`."""
    return _log_ratio32(x / (TWO + x)) if x <= ONE else log32(ONE + x)


@inline
def softplus32(x: f32) -> f32:
    """Return log(1 + exp(x)), without overflow."""
    odds = exp32(-abs(x))
    return _log_ratio32(odds / (TWO + odds)) + max(x, ZERO)


@inline
def exp_bend32(x: f32) -> f32:
    """Return exp(x) - 1 - x, with all its digits for a small `x`."""
    if abs(x) > ONE:
        return exp32(x) - ONE - x
    series = ONE
    for n in range(11, 2, -1):
        series = series * x * (ONE / f32(n)) + ONE
    return narrow32(HALF * x * x * series)


def narrowed(values: np.ndarray) -> np.ndarray:
    """Return a host array as float32, treating each value as `narrow32` does."""
    single = np.clip(values, -1e30, 1e30, out=np.empty(values.shape, f32))
    np.copyto(single, 0.0, where=np.abs(single) < 1e-30)
    return single
