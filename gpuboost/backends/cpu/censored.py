"""The likelihood of a value that is known to lie between two bounds. The twin of
`kernels/censored.cuh`.

The value is a prediction plus noise of median 0 and scale 1. Equal bounds give the density.
"""

from typing import Any

import numpy as np

from gpuboost.backends.structs import Distribution
from gpuboost.runtime.arithmetic import exp, log, softplus
from gpuboost.runtime.float32 import (
    HALF,
    ONE,
    ZERO,
    both_sides,
    exp32,
    exp_bend32,
    f32,
    log32,
    narrow32,
    softplus32,
)
from gpuboost.runtime.jit import inline, jit

_ROOT_TWO_PI = f32(2.50662827)
_LOG_ROOT_TWO_PI = 0.9189385332046727
_EXTREME_MEDIAN = f32(-0.36651292)  # log(log(2))
_WIDE_MEDIAN = float(_EXTREME_MEDIAN)


@inline
def _mills(x: Any) -> Any:
    """The normal tail beyond `x >= 0` over the density there, to 7 digits, in the type of x."""
    t = f32(4) / (f32(4) + x)
    u = t + t - ONE
    series = f32(4.254339e-06) * u + f32(9.993782e-05)
    series = series * u + f32(7.0662645e-05)
    series = series * u - f32(0.0009829619)
    series = series * u - f32(0.0021695658)
    series = series * u + f32(0.004709808)
    series = series * u + f32(0.03784413)
    series = series * u + f32(0.11688768)
    series = series * u + f32(0.24260284)
    series = series * u + f32(0.3809426)
    series = series * u + f32(0.47330475)
    return series * t


@inline
def _normal_derivatives(low: f32, high: f32) -> tuple[f32, f32]:
    """For bounds whose middle is not below 0."""
    middle, width = HALF * (low + high), high - low
    if width * max(middle, ONE) < f32(0.25):  # the tails would cancel
        curvature = ONE - width * width / f32(12)
        return middle * curvature, curvature
    if low > f32(20):
        return low + ONE / low, ONE
    low, high = max(low, f32(-12)), min(high, f32(40))
    fall = exp32(-HALF * (high - low) * (high + low))  # of the density, from `low` to `high`
    tail = _mills(abs(low))
    if low < ZERO:
        tail = _ROOT_TWO_PI * exp32(HALF * low * low) - tail
    mass = tail - fall * _mills(max(high, ZERO))
    pull = (ONE - fall) / mass
    return pull, min(max(pull * pull - (low - high * fall) / mass, ZERO), ONE)


@inline
def _extreme_derivatives(low: f32, high: f32) -> tuple[f32, f32]:
    before = exp32(min(low + _EXTREME_MEDIAN, f32(8)))  # the hazard up to `low`
    within = narrow32(exp32(min(high + _EXTREME_MEDIAN, f32(8))) - before)
    if within < f32(0.3):
        square = within * within
        bend = square * (ONE / f32(12) - square / f32(720))
        push, rest = ONE - HALF * within + bend, HALF * within + bend
    else:
        push = within / (exp32(within) - ONE)
        rest = push + within - ONE
    return before - push, before + push * rest


@inline
def censored_derivatives(distribution: int, low: f32, high: f32) -> tuple[f32, f32]:
    """Return the negative gradient and the hessian, given the bounds minus the prediction."""
    if distribution == Distribution.LOGISTIC:
        below_low, above_low = both_sides(low)
        below_high, above_high = both_sides(high)
        return below_low - above_high, below_low * above_low + below_high * above_high
    if distribution == Distribution.EXTREME:
        return _extreme_derivatives(low, high)
    mirrored = low + high < ZERO
    pull, curvature = _normal_derivatives(-high if mirrored else low, -low if mirrored else high)
    return (-pull if mirrored else pull), curvature


