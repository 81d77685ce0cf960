"""Finds what one column holds, and converts its values to numbers or levels.

A column is an Arrow array, or a list where Arrow has no one type for its values.
"""

import datetime as dt
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.tables import values, vectors
from gpuboost.tables.values import Kind

Column: TypeAlias = pa.Array | list
_DECODED_ROWS = 10_000  # a shorter categorical column is decoded, as its dictionary may be longer
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_PYTHON_KINDS: dict[Kind, Any] = {
    "datetime": dt.date | np.datetime64,
    "time": dt.time,
    "duration": dt.timedelta | np.timedelta64,
    "number": Real | Decimal | np.bool_,
}


def as_column(cells: Any) -> Column:
    """Make a column of an Arrow array, a one-dimensional NumPy array or a list."""
    if isinstance(cells, pa.LargeStringArray | pa.DoubleArray):
        return cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf" and cells.ndim == 1:
        cells = pa.array(cells.astype(cells.dtype.newbyteorder("="), copy=False))
    elif not isinstance(cells, pa.Array | pa.ChunkedArray):
        cells = list(cells)
        # Arrow would coerce a mixture, reading a number among dates as a date.
        plain = {type(cell) for cell in cells} - {type(None)}
        if plain not in ({str}, {np.str_}, {float}, {bool}):
            return cells
        cells = pa.array(cells)
    if pa.types.is_dictionary(cells.type):
        value_type = cells.type.value_type
        if pa.types.is_string_view(value_type) or pa.types.is_string(value_type):
            value_type = pa.large_string()
        cells = cells.cast(pa.dictionary(pa.int32(), value_type))
        if len(cells) < _DECODED_ROWS:
            cells = cells.cast(value_type)
    if pa.types.is_string_view(cells.type) or pa.types.is_string(cells.type):
        cells = cells.cast(pa.large_string())
    if pa.types.is_float16(cells.type):
        cells = cells.cast(pa.float32())
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def arrow_kind(dtype: pa.DataType, name: str) -> Kind:
    """Return the kind of column that an Arrow type stands for, or refuse a nested type."""
    kinds = pa.types
    if kinds.is_timestamp(dtype) or kinds.is_date(dtype):
        return "datetime"
    if kinds.is_time(dtype):
        return "time"
    if kinds.is_duration(dtype):
        return "duration"
    is_list = kinds.is_list(dtype) or kinds.is_large_list(dtype) or kinds.is_fixed_size_list(dtype)
    if is_list and arrow_kind(dtype.value_type, name) in ("number", "vector"):
        return "vector"
    if kinds.is_nested(dtype):
        raise ValueError(f"Column {name!r} holds {dtype}; give each of its fields a column.")
    numeric = (kinds.is_integer, kinds.is_floating, kinds.is_decimal, kinds.is_boolean)
    return "number" if kinds.is_null(dtype) or any(t(dtype) for t in numeric) else "category"


def kind_of(column: Column, name: str) -> Kind | None:
    """Return what a column holds, or None for text, whose kind depends on what it says."""
    if isinstance(column, pa.LargeStringArray):
        return None
    if not isinstance(column, list):
        dtype = column.type.value_type if _is_encoded(column) else column.type
        return None if pa.types.is_large_string(dtype) else arrow_kind(dtype, name)
    examples: dict[type, object] = {}
    for cell in column:
        known = examples.get(type(cell))
        is_open = known is None or (isinstance(known, list) and not known)  # a list of what?
        if is_open and not values.is_missing(cell):
            examples[type(cell)] = cell
    return joined_kind({_kind_of_cell(cell) for cell in examples.values()} or {"number"})


def _kind_of_cell(cell: object) -> Kind | None:
    if isinstance(cell, str):
        return None
    if type(cell).__name__ == "Period":  # pandas'
        return "datetime"
    for kind, python_type in _PYTHON_KINDS.items():
        if isinstance(cell, python_type):
            return kind
    return "vector" if vectors.is_vector(cell) else "category"


