"""Negative gradients and hessians of every loss, at every segment's own predictions."""

import numpy as np

from gpuboost.backends.codes import Gradient, State
from gpuboost.backends.cpu.scales import u
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.arithmetic import exp, narrow, sigmoid
from gpuboost.runtime.intrinsics import float_bits, use_widest_vectors
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads

_BLOCK = 512


def gradients(cpu: Threads, ws: Workspace, trial: bool) -> None:
    plan, state = ws.plan, ws.state
    source = ws.gradients if trial else ws.raw
    arrays = source, ws.targets, ws.weights, ws.loss_parameters, ws.gradients, ws.hessians
    cost = 3 * plan.n_outputs
    for found in cpu.spread(
        _gradients, source.shape[1], cost, int(plan.gradient), ws.segments, *arrays
    ):
        state[State.MAX_GRADIENT] = max(state[State.MAX_GRADIENT], found[0])
        state[State.MAX_HESSIAN] = max(state[State.MAX_HESSIAN], found[1])
        state[State.EXPONENT_SUM] += found[2]
        state[State.EXPONENT_COUNT] += found[3]
        state[State.INVALID] += found[4]


@inline
def derivatives(kind: int, z: float, y: float, parameter: float) -> tuple[float, float]:
    """For the losses in which an output depends on no other."""
    if kind == Gradient.SQUARED:
        return y - z, 1.0
    if kind == Gradient.LOGISTIC:
        p = sigmoid(z)
        return y - p, p * (1.0 - p)
    if kind == Gradient.PINBALL:
        return (parameter if y > z else parameter - 1.0 if y < z else 0.0), 1.0
    if kind == Gradient.HUBER:  # the hessian of the quadratic that bounds the loss from above
        weight = parameter / abs(y - z) if abs(y - z) > parameter else 1.0
        return (y - z) * weight, weight
    if kind == Gradient.TWEEDIE:
        observed, expected = y * exp((1.0 - parameter) * z), exp((2.0 - parameter) * z)
        return observed - expected, (parameter - 1.0) * observed + (2.0 - parameter) * expected
    sign = 2.0 * y - 1.0
    if kind == Gradient.EXPONENTIAL:
        loss = exp(-0.5 * sign * z)
        return 0.5 * sign * loss, 0.25 * loss
    right, wrong = sigmoid(sign * z), sigmoid(-sign * z)  # SAVAGE, with its expected hessian
    return 4.0 * sign * wrong * wrong * right, 4.0 * wrong * wrong * right * right


@inline
def _pointwise(
    kind: int, z: np.ndarray, y: np.ndarray, parameter: float, g: np.ndarray, h: np.ndarray
) -> None:
    use_widest_vectors()
    for i in range(len(y)):
        gradient, hessian = derivatives(kind, z[i], np.float64(y[i]), parameter)
        g[i], h[i] = narrow(gradient), narrow(hessian)


@inline
def _softmax(
    z: np.ndarray, y: np.ndarray, work: np.ndarray, g: np.ndarray, h: np.ndarray, at: int
) -> None:
    use_widest_vectors()
    top, total = work[0], work[1]
    for i in range(len(y)):
        top[i], total[i] = z[0, i], 0.0
    for k in range(len(z)):
        for i in range(len(y)):
            top[i] = max(top[i], z[k, i])
    for k in range(len(z)):
        for i in range(len(y)):
            z[k, i] = exp(z[k, i] - top[i])
            total[i] += z[k, i]
    for k in range(len(z)):
        for i in range(len(y)):
            p = z[k, i] / total[i]
            g[k, u(at + i)] = narrow((1.0 if y[i] == k else 0.0) - p)
            h[k, u(at + i)] = narrow(p * (1.0 - p))


@inline
def _gaussian(z: np.ndarray, y: np.ndarray, g: np.ndarray, h: np.ndarray, at: int) -> None:
    """With the expected hessian, which unlike the observed one is never near 0."""
    for i in range(len(y)):
        precision, residual = exp(-2.0 * max(z[1, i], -10.0)), np.float64(y[i]) - z[0, i]
        spread = residual * residual * precision - (1.0 if z[1, i] > -10.0 else 0.0)
        g[0, at + i], h[0, at + i] = narrow(residual * precision), narrow(precision)
        g[1, at + i], h[1, at + i] = narrow(spread), 2.0


@inline
def _weigh(g: np.ndarray, h: np.ndarray, weights: np.ndarray, work: np.ndarray) -> int:
    """Apply the weights, add the magnitudes to `work`, and count the invalid entries."""
    use_widest_vectors()
    invalid = 0
    for i in range(len(g)):
        valid = (abs(g[i]) < np.inf) & (h[i] >= 0) & (h[i] < np.inf)
        weight = np.float64(weights[i]) if len(weights) else 1.0
        gradient = narrow(np.float64(narrow(g[i])) * weight if valid else 0.0)
        hessian = narrow(np.float64(narrow(h[i])) * weight if valid else 0.0)
        g[i], h[i] = gradient, hessian
        work[0, i] += abs(gradient)
        work[1, i] += hessian
        invalid += not valid
    return invalid


@jit
def _gradients(
    kind: int,
    segments: np.ndarray,
    source: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    parameters: np.ndarray,
    g: np.ndarray,
    h: np.ndarray,
    begin: int,
    end: int,
) -> tuple[int, int, int, int, int]:
    use_widest_vectors()
    z, work = np.empty((len(source), _BLOCK)), np.empty((2, _BLOCK))
    top_g = top_h = exponents = count = invalid = 0
    for s in range(len(segments)):
        start, stop = segments[s, 0], min(end, segments[s, 0] + segments[s, 1])
        for at in range(max(begin, start), stop, _BLOCK):
            n, row = min(_BLOCK, stop - at), at - start
            for k in range(len(source)):
                for i in range(n):
                    z[k, i] = source[k, u(at + i)]
            if kind == Gradient.SOFTMAX:
                _softmax(z, targets[0][row : row + n], work, g, h, at)
            elif kind == Gradient.GAUSSIAN:
                _gaussian(z, targets[0][row : row + n], g, h, at)
            work[:] = 0.0
            for k in range(len(source)):
                y = targets[min(k, len(targets) - 1)][row : row + n]
                g_k, h_k = g[k][at : at + n], h[k][at : at + n]
                # With a constant kind the loop vectorises, which the commonest losses deserve.
                if kind == Gradient.SQUARED:
                    _pointwise(Gradient.SQUARED.value, z[k], y, 0.0, g_k, h_k)
                elif kind == Gradient.LOGISTIC:
                    _pointwise(Gradient.LOGISTIC.value, z[k], y, 0.0, g_k, h_k)
                elif kind > Gradient.SOFTMAX and kind != Gradient.GAUSSIAN:
                    _pointwise(kind, z[k], y, parameters[k], g_k, h_k)
                invalid += _weigh(g_k, h_k, weights[row : row + n], work)
            for i in range(n):
                bits = int(np.int64(float_bits(np.float32(work[0, i]))))
                top_g = max(top_g, bits)
                top_h = max(top_h, int(np.int64(float_bits(np.float32(work[1, i])))))
                exponents += bits >> 23
                count += bits > 0
    return top_g, top_h, exponents, count, invalid
