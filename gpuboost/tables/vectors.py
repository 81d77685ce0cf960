"""Reads columns whose cells are vectors: lists of numbers, all of one length."""

from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from gpuboost.tables import values
from gpuboost.tables.parsing import spellings
from gpuboost.tables.sparse import CSR, as_csr, is_sparse

if TYPE_CHECKING:
    import pyarrow as pa

Scales = tuple[tuple[float, float], ...]  # each component's centre and spread
STEPS_A_SPREAD = 32  # a term counts in steps of this many to a standard deviation


class Misfit(Exception):
    """Raised for a row that holds no vector of the column's length."""

    def __init__(self, row: int, found: str) -> None:
        self.row, self.found = row, found


def is_vector(cell: object) -> bool:
    """Tell whether a cell is a list or an array of numbers. An array may have any shape."""
    if is_sparse(cell):
        return True
    if not isinstance(cell, list) and getattr(cell, "ndim", 0) > 0:  # a tensor too
        cell = np.asarray(cell)
        if cell.dtype != object:
            return cell.dtype.kind in "biuf"
    return isinstance(cell, list | np.ndarray) and all(
        one is None or isinstance(one, Real) or is_vector(one) for one in cell
    )


def components_of(cell: object) -> np.ndarray | None:
    """Return a cell as a flat float64 array, or None if it is missing.

    Raise a ValueError or a TypeError if it is not a vector.
    """
    if isinstance(cell, str):
        is_missing = spellings.is_missing(cell, spellings.MISSING_VALUES)
        return None if is_missing else np.array(spellings.listed_numbers(cell))
    if values.is_missing(cell):
        return None
    if isinstance(cell, np.ndarray) and cell.dtype == object:
        cell = cell.tolist()
    components = np.asarray(cell.toarray() if is_sparse(cell) else cell, np.float64)  # type: ignore[attr-defined]
    if not components.ndim:
        raise ValueError(cell)
    return components.ravel()


def matrix_of(column: "pa.Array | list", width: int) -> np.ndarray:
    """Return a column as (rows, width), with NaN for a missing component or vector."""
    matrix = np.full((len(column), width), np.nan)
    is_arrow_list = hasattr(column, "value_lengths")
    if not isinstance(column, list) and is_arrow_list and not column.type.value_type.num_fields:
        lengths = column.value_lengths().fill_null(width).to_numpy()
        misfits = np.flatnonzero(lengths != width)
        if len(misfits):
            row = int(misfits[0])
            raise Misfit(row, f"{lengths[row]} numbers")
        components = column.flatten().to_numpy(zero_copy_only=False)
        matrix[column.is_valid().to_numpy(zero_copy_only=False)] = components.reshape(-1, width)
        return matrix
    for row, cell in enumerate(column if isinstance(column, list) else column.to_pylist()):
        try:
            components = components_of(cell)
        except (TypeError, ValueError):
            raise Misfit(row, repr(cell)[:60]) from None
        if components is not None:
            if len(components) != width:
                raise Misfit(row, f"{len(components)} numbers")
            matrix[row] = components
    return matrix


def scales_of(sample: np.ndarray) -> Scales:
    """Return the mean and standard deviation of each column of a (rows, components) sample.

    Rows are added first to last, so that every machine finds the same.
    """
    known = np.abs(sample) < 1e100
    counts = np.maximum(1, known.sum(axis=0))
    sample = np.where(known, sample, 0.0)
    centres = np.cumsum(sample, axis=0)[-1] / counts
    spreads = np.sqrt(np.cumsum(np.square(sample - centres) * known, axis=0)[-1] / counts)
    return tuple(zip(centres.tolist(), np.where(spreads > 0, spreads, 1.0).tolist(), strict=True))


def terms(matrix: np.ndarray, scales: np.ndarray) -> CSR:
    """Return (rows, components) standardised and rounded to int8. A missing value gives 0."""
    centres, spreads = scales.T
    with np.errstate(over="ignore"):
        steps = np.clip(np.rint((matrix - centres) / spreads * STEPS_A_SPREAD), -127, 127)
    steps[np.isnan(steps)] = 0
    return as_csr(steps.astype(np.int8))
