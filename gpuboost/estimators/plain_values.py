"""Converts parameters to the plain values that a model file can hold, and back."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import metrics, model_selection

from gpuboost.metrics.requested import CustomMetric
from gpuboost.model.record import Named
from gpuboost.tables.names import Labelled, with_labels
from gpuboost.training.callbacks import TimeLimit

_SCALARS = (bool, int, float, str)


@cache
def _known() -> dict[str, Callable]:
    """Return all that a file may name: `TimeLimit`, and scikit-learn's metrics and splitters."""
    known: dict[str, Callable] = {"TimeLimit": TimeLimit}
    for name, member in vars(metrics).items():
        if inspect.isfunction(member) and "y_true" in inspect.signature(member).parameters:
            known[name] = member
    for name, member in vars(model_selection).items():
        if inspect.isclass(member) and hasattr(member, "split"):
            known[name] = member
    return known


def plain(value: Any) -> Any:
    """Return a value in Python's own types, with a `Named` for each function or other object."""
    value = with_labels(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "mM":
        value = value.tolist()
    if value is None or isinstance(value, Named):
        return value
    for kind in _SCALARS:
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, Mapping):
        entries = {plain(key): plain(entry) for key, entry in value.items()}
        return Labelled(entries) if isinstance(value, Labelled) else entries
    if isinstance(value, Set):
        return set(map(plain, value))
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, Collection):
        return list(map(plain, value))
    return _named(value)


def _named(value: object) -> Named:
    """Name an object without its module or its `repr`, which may hold a path or an address."""
    if isinstance(value, CustomMetric):
        return Named(f"CustomMetric {value.name}")
    if isinstance(value, partial):
        return Named(f"partial {_named(value.func).name}")
    name = getattr(value, "__name__", type(value).__name__)
    known = _known().get(name)
    if known is value:
        return Named(name, {})
    if known is type(value):
        held = vars(value) | getattr(value, "cvargs", {})  # where repeated splitters keep theirs
        arguments = {key: held.get(key, value) for key in inspect.signature(known).parameters}
        if all(one is None or np.isscalar(one) for one in arguments.values()):
            return Named(name, plain(arguments))
    return Named(name)


def restored(value: Any) -> Any:
    """Undo `plain`. What cannot be made again stays a `Named`."""
    if isinstance(value, list | tuple):
        return type(value)(map(restored, value))
    if not isinstance(value, Named) or value.arguments is None or value.name not in _known():
        return value
    known = _known()[value.name]
    return known(**value.arguments) if inspect.isclass(known) else known


def placeholders(value: object) -> Iterator[Named]:
    """Yield each `Named` in a value: the functions and objects of which a file held only the
    name."""
    if isinstance(value, Named):
        yield value
    elif isinstance(value, dict):
        yield from placeholders(list(value.items()))
    elif isinstance(value, list | tuple | set):
        for entry in value:
            yield from placeholders(entry)
