"""Rows that list their entries, as SciPy's compressed rows. SciPy is imported only on demand."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Entries: TypeAlias = "csr_array"


def is_sparse(matrix: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(matrix)


def as_entries(matrix: Any) -> Entries:
    """Each row's places ascend, and none repeats. The given matrix stays as it is."""
    from scipy.sparse import csr_array

    rows = csr_array(matrix)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def listed(values: np.ndarray, places: np.ndarray, starts: np.ndarray, width: int) -> Entries:
    from scipy.sparse import csr_array

    index_type = np.int32 if len(values) < 2**31 else np.int64
    places, starts = (one.astype(index_type, copy=False) for one in (places, starts))
    return csr_array((values, places, starts), shape=(len(starts) - 1, width))


def no_entries(n_rows: int, width: int, dtype: type) -> Entries:
    return listed(np.zeros(0, dtype), np.zeros(0), np.zeros(n_rows + 1), width)


def stacked(pieces: Sequence[Entries]) -> Entries:
    if len(pieces) == 1:
        return pieces[0]
    from scipy.sparse import vstack

    return vstack(pieces, "csr")
