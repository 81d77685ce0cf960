"""Errors for unknown keywords that say what to write instead."""

import inspect
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar

from gpuboost import other_libraries
from gpuboost.tables.opening import refuse_container

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Kind = TypeVar("_Kind", bound=type)
_GUIDED = ("__init__", "fit", "predict", "predict_proba")


def keyword_errors(kind: type, method: str, names: Iterable[str], accepted: Collection[str]) -> str:
    """Return a line of advice for each of the `names` that is not accepted, or "" if all are.

    It covers all at once, so that a call to another library can be ported in one go.
    """
    call, place = f"{kind.__name__}.{method}", method
    if method == "__init__":
        call, place = kind.__name__, other_libraries.CONSTRUCTOR
    unknown = (name for name in names if name not in accepted)
    return "\n".join(
        f"{call} takes no {name!r}. {other_libraries.advice(name, place, accepted)}"
        for name in unknown
    )


def with_keyword_advice(kind: _Kind) -> _Kind:
    """Make an estimator's class answer unknown keywords with advice.

    Its signatures stay as they are, since scikit-learn reads them.
    """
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
            raise TypeError(keyword_errors(kind, method.__name__, kwargs, accepted))
        return method(*args, **kwargs)

    return checked


def _refuse_objects_of_peers(args: tuple, kwargs: dict) -> None:
    """Refuse another library's Pool, Dataset or callback.

    This comes before the call, in which Python would only complain that `y` is missing, and
    LightGBM's callback would fail only after the first tree.
    """
    estimator, *tables = args
    eval_set = kwargs.get("eval_set")
    sets = eval_set if isinstance(eval_set, list | tuple) else [eval_set]
    for table in (*tables, kwargs.get("X"), *sets):
        refuse_container(table)
    for callback in estimator.callbacks if isinstance(estimator.callbacks, list | tuple) else ():
        if type(callback).__module__.partition(".")[0] == "lightgbm":
            raise TypeError(f"callbacks holds one of LightGBM's. {other_libraries.CALLBACKS}")
