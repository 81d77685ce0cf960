"""Negative gradients and hessians of every loss, at every supporting model's own predictions."""

import numpy as np

from gpuboost.backends.cpu.censored import censored_derivatives
from gpuboost.backends.cpu.scales import targets_of
from gpuboost.backends.cpu.tables import model_at, u
from gpuboost.backends.structs import (
    Distribution,
    Draws,
    Gradient,
    Gradients,
    Models,
    Objective,
    Rows,
    Summary,
)
from gpuboost.runtime.float32 import HALF, ONE, TWO, ZERO, both_sides, clamp32, exp32, f32, narrow32
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.bits import float_bits
from gpuboost.runtime.machine.intrinsics import use_widest_vectors
from gpuboost.runtime.tape import spare_zeros
from gpuboost.runtime.threads import Threads

_CHUNK = 512  # rows whose temporaries stay in the cache
_SUMMARY_WORDS = len(Summary) + 16  # so that no two threads write to one line of the cache
_LEAST_LOG_DEVIATION = f32(-10)
_LARGEST = f32(3.4e38)
_ALREADY_TAKEN = int(Gradient.GIVEN), int(Gradient.SOFTMAX), int(Gradient.GAUSSIAN)
_MAX_GRADIENT, _MAX_HESSIAN = int(Summary.MAX_GRADIENT), int(Summary.MAX_HESSIAN)


def gradients(
    cpu: Threads,
    objective: Objective,
    rows: Rows,
    models: Models,
    out: Gradients,
    draws: Draws,
    refining: bool,
) -> None:
    source, cost = out.g if refining else models.raw, 2 * models.n_outputs
    pieces = cpu.ranges(models.n_positions, cost)
    found = spare_zeros((len(pieces), _SUMMARY_WORDS))
    arguments = objective, rows, models, source, out
    cpu.each(_gradients, [(*arguments, found[n], *piece) for n, piece in enumerate(pieces)])
    cpu.call(_merge, found, out.summary, draws, not refining)


@jit
def _merge(found: np.ndarray, summary: np.ndarray, draws: Draws, begins_tree: bool) -> None:
    """Move the threads' summaries into one."""
    for thread in range(len(found)):
        for entry in range(len(summary)):
            if entry <= _MAX_HESSIAN:
                summary[entry] = max(summary[entry], found[thread, entry])
            else:
                summary[entry] += found[thread, entry]
            found[thread, entry] = 0
    draws.tree[0] += begins_tree


@inline
def _derivatives(kind: int, z: f32, y: f32, parameter: f32) -> tuple[f32, f32]:
    """For the losses in which an output depends on no other."""
    if kind == Gradient.SQUARED:
        return y - z, ONE
    if kind == Gradient.LOGISTIC:
        yes, no = both_sides(z)
        return y * no - (ONE - y) * yes, yes * no
    if kind == Gradient.PINBALL:
        if parameter < ZERO:  # not a quantile, but a bound on the residual itself
            return clamp32(y - z, -parameter), ONE
        if y == z:
            return ZERO, ONE
        return (parameter if y > z else parameter - ONE), ONE
    if kind == Gradient.HUBER:  # the hessian of the quadratic that bounds the loss from above
        distance = abs(y - z)
        return clamp32(y - z, parameter), (parameter / distance if distance > parameter else ONE)
    if kind == Gradient.TWEEDIE:
        observed = narrow32(y * exp32((ONE - parameter) * z))
        expected = narrow32(exp32((TWO - parameter) * z))
        return observed - expected, (parameter - ONE) * observed + (TWO - parameter) * expected
    sign = TWO * y - ONE
    if kind == Gradient.EXPONENTIAL:
        loss = exp32(-HALF * sign * z)
        return HALF * sign * loss, f32(0.25) * loss
    right, wrong = both_sides(sign * z)  # SAVAGE, with its expected hessian
    pull = f32(4) * wrong * wrong * right
    return sign * pull, pull * right


@inline
def _pointwise(
    kind: int, z: np.ndarray, y: np.ndarray, parameter: f32, g: np.ndarray, h: np.ndarray
) -> None:
    use_widest_vectors()
    for i in range(len(y)):
        g[i], h[i] = _derivatives(kind, z[i], y[i], parameter)


@inline
def _softmax(
    z: np.ndarray, y: np.ndarray, work: np.ndarray, g: np.ndarray, h: np.ndarray, at: int
) -> None:
    """The likeliest class's complement is summed from the others, so that it keeps its digits."""
    use_widest_vectors()
    top, others, tied, inverse = work[0], work[1], work[2], work[3]
    for i in range(len(y)):
        top[i], others[i], tied[i] = z[0, i], ZERO, -ONE
    for k in range(len(z)):
        for i in range(len(y)):
            top[i] = max(top[i], z[k, i])
    for k in range(len(z)):
        for i in range(len(y)):
            odds, below = exp32(z[k, i] - top[i]), z[k, i] < top[i]
            others[i] += odds if below else ZERO
            tied[i] += ZERO if below else ONE
            g[k, u(at + i)] = odds
    for i in range(len(y)):
        others[i] += tied[i]
        inverse[i] = ONE / (others[i] + ONE)
    for k in range(len(z)):
        for i in range(len(y)):
            p, top_rest = g[k, u(at + i)] * inverse[i], others[i] * inverse[i]
            rest = ONE - p if z[k, i] < top[i] else top_rest
            g[k, u(at + i)] = rest if y[i] == f32(k) else -p
            h[k, u(at + i)] = p * rest


