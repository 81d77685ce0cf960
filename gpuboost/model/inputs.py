"""From whatever a user passes to a model to its encoded rows."""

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
from gpuboost.tables.wide.entries import is_sparse
from gpuboost.tables.wide.vectors import is_vector

_SCALARS = {float, int, str, bool, type(None)}


class Inputs:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._vector_names = {
            schema.names[c] for c in schema.term_columns if schema.fields[c].kind == "vector"
        }

    def source(self, X: TableLike) -> Source:
        row = self._one_row(X)
        return open_source(X if row is None else [row])

    def few_rows(self, X: TableLike) -> Batch | None:
        """X, if it has so few rows that building columns would cost more than all the rest."""
        if not self.schema.named:
            return None
        row = self._one_row(X)
        rows = rows_of(X) if row is None else [row]
        return self.schema.encode_rows(rows) if rows else None

    def on_host(self, X: TableLike) -> tuple[Iterator[Batch], int]:
        """The batches, wherever X was, and the number of their rows."""
        few = self.few_rows(X)
        if few is not None:
            return iter([few]), few.n_rows
        source = self.source(X)
        batches = self.schema.batches(source)
        if source.device is not None:
            batches = (batch._replace(numbers=to_host(batch.numbers)) for batch in batches)
        return batches, source.n_rows

    def _one_row(self, X: Any) -> Mapping | None:
        """A dict of cells, a Series or a named tuple. Only the model knows whether a list is a
        vector."""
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
    parts = np.asarray(value) if hasattr(value, "dtype") else list(value)
    first = next((part for part in parts if part is not None), None)
    return first is not None and not is_column(first) and is_vector(parts)
