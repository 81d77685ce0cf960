"""Calling a user's loss or metric on the device's own arrays."""

from typing import Any

import numpy as np

from gpuboost.backends.protocol import Backend
from gpuboost.backends.workspace import Array, Workspace
from gpuboost.training.losses import Custom


def as_users_see(by_output: Array) -> Array:
    """(outputs, rows) as a float64 copy of shape (rows,) or (rows, outputs)."""
    return (by_output[0] if len(by_output) == 1 else by_output.T).astype(np.float64)


def _derivatives(loss: Custom, y: Array, raw: Array) -> tuple[Array, Array]:
    result: Any = loss.function(y, raw)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ValueError("A custom loss must return a pair: (gradient, hessian).")
    for name, array in zip(("gradient", "hessian"), result, strict=True):
        shape = getattr(array, "shape", ())
        if shape != raw.shape and (name == "gradient" or shape):
            raise ValueError(f"A custom loss's {name} must have shape {raw.shape}; got {shape}.")
    return result[0], result[1]


def fill_gradients(loss: Custom, ws: Workspace) -> None:
    for start, length, _, _ in ws.plan.segments:
        slots = slice(start, start + length)
        y, raw = as_users_see(ws.targets[:, :length]), as_users_see(ws.raw[:, slots])
        gradient, hessian = _derivatives(loss, y, raw)
        ws.gradients[:, slots] = -gradient.T
        ws.hessians[:, slots] = getattr(hessian, "T", hessian)


def search_start(
    loss: Custom, backend: Backend, y: np.ndarray, weights: np.ndarray | None, offset: Any
) -> np.ndarray:
    """The constant at which each output's gradients sum to 0, by bisection.

    Newton's method from 0 would overshoot without bound on a loss with a log link.
    """
    targets = as_users_see(backend.put(y.T))
    base = np.zeros(y.shape) if offset is None else offset

    def slope(start: np.ndarray) -> np.ndarray:
        gradient = _derivatives(loss, targets, as_users_see(backend.put((base + start).T)))[0]
        return np.average(backend.get(gradient).reshape(y.shape), axis=0, weights=weights)

    low, high = -np.ones(y.shape[1]), np.ones(y.shape[1])
    for _ in range(100):
        too_high, too_low = slope(low) > 0, slope(high) < 0
        if not (too_high | too_low).any():
            break
        low, high = np.where(too_high, 2 * low, low), np.where(too_low, 2 * high, high)
    else:
        return np.zeros(y.shape[1])  # the loss has no best constant
    for _ in range(40):
        middle = (low + high) / 2
        rising = slope(middle) > 0
        low, high = np.where(rising, low, middle), np.where(rising, middle, high)
    return (low + high) / 2
