"""Errors for unknown keywords that say what to write instead."""

import inspect
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar

from gpuboost import peers

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Kind = TypeVar("_Kind", bound=type)
_GUIDED = ("__init__", "fit", "predict", "predict_proba")


def complaint(call: str, names: Iterable[str], accepted: Collection[str]) -> str:
    """Of all unknown names at once, so that one round ports a whole call. Empty if none is."""
    unknown = [name for name in names if name not in accepted]
    return "\n".join(
        f"{call} takes no {name!r}. {peers.advice(name, accepted)}" for name in unknown
    )


def guiding(kind: _Kind) -> _Kind:
    """For an estimator's class. Its signatures stay as they are, since scikit-learn reads them."""
    for name in _GUIDED:
        if hasattr(kind, name):
            call = kind.__name__ if name == "__init__" else name
            setattr(kind, name, _guided(call, getattr(kind, name)))
    return kind


def _guided(call: str, method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    accepted = inspect.signature(method).parameters.keys() - {"self"}

    @wraps(method)
    def checked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if not accepted.issuperset(kwargs):
            raise TypeError(complaint(call, kwargs, accepted))
        return method(*args, **kwargs)

    return checked
