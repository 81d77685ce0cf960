"""Turns a very short table into dicts, as building its columns would cost more than predicting."""

from collections.abc import Iterable, Mapping
from typing import Any

FEW_ROWS = 8  # up to here, encoding and walking each row alone is quickest


def rows_of(X: Any) -> list[Mapping] | None:
    """Return X as dicts with the same keys if it is a short table with names, or else None."""
    if isinstance(X, list):
        is_few = 0 < len(X) <= FEW_ROWS and all(isinstance(row, Mapping) for row in X)
        return X if is_few and all(row.keys() == X[0].keys() for row in X[1:]) else None
    library = type(X).__module__.partition(".")[0]
    read = _READERS.get((library, type(X).__name__))
    if read is None or not 0 < len(X) <= FEW_ROWS:
        return None
    names, rows = read(X)
    found: list[Mapping] = [dict(zip(names, row, strict=True)) for row in rows]
    repeats_a_name = len(found[0]) < len(names)
    return None if repeats_a_name else found


def _of_pandas(frame: Any) -> tuple[list, Iterable]:
    return frame.columns.tolist(), frame.to_numpy(object).tolist()


def _of_polars(frame: Any) -> tuple[list, Iterable]:
    return frame.columns, frame.rows()


def _of_arrow(table: Any) -> tuple[list, Iterable]:
    return table.schema.names, zip(*(column.to_pylist() for column in table.columns), strict=True)


_READERS = {
    ("pandas", "DataFrame"): _of_pandas,
    ("polars", "DataFrame"): _of_polars,
    ("pyarrow", "Table"): _of_arrow,
    ("pyarrow", "RecordBatch"): _of_arrow,
}
