"""Numeric targets: values, which among several may have gaps, and the bounds of times."""

import numpy as np

from gpuboost.tables.by_row import real_array, refuse, shaped, with_gaps
from gpuboost.tables.opening import ByRow, is_column

_BOUNDS = (
    "With loss='aft', y has two columns: a time's lower and upper bound, which is inf if it is "
    "censored. From a time and an event, that is np.c_[time, np.where(event, time, np.inf)]."
)


def real_targets(y: ByRow, name: str, n_rows: int) -> np.ndarray:
    """(rows, targets)"""
    targets = real_array(y, name, n_rows)
    return targets[:, None] if targets.ndim == 1 else targets


def targets_with_gaps(y: ByRow, name: str, n_rows: int) -> np.ndarray:
    """The same, but one of several targets may be missing."""
    array = shaped(y, name, n_rows)
    if array.ndim == 1 or array.shape[1] == 1:
        return real_targets(array, name, n_rows)
    targets = with_gaps(array, name)
    refuse(np.isinf(targets), f"{name} contains infinity")
    return targets


def time_bounds(y: ByRow, name: str, n_rows: int) -> np.ndarray:
    """(rows, 2), from a pair of columns too. One column holds times that are known exactly."""
    if isinstance(y, tuple) and len(y) == 2 and is_column(y[0]):
        y = np.column_stack([shaped(bound, name, n_rows) for bound in y])
    array = shaped(y, name, n_rows)
    if array.dtype.names or array.shape[1:] > (2,):
        raise ValueError(_BOUNDS)
    bounds = with_gaps(array, name)
    if bounds.shape[1:] != (2,):
        bounds = np.column_stack([bounds, bounds])
    lower, upper = bounds.T
    refuse(np.isnan(bounds), f"{name} contains NaN", _BOUNDS)
    refuse(upper < lower, f"{name} has an upper bound below its lower one", _BOUNDS)
    impossible = (lower < 0) | (upper == 0) | np.isinf(lower)
    cure = "For a time that is at most t, give the bounds (0, t)."
    refuse(impossible, f"{name} has a time that is not positive and finite", cure)
    return bounds