@inline
def _log_of_rest32(x: f32) -> f32:
    """log(1 - exp(-x)), or 0 for the width 0 of an exact value."""
    if x == ZERO:
        return ZERO
    return log32(x - exp_bend32(-x)) if x < ONE else log32(ONE - exp32(-x))


@inline
def _normal_loss32(low: f32, high: f32, width: f32) -> f32:
    """For bounds whose middle is not below 0."""
    middle, constant = HALF * (low + high), f32(_LOG_ROOT_TWO_PI)
    if width * max(middle, ONE) < f32(0.25):  # the tails would cancel
        at_middle, tilt = HALF * middle * middle + constant, width * middle
        if not width:
            return at_middle
        return at_middle - (log32(width) + (tilt * tilt - width * width) / f32(24))
    at_low = HALF * low * low + constant
    if low >= ZERO:
        return at_low - log32(_mills(low) - narrow32(exp32(-width * middle) * _mills(high)))
    at_high = HALF * high * high + constant
    return -log32(ONE - exp32(-at_low) * _mills(-low) - exp32(-at_high) * _mills(high))


@inline
def censored_loss32(distribution: int, lower: f32, upper: f32, predicted: f32) -> f32:
    """Return one row's negative log-likelihood in float32, as the metric takes it."""
    low, high, width = lower - predicted, upper - predicted, upper - lower
    if distribution == Distribution.LOGISTIC:
        return softplus32(low) + softplus32(-high) - _log_of_rest32(width)
    if distribution == Distribution.EXTREME:
        log_within = high + _EXTREME_MEDIAN + _log_of_rest32(width)
        if width and log_within > f32(-16):
            log_within = _log_of_rest32(exp32(log_within))
        return exp32(low + _EXTREME_MEDIAN) - log_within
    mirrored = low + high < ZERO
    return _normal_loss32(-high if mirrored else low, -low if mirrored else high, width)


# The rest is the same loss in float64, and has no twin. The host's search for the scale compares
# losses that differ by less than float32 could show.


@inline
def _log_of_rest(x: float) -> float:
    """log(1 - exp(-x)), or 0 for the width 0 of an exact value."""
    if x == 0.0:
        return 0.0
    return log(x) if x < 1e-7 else log(1.0 - exp(-x))


@inline
def _normal_loss(low: float, high: float, width: float) -> float:
    """For bounds whose middle is not below 0."""
    middle = 0.5 * (low + high)
    if width * max(middle, 1.0) < 1e-3:
        return 0.5 * middle * middle + _LOG_ROOT_TWO_PI - (log(width) if width else 0.0)
    at_low = 0.5 * low * low + _LOG_ROOT_TWO_PI
    if low >= 0.0:
        return at_low - log(_mills(low) - exp(-width * middle) * _mills(high))
    at_high = 0.5 * high * high + _LOG_ROOT_TWO_PI
    return -log(1.0 - exp(-at_low) * _mills(-low) - exp(-at_high) * _mills(high))


@inline
def _loss(distribution: int, low: float, high: float) -> float:
    width = high - low
    if distribution == Distribution.LOGISTIC:
        return softplus(low) + softplus(-high) - _log_of_rest(width)
    if distribution == Distribution.EXTREME:
        log_within = high + _WIDE_MEDIAN + _log_of_rest(width)
        if width and log_within > -16.0:
            log_within = _log_of_rest(exp(log_within))
        return exp(low + _WIDE_MEDIAN) - log_within
    if low + high < 0.0:
        return _normal_loss(-high, -low, width)
    return _normal_loss(low, high, width)


@jit
def mean_censored_loss(
    distribution: int, lower: np.ndarray, upper: np.ndarray, weights: np.ndarray
) -> float:
    """Return the mean loss at the prediction 0, for (rows,) bounds and weights of mean 1.

    It runs on the host, whichever back end trains.
    """
    total = 0.0
    for row in range(len(weights)):
        total += weights[row] * _loss(distribution, lower[row], upper[row])
    return total / len(weights)