def joined_kind(kinds: set[Kind | None]) -> Kind | None:
    """Return the kind of a column whose cells or slices are of these. A mixture is read as text."""
    if len(kinds) == 1:
        return next(iter(kinds))
    if "vector" in kinds:
        return "vector"
    return "category" if "category" in kinds else None


def is_empty(column: Column) -> bool:
    """Tell whether no cell has a value, so that the column's type says nothing."""
    if isinstance(column, list):
        return all(map(values.is_missing, column))
    if pa.types.is_floating(column.type) and len(column) > column.null_count:
        return (
            values.is_missing(column[0].as_py())
            and pc.all(column.is_null(nan_is_null=True)).as_py()
        )
    return column.null_count == len(column)


def text_of(column: Column) -> pa.Array | None:
    """Return the column as an Arrow array of text, or None if it holds anything else."""
    if isinstance(column, list | pa.NumericArray):
        return None
    if _is_encoded(column) and pa.types.is_large_string(column.type.value_type):
        return column.dictionary_decode()
    return column if pa.types.is_large_string(column.type) else None


def is_zoned(column: Column) -> bool | None:
    """Tell whether a column's typed times have a zone, or return None if it has no such time."""
    if isinstance(column, list):
        return values.is_zoned(column)
    if column.null_count == len(column) or not pa.types.is_temporal(column.type):
        return None
    return getattr(column.type, "tz", None) is not None


def numbers(column: Column, kind: Kind, name: str) -> np.ndarray:
    """Return a column without text as float64, with NaN for missing values."""
    if isinstance(column, list):
        return np.array([values.number(cell, kind, name) for cell in column], np.float64)
    if kind == "number" and isinstance(column, pa.DoubleArray):
        return column.to_numpy(zero_copy_only=False)
    if _is_encoded(column):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type):
        return numbers(column.to_pylist(), kind, name)
    if arrow_kind(column.type, name) != kind or pa.types.is_decimal(column.type):
        cells, index = distinct(column)
        return numbers(cells.to_pylist(), kind, name)[index]
    if kind == "number":
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    return _seconds(column)


def _seconds(column: pa.Array) -> np.ndarray:
    """Return timestamps, times of day or durations as seconds."""
    ticks = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
    per_second = _PER_SECOND[column.type.unit]
    whole, part = np.divmod(ticks.fill_null(0).to_numpy(), per_second)
    return np.where(ticks.is_null().to_numpy(False), np.nan, whole + part / per_second)


def levels(column: Column) -> tuple[pa.Array, np.ndarray]:
    """Return a column's distinct levels as text, null if missing, and each row's index in them."""
    texts, places, rows = indexed_levels(column)
    return texts, places.take(rows)


def indexed_levels(column: Column) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Return `levels` without a pass over the rows: a row's text is `texts[places[rows]]`."""
    if isinstance(column, list):
        column = _texts(column)
    if pa.types.is_nested(column.type):
        return indexed_levels(column.to_pylist())
    if _is_encoded(column):
        with_missing = pa.concat_arrays([column.dictionary, pa.nulls(1, column.type.value_type)])
        texts, places = levels(as_column(with_missing))
        rows = column.indices
        if rows.null_count:
            rows = rows.cast(pa.int32()).fill_null(len(places) - 1)
        return texts, places, rows.to_numpy()
    cells, rows = distinct(column)
    if pa.types.is_large_string(column.type) or pa.types.is_integer(column.type):
        return cells.cast(pa.large_string()), np.arange(len(cells), dtype=np.int32), rows
    return *distinct(_texts(cells.to_pylist())), rows


def _is_encoded(column: pa.Array) -> bool:
    return pa.types.is_dictionary(column.type)


def _texts(cells: list) -> pa.Array:
    return pa.array([values.level(cell) for cell in cells], pa.large_string())


def distinct(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return an Arrow array's distinct values, and each row's index in them."""
    if pa.types.is_null(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return column, np.arange(len(column), dtype=np.int32)
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()
