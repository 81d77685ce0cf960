"""Errors for unknown keywords that say what to write instead."""

import inspect
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar

from gpuboost import other_libraries

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Kind = TypeVar("_Kind", bound=type)
_GUIDED = ("__init__", "fit", "predict", "predict_proba")


def complaint(kind: type, method: str, names: Iterable[str], accepted: Collection[str]) -> str:
    """Of all unknown names at once, so that one round ports a whole call. Empty if none is."""
    call, place = f"{kind.__name__}.{method}", method
    if method == "__init__":
        call, place = kind.__name__, other_libraries.CONSTRUCTOR
    unknown = (name for name in names if name not in accepted)
    return "\n".join(
        f"{call} takes no {name!r}. {other_libraries.advice(name, place, accepted)}"
        for name in unknown
    )


def guiding(kind: _Kind) -> _Kind:
    """For an estimator's class. Its signatures stay as they are, since scikit-learn reads them."""
    for name in _GUIDED:
        if hasattr(kind, name):
            setattr(kind, name, _guided(kind, getattr(kind, name)))
    return kind


def _guided(kind: type, method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    accepted = inspect.signature(method).parameters.keys() - {"self"}

    @wraps(method)
    def checked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if method.__name__ == "fit":
            _refuse_objects_of_peers(args, kwargs)
        if not accepted.issuperset(kwargs):
            raise TypeError(complaint(kind, method.__name__, kwargs, accepted))
        return method(*args, **kwargs)

    return checked


def _refuse_objects_of_peers(args: tuple, kwargs: dict) -> None:
    """Look before Python misses `y`, which a Pool holds, and before any tree is grown."""
    estimator, *tables = args
    eval_set = kwargs.get("eval_set")
    sets = eval_set if isinstance(eval_set, list | tuple) else [eval_set]
    for table in (*tables, kwargs.get("X"), *sets):
        other_libraries.refuse_container(table)
    other_libraries.refuse_callbacks(estimator.callbacks)
