"""One column at a time: what it holds, and its values as numbers or levels.

A column is an Arrow array, or a list where Arrow has no one type for its values.
"""

import datetime as dt
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.data import values
from gpuboost.data.values import Kind

Column = Any
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_PYTHON_KINDS: dict[Kind, Any] = {
    "datetime": dt.date | np.datetime64,
    "time": dt.time,
    "duration": dt.timedelta | np.timedelta64,
    "number": Real | Decimal | np.bool_,
}


def as_column(cells: Any) -> Column:
    """A column from an Arrow array, a one-dimensional NumPy array or a list."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        cells = pa.array(cells.astype(cells.dtype.newbyteorder("="), copy=False))
    elif not isinstance(cells, pa.Array | pa.ChunkedArray):
        cells = list(cells)
        # Arrow would coerce a mixture, reading a number among dates as a date.
        plain = {type(cell) for cell in cells} - {type(None)}
        if plain not in ({str}, {np.str_}, {float}, {bool}):
            return cells
        cells = pa.array(cells)
    if pa.types.is_dictionary(cells.type):
        if pa.types.is_string_view(cells.type.value_type):
            cells = cells.cast(pa.dictionary(cells.type.index_type, pa.large_string()))
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_string_view(cells.type) or pa.types.is_string(cells.type):
        cells = cells.cast(pa.large_string())
    if pa.types.is_float16(cells.type):
        cells = cells.cast(pa.float32())
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def arrow_kind(dtype: pa.DataType, name: str) -> Kind:
    kinds = pa.types
    if kinds.is_timestamp(dtype) or kinds.is_date(dtype):
        return "datetime"
    if kinds.is_time(dtype):
        return "time"
    if kinds.is_duration(dtype):
        return "duration"
    if kinds.is_nested(dtype):
        raise ValueError(f"Column {name!r} holds {dtype}; give each of its parts a column.")
    numeric = (kinds.is_integer, kinds.is_floating, kinds.is_decimal, kinds.is_boolean)
    return "number" if kinds.is_null(dtype) or any(t(dtype) for t in numeric) else "category"


def kind_of(column: Column, name: str) -> Kind | None:
    """What the column holds; None for text, whose kind depends on what it says."""
    if not isinstance(column, list):
        return None if pa.types.is_large_string(column.type) else arrow_kind(column.type, name)
    held = {type(cell) for cell in column if not values.is_missing(cell)}
    if not held:
        return "number"
    for kind, python_type in _PYTHON_KINDS.items():
        if all(issubclass(one, python_type) for one in held):
            return kind
    return None if all(issubclass(one, str | Real) for one in held) else "category"


def numbers(column: Column, kind: Kind, name: str) -> np.ndarray:
    """The column as floats, with NaN for missing values."""
    if isinstance(column, list):
        return np.array([values.number(cell, kind, name) for cell in column], np.float64)
    if arrow_kind(column.type, name) != kind or pa.types.is_decimal(column.type):
        distinct, index = _distinct(column)
        return numbers(distinct, kind, name)[index]
    if kind == "number":
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    ticks = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
    per_second = _PER_SECOND[column.type.unit]
    whole, part = np.divmod(ticks.fill_null(0).to_numpy(), per_second)
    return np.where(ticks.is_null().to_numpy(False), np.nan, whole + part / per_second)


def levels(column: Column) -> tuple[list[str | None], np.ndarray]:
    """Levels, possibly repeated, and each row's place among them."""
    if isinstance(column, list):
        column = pa.array([values.level(cell) for cell in column], pa.large_string())
    distinct, index = _distinct(column)
    return [values.level(value) for value in distinct], index


def _distinct(column: pa.Array) -> tuple[list[Any], np.ndarray]:
    if pa.types.is_null(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return column.to_pylist(), np.arange(len(column))
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
