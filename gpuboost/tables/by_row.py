"""Checks and converts the arguments with one entry a row: targets, weights, offsets and groups."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from gpuboost.runtime.cards import to_host
from gpuboost.tables import values
from gpuboost.tables.fields import Field
from gpuboost.tables.names import in_named_order, with_column_names
from gpuboost.tables.opening import ByRow, is_dask
from gpuboost.tables.reader import Reader
from gpuboost.tables.sources import Source, as_cupy, on_device


def off_device(given: Any) -> Any:
    """Copy an array or a cuDF column from its GPU, or a Dask collection from its cluster."""
    if is_dask(given):
        given = given.compute()
    if type(given).__module__.partition(".")[0] == "cudf":
        return given.to_pandas()
    return to_host(as_cupy(given)) if on_device(given) else given


def shaped(given: Any, name: str, n_rows: int) -> np.ndarray:
    """Return `given` as a NumPy array of shape (rows,) or (rows, columns), or raise an error that
    calls it `name`."""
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
    if array.dtype.kind == "U" and isinstance(given, list):  # NumPy has made text of any NaN
        _refuse_missing(np.asarray(given, object), name)
    return array


def host_array(given: Any, name: str, n_rows: int) -> np.ndarray:
    """Return what `shaped` does, and also refuse missing and infinite entries."""
    array = shaped(given, name, n_rows)
    if array.dtype.kind == "f":
        refuse(np.isnan(array), f"{name} contains NaN")
        refuse(np.isinf(array), f"{name} contains infinity")
    elif array.dtype == object:
        _refuse_missing(array, name)
    return array


def real_array(given: Any, name: str, n_rows: int) -> np.ndarray:
    """Return `given` as finite float64 numbers, with one row for each row of X."""
    real = _floats(host_array(given, name, n_rows), name)
    refuse(~np.isfinite(real), f"{name} contains NaN or infinity")
    return real


def floats_with_nan(array: np.ndarray, name: str) -> np.ndarray:
    """Return an array as float64, with the same NaN, bit for bit, for every missing entry."""
    if array.dtype == object:
        array = np.where(_are_missing(array), np.nan, array)
    real = _floats(array, name)
    is_missing = np.isnan(real)
    return np.where(is_missing, np.nan, real) if is_missing.any() else real


def _floats(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}; convert it to a unit.")
    try:
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None


def strict_numbers(source: Source, field: Field) -> np.ndarray:
    """Read the one column of a source as numbers, and refuse any cell that spells none."""
    reader, pieces = Reader(source, strict=True), [np.zeros(0)]
    for piece in source.slices([0]):
        pieces += reader.numbers([field], piece)
        reader.first_row += len(pieces[-1])
    return np.concatenate(pieces)


def offset_matrix(
    offset: ByRow | None, n_rows: int, n_outputs: int, names: Sequence[str] = ()
) -> np.ndarray:
    """Return an offset as (rows, outputs). Columns with the outputs' `names` go by name."""
    named = with_column_names(off_device(offset))
    if set(getattr(named, "names", ())) == set(names):
        offset = in_named_order(named, names, "offset")
    if isinstance(offset, Real):
        offset = np.full((n_rows, n_outputs), offset)
    matrix = real_array(offset, "offset", n_rows)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.shape[1] != n_outputs:
        raise ValueError(f"offset needs {n_outputs} column(s), one for each raw output.")
    return matrix


def sample_weights(given: Any, name: str, n_rows: int, whole: bool = True) -> np.ndarray | None:
    """Return checked weights of shape (rows,), or None if none were given.

    All may be 0 only if the rows are one worker's, and not the `whole` table.
    """
    if given is None:
        return None
    weights = real_array(given, name, n_rows)
    if weights.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {weights.shape}.")
    refuse(weights < 0, f"{name} contains a negative weight")
    if whole and not weights.any():
        raise ValueError(f"{name} is zero for every row; at least one weight must be non-zero.")
    return weights


def refuse(faults: np.ndarray, what: str, cure: str = "Correct or drop such rows.") -> None:
    """Raise a ValueError that names the first row marked in `faults`, if there is one."""
    if faults.any():
        raise ValueError(f"Input {what}, first in row {np.argwhere(faults)[0][0]}. {cure}")


def _are_missing(objects: np.ndarray) -> np.ndarray:
    return np.vectorize(values.is_missing, otypes=[bool])(objects)


def _refuse_missing(objects: np.ndarray, name: str) -> None:
    refuse(_are_missing(objects), f"{name} contains NaN or a missing value")
