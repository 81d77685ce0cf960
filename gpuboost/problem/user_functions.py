"""Calling a user's loss or metric."""

from collections.abc import Callable

import numpy as np

from gpuboost.backends.protocol import Backend
from gpuboost.dataset.examples import Examples
from gpuboost.problem.problem import Problem
from gpuboost.runtime.declarations import Array

_PROBED_ROWS = 100
_STEPS = 8


class UserFunction:
    """Calls a user's function with the device's arrays.

    If it cannot work with a GPU's, it gets host copies from then on, so that what runs on a laptop
    also runs on a machine with a card.
    """

    def __init__(self, function: Callable[..., object], backend: Backend) -> None:
        self.function, self.backend = function, backend
        self.on_host = backend.name == "cpu"

    def __call__(self, *arrays: Array | None) -> object:
        if not self.on_host:
            try:
                return self.function(*arrays)
            except Exception:  # a fault that is not the device's will come again
                self.on_host = True
        return self.function(*map(self._on_host, arrays))

    def _on_host(self, array: Array | None) -> np.ndarray | None:
        return array if array is None or isinstance(array, np.ndarray) else self.backend.get(array)


def as_users_see(by_output: Array) -> Array:
    """Return an (outputs, rows) array as a float64 copy of shape (rows,) or (rows, outputs)."""
    return (by_output[0] if len(by_output) == 1 else by_output.T).astype(np.float64)


def derivatives(loss: UserFunction, y: Array, raw: Array) -> tuple[Array, Array]:
    """Call a user's loss, and return its checked gradient and hessian on the device.

    Both have the shape of `raw`, but the hessian may be one number.
    """
    result = loss(y, raw)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ValueError("A custom loss must return a pair: (gradient, hessian).")
    for name, array in zip(("gradient", "hessian"), result, strict=True):
        shape = getattr(array, "shape", ())
        if shape != raw.shape and (name == "gradient" or shape):
            raise ValueError(f"A custom loss's {name} must have shape {raw.shape}; got {shape}.")
    return loss.backend.put(result[0]), loss.backend.put(result[1])


class LossChange:
    """A metric for a user's loss, of which only the derivatives are known.

    It integrates the gradient from a constant prediction to the model's, and so finds how much the
    loss has changed.
    """

    name, greater_is_better = "loss_change", False

    def __init__(self, loss: UserFunction, problem: Problem) -> None:
        self.loss, self.problem = loss, problem

    def function(self, y: Array, raw: Array, weights: Array | None) -> float:
        backend, factors = self.loss.backend, self.problem.class_factors
        constant = backend.put(self.problem.units.shift)
        step = (raw - constant) / _STEPS
        middles = (constant + step * (n + 0.5) for n in range(_STEPS))
        changes = backend.get(sum(derivatives(self.loss, y, one)[0] for one in middles) * step)
        if y.ndim == 2:
            changes[np.isnan(backend.get(y))] = 0.0  # missing targets
        by_row = np.ones(len(y)) if weights is None else backend.get(weights)
        if factors is not None:
            by_row = by_row * factors[backend.get(y).astype(np.intp)]
        return float(np.sum(changes.T * by_row) / (by_row.sum() or 1.0))


def fingerprint(loss: UserFunction, examples: Examples, centre: np.ndarray) -> np.ndarray:
    """Return numbers by which a checkpoint can tell one user's loss from another.

    They are its derivatives for a sample of the targets, at raw outputs near `centre` and far off.
    """
    backend, shard = loss.backend, examples.shard
    sample = shard.collect(examples.targets[shard.sample(0, _PROBED_ROWS)].T)
    steps = np.outer([-1, 1], 4.0 ** np.arange(-8, 9)).ravel()
    y = as_users_see(backend.put(np.tile(sample, len(steps))))
    raw = as_users_see(backend.put(centre[:, None] + np.repeat(steps, sample.shape[1])))
    with np.errstate(all="ignore"):
        found = derivatives(loss, y, raw)
    return np.concatenate([backend.get(one).ravel() for one in found], dtype=np.float64)


def search_start(loss: UserFunction, examples: Examples) -> np.ndarray:
    """Return the (outputs,) constant at which a user's gradients sum to 0, by bisection.

    Newton's method from 0 would overshoot without bound on a loss with a log link.
    """
    backend, y = loss.backend, examples.targets
    targets = as_users_see(backend.put(y.T))
    base = np.zeros(y.shape) if examples.offset is None else examples.offset

    def slope(start: np.ndarray) -> np.ndarray:
        gradients = np.zeros(y.shape)
        if len(y):
            raw = as_users_see(backend.put((base + start).T))
            gradients = backend.get(derivatives(loss, targets, raw)[0]).reshape(y.shape)
        gradients = np.where(np.isnan(y), np.nan, gradients)
        return np.array([examples.mean(column) for column in gradients.T])

    low, high = -np.ones(y.shape[1]), np.ones(y.shape[1])
    for _ in range(100):
        too_high, too_low = slope(low) > 0, slope(high) < 0
        if not (too_high | too_low).any():
            break
        low, high = np.where(too_high, 2 * low, low), np.where(too_low, 2 * high, high)
    else:
        return np.zeros(y.shape[1])  # the loss has no best constant
    for _ in range(52):
        middle = (low + high) / 2
        rising = slope(middle) > 0
        low, high = np.where(rising, low, middle), np.where(rising, middle, high)
    return (low + high) / 2
