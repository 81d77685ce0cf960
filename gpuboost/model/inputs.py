"""Encodes whatever a user passes to a model for prediction, from one row to a whole table."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gpuboost.model.few_rows import rows_of
from gpuboost.runtime.cards import to_host
from gpuboost.tables.encoding import Batch
from gpuboost.tables.names import is_pandas, named_row
from gpuboost.tables.opening import TableLike, is_column, open_source
from gpuboost.tables.schema import Schema
from gpuboost.tables.sources import Source
from gpuboost.tables.sparse import is_sparse
from gpuboost.tables.vectors import is_vector

_SCALARS = {float, int, str, bool, type(None)}


class Inputs:
    """Opens and encodes the X of a prediction, by one model's schema."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._vector_names = {
            schema.names[c] for c in schema.term_columns if schema.fields[c].kind == "vector"
        }

    def source(self, X: TableLike) -> Source:
        """Return X as a source. A single row becomes a table of one row."""
        row = self._one_row(X)
        return open_source(X if row is None else [row])

    def few_rows(self, X: TableLike) -> Batch | None:
        """Return X as one batch if it is short enough to encode row by row, or else None."""
        if not self.schema.named:
            return None
        row = self._one_row(X)
        rows = rows_of(X) if row is None else [row]
        return self.schema.encode_rows(rows) if rows else None

    def on_host(self, X: TableLike) -> tuple[Iterator[Batch], int]:
        """Return X's batches on the host, wherever X was, and its number of rows."""
        few = self.few_rows(X)
        if few is not None:
            return iter([few]), few.n_rows
        source = self.source(X)
        batches = self.schema.batches(source)
        if source.device is not None:
            batches = (batch._replace(numbers=to_host(batch.numbers)) for batch in batches)
        return batches, source.n_rows

    def _one_row(self, X: Any) -> Mapping | None:
        """Return X by column name if it is one row: a dict of cells, a Series or a named tuple.

        This needs the schema, since a list in a dict may be a column or one vector.
        """
        if isinstance(X, Mapping):
            if type(X) is not dict and is_sparse(X):
                return None
            for name, value in X.items():
                is_cell = type(value) in _SCALARS or not is_column(value)
                if not is_cell and not (name in self._vector_names and _is_one_vector(value)):
                    return None
            return X
        if isinstance(X, tuple | np.void):
            row = named_row(X)
            return None if row is None else self._one_row(row)
        return named_row(X) if is_pandas(X, "Series") else None


def _is_one_vector(value: Sequence) -> bool:
    if is_sparse(value):
        return True
    components = np.asarray(value) if hasattr(value, "dtype") else list(value)
    first = next((component for component in components if component is not None), None)
    return first is not None and not is_column(first) and is_vector(components)