@inline
def _gaussian(z: np.ndarray, y: np.ndarray, g: np.ndarray, h: np.ndarray, at: int) -> None:
    """With the expected hessian, which unlike the observed one is never near 0."""
    for i in range(len(y)):
        precision = exp32(-TWO * max(z[1, i], _LEAST_LOG_DEVIATION))
        pull = narrow32((y[i] - z[0, i]) * precision)
        g[0, at + i], h[0, at + i] = pull, precision
        expected = ONE if z[1, i] > _LEAST_LOG_DEVIATION else ZERO
        g[1, at + i], h[1, at + i] = pull * (y[i] - z[0, i]) - expected, TWO


@inline
def _censored(
    distribution: int,
    z: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    g: np.ndarray,
    h: np.ndarray,
) -> None:
    use_widest_vectors()
    for i in range(len(g)):
        g[i], h[i] = censored_derivatives(distribution, lower[i] - z[i], upper[i] - z[i])


@inline
def _drop_missing(y: np.ndarray, g: np.ndarray, h: np.ndarray) -> None:
    for i in range(len(y)):
        if y[i] != y[i]:
            g[i] = h[i] = ZERO


@inline
def _drop_invalid(g: np.ndarray, h: np.ndarray) -> int:
    invalid = 0
    for i in range(len(g)):
        if not (abs(g[i]) <= _LARGEST and f32(-1e-30) < h[i] <= _LARGEST):
            g[i] = h[i] = ZERO
            invalid += 1
    return invalid


@inline
def _weigh(g: np.ndarray, h: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> None:
    """Apply the weights, and add the magnitudes to `sizes`."""
    use_widest_vectors()
    for i in range(len(g)):
        g[i] = narrow32(narrow32(g[i]) * weights[i])
        h[i] = narrow32(narrow32(h[i]) * weights[i])
        sizes[0, i] += abs(g[i])
        sizes[1, i] += h[i]


@inline
def _summarise(sizes: np.ndarray, n: int, summary: np.ndarray) -> None:
    top_g = top_h = np.int32(0)
    exponents = count = 0
    for i in range(n):
        bits = float_bits(sizes[0, i])
        top_g, top_h = max(top_g, bits), max(top_h, float_bits(sizes[1, i]))
        exponents += bits >> 23
        count += bits > 0
    summary[_MAX_GRADIENT] = max(summary[_MAX_GRADIENT], top_g)
    summary[_MAX_HESSIAN] = max(summary[_MAX_HESSIAN], top_h)
    summary[Summary.EXPONENT_SUM.value] += exponents
    summary[Summary.EXPONENT_COUNT.value] += count


@jit
def _gradients(
    objective: Objective,
    rows: Rows,
    models: Models,
    source: np.ndarray,
    out: Gradients,
    summary: np.ndarray,
    begin: int,
    end: int,
) -> None:
    """Take the gradients of positions `begin..end`, and add their sizes to `summary`."""
    use_widest_vectors()
    kind, g, h = objective.kind, out.g, out.h
    z, work = np.empty((len(source), _CHUNK), f32), np.empty((4, _CHUNK), f32)
    ones = np.empty(_CHUNK, f32)
    ones[:] = ONE
    for m in range(models.n_models):
        model = model_at(models.table, m)
        stop = min(end, model.start + model.length)
        for at in range(max(begin, model.start), stop, _CHUNK):
            n, row = min(_CHUNK, stop - at), at - model.start
            for k in range(len(source)):
                for i in range(n):
                    z[k, i] = source[k, u(at + i)]
            if kind == Gradient.SOFTMAX:
                _softmax(z, rows.targets[0][row : row + n], work, g, h, at)
            elif kind == Gradient.GAUSSIAN:
                _gaussian(z, rows.targets[0][row : row + n], g, h, at)
            weights = rows.weights[row:] if rows.weighted else ones
            for i in range(n):
                work[0, i] = work[1, i] = ZERO
            for k in range(len(source)):
                y = targets_of(rows, k)[row : row + n]
                g_k, h_k = g[k][at : at + n], h[k][at : at + n]
                # With a constant kind the loop vectorises, which the commonest losses deserve.
                if kind == Gradient.SQUARED:
                    _pointwise(Gradient.SQUARED.value, z[k], y, ZERO, g_k, h_k)
                elif kind == Gradient.LOGISTIC:
                    _pointwise(Gradient.LOGISTIC.value, z[k], y, ZERO, g_k, h_k)
                elif kind == Gradient.CENSORED:
                    upper = targets_of(rows, 1)[row : row + n]
                    distribution = int(objective.parameters[0])
                    if distribution == Distribution.NORMAL:
                        _censored(Distribution.NORMAL.value, z[k], y, upper, g_k, h_k)
                    else:
                        _censored(distribution, z[k], y, upper, g_k, h_k)
                elif kind not in _ALREADY_TAKEN:
                    _pointwise(kind, z[k], y, objective.parameters[k], g_k, h_k)
                if rows.has_missing_targets:
                    _drop_missing(y, g_k, h_k)
                if kind == Gradient.GIVEN:
                    summary[Summary.INVALID.value] += _drop_invalid(g_k, h_k)
                _weigh(g_k, h_k, weights, work)
            _summarise(work, n, summary)
