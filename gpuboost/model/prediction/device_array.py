"""The type of a prediction that stays on a GPU: a CuPy array that mixes with NumPy's arrays."""

from collections.abc import Callable
from functools import cache
from typing import cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from gpuboost.runtime.cards import to_host
from gpuboost.runtime.declarations import Array


class _MeetsHostArrays(NDArrayOperatorsMixin):
    """Lets NumPy copy a CuPy array, so that scikit-learn's scorers and metrics take it.

    Beside an array of the host, as in `prediction - y` or `np.column_stack([prediction, y])`, the
    work is done on the host. CuPy would refuse the mixture.
    """

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(to_host(cast(Array, self)), dtype)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: object, **kwargs: object
    ) -> object:
        if _has_host_array([*args, *kwargs.values()]):
            return _on_host(getattr(ufunc, method), args, kwargs)
        return super().__array_ufunc__(ufunc, method, *args, **kwargs)  # type: ignore[arg-type]

    def __array_function__(
        self, function: Callable, types: tuple[type, ...], args: tuple, kwargs: dict
    ) -> object:
        if _has_host_array([*args, *kwargs.values()]):
            return _on_host(function, args, kwargs)
        return super().__array_function__(function, types, args, kwargs)  # type: ignore[misc]


def _has_host_array(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_host_array, value))
    is_array = hasattr(type(value), "__array__") and not isinstance(value, np.generic)
    return is_array and not hasattr(type(value), "__cuda_array_interface__")


def _on_host(function: Callable, args: tuple, kwargs: dict) -> object:
    """Call `function` with a host copy in the place of each prediction."""

    def copied(value: object) -> object:
        if isinstance(value, list | tuple):
            return type(value)(map(copied, value))
        if not isinstance(value, _MeetsHostArrays):
            return value
        copy = value.__array__()
        copy.flags.writeable = False  # so that a write, which would be lost, raises
        return copy

    return function(*map(copied, args), **{name: copied(one) for name, one in kwargs.items()})


@cache
def prediction_type(cupy_array: type) -> type:
    """Return the subclass of `cupy.ndarray`, which this module must not import."""
    return type("Prediction", (_MeetsHostArrays, cupy_array), {})
