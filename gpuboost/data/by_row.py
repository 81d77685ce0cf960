"""The arguments that hold one entry a row: targets, weights, offsets and groups."""

from typing import Any

import numpy as np

from gpuboost.data import values
from gpuboost.data.opening import is_dask
from gpuboost.data.sources import as_cupy, on_device
from gpuboost.runtime.cards import to_host


def off_device(given: Any) -> Any:
    """An array or a cuDF column copied from its GPU, or a Dask collection from its cluster."""
    if is_dask(given):
        given = given.compute()
    if type(given).__module__.partition(".")[0] == "cudf":
        return given.to_pandas()
    return to_host(as_cupy(given)) if on_device(given) else given


def host_array(given: Any, name: str, n_rows: int) -> np.ndarray:
    """`given` as a NumPy array, with no missing entry and one row for each row of X."""
    given = off_device(given.toarray() if hasattr(given, "toarray") else given)
    array = np.asarray(given)
    if array.ndim not in (1, 2) or (array.ndim == 2 and not array.shape[1]):
        raise ValueError(f"{name} must have one entry for each row of X; got shape {array.shape}.")
    if len(array) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows and {name} {len(array)}."
        )
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if array.dtype.kind == "f":
        _refuse(np.isnan(array), f"{name} contains NaN")
        _refuse(np.isinf(array), f"{name} contains infinity")
    elif array.dtype.kind == "O" or (array.dtype.kind == "U" and isinstance(given, list)):
        missing = np.vectorize(values.is_missing, otypes=[bool])(np.asarray(given, object))
        _refuse(missing, f"{name} contains NaN or a missing value")
    return array


def real_array(given: Any, name: str, n_rows: int) -> np.ndarray:
    array = host_array(given, name, n_rows)
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}; convert it to a unit.")
    try:
        real = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None
    _refuse(~np.isfinite(real), f"{name} contains NaN or infinity")
    return real


def sample_weights(given: Any, name: str, n_rows: int, whole: bool = True) -> np.ndarray | None:
    """Rows that are not the `whole` table, but one worker's, may all have the weight 0."""
    if given is None:
        return None
    weights = real_array(given, name, n_rows)
    if weights.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {weights.shape}.")
    _refuse(weights < 0, f"{name} contains a negative weight")
    if whole and not weights.any():
        raise ValueError(f"{name} is zero for every row; at least one weight must be non-zero.")
    return weights


def _refuse(faults: np.ndarray, what: str) -> None:
    if faults.any():
        row = np.argwhere(faults)[0][0]
        raise ValueError(f"Input {what}, first in row {row}. Correct or drop such rows.")
