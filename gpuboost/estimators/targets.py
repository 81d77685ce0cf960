"""Reads y: its names, numbers that are written as text, missing targets, and bounds of times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from gpuboost.cluster.workers import Workers
from gpuboost.tables.by_row import (
    floats_with_nan,
    off_device,
    real_array,
    refuse,
    shaped,
    strict_numbers,
)
from gpuboost.tables.fields import Field, Reading
from gpuboost.tables.names import NamedColumns, in_named_order, in_row_order, with_column_names
from gpuboost.tables.opening import ByRow, is_column
from gpuboost.tables.sources import Cells
from gpuboost.tables.values import Kind

_BOUNDS = (
    "With loss='aft', y has two columns: a time's lower and upper bound, which is inf if it is "
    "censored. From a time and an event, that is np.c_[time, np.where(event, time, np.inf)]."
)


def is_pair(y: object) -> TypeGuard[tuple]:
    """Tell whether y is a tuple of two columns, as the bounds of times may be."""
    return isinstance(y, tuple) and len(y) == 2 and is_column(y[0])


def named_targets(y: Any, X: object) -> Any:
    """Return y in the order of X's rows, and as `NamedColumns` if its columns have names."""
    if is_pair(y):
        return tuple(in_row_order(bound, X, "y") for bound in y)
    return with_column_names(in_row_order(off_device(y), X, "y"))


def describe_targets(
    y: Any, kind: Kind, earlier: tuple[Field, ...], workers: Workers
) -> tuple[Field, ...]:
    """Return what a model remembers of the training y; nothing if it has no names and no text.

    A continued model keeps what it knew, unless only the new y has names.
    """
    names = y.names if isinstance(y, NamedColumns) else ()
    if earlier and (not names or (len(names) == len(earlier) > 1 and earlier[0].name)):
        return earlier
    columns = _columns(y) if kind == "number" else []
    if not any(workers.gather(any(map(_has_text, columns)))):
        return tuple(Field(name, kind) for name in names)
    from gpuboost.tables.parsing.column_kinds import KindDetector  # Arrow is slow to import

    fields = []
    for c, column in enumerate(columns):
        detector, name = KindDetector(Cells([column]), None, workers), names[c] if names else ""
        if len(earlier) == len(columns) and earlier[c].reading != Reading():
            fields.append(replace(earlier[c], name=name))
        else:
            fields.append(
                replace(detector.number(0, name or "y", detector.guess(0, "y")), name=name)
            )
    return tuple(fields) if any(one != Field("", kind) for one in fields) else ()


def read_targets(y: Any, targets: Sequence[Field], kind: Kind, name: str) -> Any:
    """Put the columns of a `named_targets` in the model's order, and read text as training did."""
    if all(field.name for field in targets):
        y = in_named_order(y, [field.name for field in targets], name)
    y = y.array if isinstance(y, NamedColumns) else y
    columns = _columns(y) if kind == "number" else []
    if not any(map(_has_text, columns)):
        return y
    if len(targets) != len(columns):
        targets = [Field("", kind)] * len(columns)
    numbers = [
        strict_numbers(Cells([column]), Field(field.name or name, kind, reading=field.reading))
        for field, column in zip(targets, columns, strict=True)
    ]
    return numbers[0] if len(numbers) == 1 else np.column_stack(numbers)


def _columns(y: Any) -> list[np.ndarray]:
    """Return y's columns if their type can hold text."""
    if is_pair(y):
        bounds = [np.asarray(off_device(bound)) for bound in y]
        return bounds if any(one.dtype.kind in "OUT" and one.ndim == 1 for one in bounds) else []
    if hasattr(y, "toarray"):
        return []
    array = np.asarray(y)
    if array.dtype.kind not in "OUT" or array.ndim not in (1, 2):
        return []
    return [array] if array.ndim == 1 else [*array.T]


def _has_text(column: np.ndarray) -> bool:
    return column.dtype.kind in "OUT" and any(isinstance(cell, str) for cell in column)


def real_targets(y: ByRow, name: str, n_rows: int) -> np.ndarray:
    """Return y as (rows, targets) of finite numbers."""
    targets = real_array(y, name, n_rows)
    return targets[:, None] if targets.ndim == 1 else targets


def targets_with_missing(y: ByRow, name: str, n_rows: int) -> np.ndarray:
    """Return y as (rows, targets), in which NaN is allowed if there are several targets."""
    array = shaped(y, name, n_rows)
    if array.ndim == 1 or array.shape[1] == 1:
        return real_targets(array, name, n_rows)
    targets = floats_with_nan(array, name)
    refuse(np.isinf(targets), f"{name} contains infinity")
    return targets


def time_bounds(y: ByRow, name: str, n_rows: int) -> np.ndarray:
    """Return y as (rows, 2) lower and upper bounds. A single column holds exact times."""
    if is_pair(y):
        y = np.column_stack([shaped(bound, name, n_rows) for bound in y])
    array = shaped(y, name, n_rows)
    if array.dtype.names or array.shape[1:] > (2,):
        raise ValueError(_BOUNDS)
    bounds = floats_with_nan(array, name)
    if bounds.shape[1:] != (2,):
        bounds = np.column_stack([bounds, bounds])
    lower, upper = bounds.T
    refuse(np.isnan(bounds), f"{name} contains NaN", _BOUNDS)
    if _are_events(lower, upper) or _are_events(upper, lower):
        raise ValueError(f"{name} holds events and times, and no bounds. {_BOUNDS}")
    refuse(upper < lower, f"{name} has an upper bound below its lower one", _BOUNDS)
    impossible = (lower < 0) | (upper == 0) | np.isinf(lower)
    cure = "For a time that is at most t, give the bounds (0, t)."
    refuse(impossible, f"{name} has a time that is not positive and finite", cure)
    return bounds


def _are_events(codes: np.ndarray, times: np.ndarray) -> bool:
    """Tell whether one column only codes events, as 0 and 1 or as 1 and 2, beside many times.

    Bounds of so few values would have few on the other side too, or infinity.
    """
    is_coded = np.isin(codes, (0, 1, 2)).all() and codes.any()
    if not is_coded or not np.isfinite(times).all():
        return False
    is_a_limit = codes.min() == codes.max() >= times.max()  # such as "before the end of year 1"
    return not is_a_limit and len(np.unique(times)) > len(np.unique(codes)) + 2
