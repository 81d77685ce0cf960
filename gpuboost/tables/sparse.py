"""Builds SciPy's compressed sparse rows (CSR). SciPy is imported only when one is needed."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CSR: TypeAlias = "csr_array"


def is_sparse(matrix: object) -> bool:
    """Tell whether an object is one of SciPy's sparse matrices, without importing SciPy."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(matrix)


def as_csr(matrix: Any) -> CSR:
    """Return a matrix as CSR with sorted, distinct indices. The given one is not changed."""
    from scipy.sparse import csr_array

    rows = csr_array(matrix)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def build_csr(values: np.ndarray, places: np.ndarray, starts: np.ndarray, width: int) -> CSR:
    """Return the CSR matrix with these values, column indices and row starts."""
    from scipy.sparse import csr_array

    index_type = np.int32 if len(values) < 2**31 else np.int64
    places, starts = (one.astype(index_type, copy=False) for one in (places, starts))
    return csr_array((values, places, starts), shape=(len(starts) - 1, width))


def empty_csr(n_rows: int, width: int, dtype: type) -> CSR:
    """Return a CSR matrix of zeros, of shape (n_rows, width)."""
    return build_csr(np.zeros(0, dtype), np.zeros(0), np.zeros(n_rows + 1), width)


def stacked(pieces: Sequence[CSR]) -> CSR:
    """Stack CSR matrices of one width on top of each other."""
    if len(pieces) == 1:
        return pieces[0]
    from scipy.sparse import vstack

    return vstack(pieces, "csr")
