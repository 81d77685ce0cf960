"""64-bit hashes of rows, on which all workers agree."""

from collections.abc import Iterable

import numpy as np

from gpuboost.tables.sparse import CSR

_HASHED_ENTRIES = 1 << 20  # at a time


def mixed(hashes: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray:
    """Return the rows' hashes with further columns of integers or of float64 mixed in."""
    for column in columns:
        is_float = column.dtype.kind == "f"  # adding 0 then makes -0 into 0
        words = (column + 0.0).view(np.uint64) if is_float else column.astype(np.uint64)
        hashes = (hashes ^ words) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def joint_hashes(columns: Iterable[np.ndarray]) -> np.ndarray:
    """Return a hash of each row of one or more columns."""
    return mixed(np.ones(1, np.uint64), columns)


def row_hashes(entries: CSR) -> np.ndarray:
    """Return a hash of each row of a sparse matrix."""
    hashes = np.zeros(entries.shape[0], np.uint64)
    step = max(1, _HASHED_ENTRIES * len(hashes) // max(1, entries.nnz))
    for begin in range(0, len(hashes), step):
        rows = entries[begin : begin + step]
        running = np.zeros(rows.nnz + 1, np.uint64)
        np.cumsum(joint_hashes([rows.indices, rows.data]), out=running[1:])
        hashes[begin : begin + step] = np.diff(running[rows.indptr])
    return hashes
