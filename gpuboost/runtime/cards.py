"""Selects the current GPU, and copies arrays between it and the host."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gpuboost.runtime.declarations import Array


@contextmanager
def on_card(index: int | None) -> Iterator[None]:
    """Make CUDA device `index` current, unless it is None.

    CuPy's own `with device:` always returns to the device before, which makes a context there.
    That takes memory, and fails if the GPU is exclusive and busy. So a thread that has used no
    GPU yet stays on this one.
    """
    if index is None:
        yield
        return
    import cupy

    runtime = cupy.cuda.runtime
    before = runtime.getDevice()
    had_context = bool(cupy.cuda.driver.ctxGetCurrent())
    runtime.setDevice(index)
    try:
        yield
    finally:
        if had_context:
            runtime.setDevice(before)


def to_card(array: Array) -> Array:
    """Return an array on the current GPU, in C order. One that is already so is not copied."""
    import cupy

    if isinstance(array, cupy.ndarray):
        return cupy.asarray(array, order="C")
    # `asarray` would go through pinned buffers, which CuPy then keeps for good.
    host = np.asarray(array, order="C")
    copy = cupy.empty(host.shape, host.dtype)
    if host.size:
        copy.set(host)
    return copy


def to_host(array: Array) -> np.ndarray:
    """Return a NumPy array as it is, or a host copy of a CuPy array."""
    if isinstance(array, np.ndarray):
        return array
    with on_card(array.device.id):
        return array.get()


def beside(array: Array, values: np.ndarray) -> Array:
    """Return host values on the device that holds `array`, which must be the current one."""
    return values if isinstance(array, np.ndarray) else to_card(values)
