"""Tables of so few rows that building their columns would cost more than predicting."""

from collections.abc import Mapping
from typing import Any

FEW = 8


def rows_of(X: Any) -> list[Mapping] | None:
    """As dicts with the same keys, if X is such a table. No library is imported for this."""
    library = type(X).__module__.partition(".")[0], type(X).__name__
    if isinstance(X, list):
        is_few = 0 < len(X) <= FEW and all(isinstance(row, Mapping) for row in X)
        return X if is_few and all(row.keys() == X[0].keys() for row in X[1:]) else None
    if library not in _READERS or not 0 < len(X) <= FEW:
        return None
    names, rows = _READERS[library](X)
    found: list[Mapping] = [dict(zip(names, row, strict=True)) for row in rows]
    return found if len(found[0]) == len(names) else None


def _of_arrow(table: Any) -> tuple[list, Any]:
    return table.schema.names, zip(*(column.to_pylist() for column in table.columns), strict=True)


_READERS = {
    ("pandas", "DataFrame"): lambda frame: (
        frame.columns.tolist(),
        frame.to_numpy(object).tolist(),
    ),
    ("polars", "DataFrame"): lambda frame: (frame.columns, frame.rows()),
    ("pyarrow", "Table"): _of_arrow,
    ("pyarrow", "RecordBatch"): _of_arrow,
}
