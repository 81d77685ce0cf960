"""Wraps whatever a user passes as X in a `Source`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike

from gpuboost import limits
from gpuboost.tables.names import in_one_order, is_pandas, named_rows
from gpuboost.tables.sources import Cells, Matrix, Source, as_cupy, on_device
from gpuboost.tables.sparse import as_csr, is_sparse, stacked
from gpuboost.tables.vectors import is_vector

if TYPE_CHECKING:
    import pandas


class _Shaped(Protocol):
    """A sparse matrix, a tensor, or a frame."""

    @property
    def shape(self) -> Sequence[int]: ...


class _Lazy(Protocol):
    def collect(self) -> object: ...


TableLike = ArrayLike | _Shaped | _Lazy | Mapping | Sequence | os.PathLike | Source
ByRow = ArrayLike | _Shaped  # one entry for each row, or with a path the name of a column


@dataclass(frozen=True)
class OnCluster:
    """Marks a local table that is to be trained on by the current Dask cluster."""

    source: Source


def is_dask(X: object) -> bool:
    """Tell whether X is a Dask collection, without importing Dask."""
    return hasattr(X, "__dask_graph__") and hasattr(X, "to_delayed")


def open_source(X: TableLike) -> Source:
    """Return X as a `Source`, or raise an error that says why it is not a table."""
    source = _open(X)
    limits.check("columns", source.n_columns, limits.COLUMNS)
    return source


def _open(X: Any) -> Source:
    if isinstance(X, Source):
        return X
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if is_dask(X):
        raise ValueError(
            "This call would gather a Dask collection in one process. Use it on each partition, "
            "or on X.compute()."
        )
    if is_sparse(X):  # before dicts, since a DOK matrix is one
        return _checked_matrix(as_csr(X))
    if isinstance(X, Mapping):
        columns = in_one_order([v if is_column(v) else [v] for v in X.values()])
        return Cells([c if isinstance(c, np.ndarray) else list(c) for c in columns], list(X))
    if isinstance(X, list | tuple):
        if rows := named_rows(X):
            names = list(dict.fromkeys(name for row in rows for name in row))
            return Cells([[row.get(name) for row in rows] for name in names], names)
        return _from_rows(X)
    if on_device(X):
        return _checked_matrix(as_cupy(X))
    from gpuboost.tables import frames

    refuse_container(X)
    if isinstance(X, str | os.PathLike):
        return frames.Parquet(X)
    return frames.open_frame(X) or _from_array(np.asarray(X))


def refuse_container(given: object) -> None:
    """Raise a TypeError for CatBoost's Pool, LightGBM's Dataset or XGBoost's DMatrix."""
    containers = {"catboost": "Pool", "lightgbm": "Dataset", "xgboost": "DMatrix"}
    for kind in type(given).__mro__:
        if containers.get(kind.__module__.partition(".")[0]) == kind.__name__:
            raise TypeError(
                f"gpuboost cannot read a {type(given).__name__}. Pass the frame or array that it "
                "was made from as X. Give fit its label as y, its weights as sample_weight, and "
                "eval_set as (X, y). cat_features goes to the constructor."
            )


def is_column(value: Any) -> bool:
    """Tell whether a value holds several cells, as a list or an array does."""
    return isinstance(value, list | tuple) or np.ndim(value) > 0


def _from_rows(rows: Sequence) -> Source:
    if len(rows) and all(map(is_sparse, rows)):
        return _checked_matrix(stacked([as_csr(row.reshape(1, -1)) for row in rows]))
    if len(rows) and is_column(rows[0]):
        lengths = {len(row) if is_column(row) else 1 for row in rows}
        if len(lengths) > 1:
            raise ValueError(f"The rows of X differ in length: {sorted(lengths)}.")
        if any(map(is_vector, rows[0])):  # of which NumPy would make a third axis
            return Cells([list(column) for column in zip(*rows, strict=True)])
    cells = np.array(rows, dtype=object)
    if all(type(cell) is float for cell in cells.flat):
        cells = cells.astype(np.float64)
    return _from_array(cells)


def _from_array(array: np.ndarray) -> Source:
    if array.dtype.names and array.ndim == 1:
        return Cells([array[name] for name in array.dtype.names], array.dtype.names)
    if isinstance(array, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(array), None, array.data)  # type: ignore[call-overload]
    array = np.asarray(array)
    if array.ndim == 1 and array.dtype == object and (rows := named_rows(list(array))):
        return _open(rows)
    if array.ndim == 3 and array.dtype == object:  # NumPy has made this of rows of vectors
        return _from_rows(array.tolist())
    if array.ndim == 2 and array.dtype.kind not in "biufc" and array.shape[1]:
        return Cells(list(array.T))
    return _checked_matrix(array)


def _checked_matrix(matrix: Any) -> Matrix:
    if matrix.ndim != 2:
        raise ValueError(
            f"Expected a 2D table for X, got shape {matrix.shape}. Reshape your data with "
            "X.reshape(-1, 1) for one column or X.reshape(1, -1) for one row."
        )
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported; pass the real and imaginary parts apart.")
    return Matrix(matrix)


def dates_of_index(table: object) -> np.ndarray | None:
    """Return seconds since 1970 from the first level of a frame's index that holds dates."""
    if not is_pandas(table, "DataFrame", "Series"):
        return None
    index = cast("pandas.DataFrame", table).index
    for level in range(index.nlevels):
        dates = index.get_level_values(level)
        if hasattr(dates, "to_timestamp"):  # periods
            dates = dates.to_timestamp()
        if getattr(dates, "tz", None) is not None:
            dates = dates.tz_convert(None)
        if dates.dtype.kind == "M" or dates.inferred_type == "date":
            instants = np.asarray(dates, "datetime64[ms]")
            return (instants - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
    return None
