"""Telling one row from a table, which only the model's columns can."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from gpuboost.data.opening import is_column
from gpuboost.data.sources import text_names
from gpuboost.data.wide.vectors import is_vector

_SCALARS = {float, int, str, bool, type(None)}


def as_one_row(X: Any, vector_names: Collection[str]) -> Mapping | None:
    """A dict of cells as it is, or a pandas Series as one. A dict's list may be a vector."""
    if isinstance(X, Mapping):
        for name, value in X.items():
            is_cell = type(value) in _SCALARS or not is_column(value)
            if not is_cell and not (name in vector_names and _is_one_vector(value)):
                return None
        return X
    if type(X).__name__ == "Series" and type(X).__module__.partition(".")[0] == "pandas":
        return dict(zip(text_names(X.index.tolist()), X.tolist(), strict=True))
    return None


def _is_one_vector(value: Sequence) -> bool:
    parts = np.asarray(value) if hasattr(value, "dtype") else list(value)
    return is_vector(parts) and any(part is not None for part in value)
