"""Turns the SHAP values of the features that trees split on into those of the table's columns."""

from typing import NamedTuple

import numpy as np

from gpuboost.explain.credit import ColumnFraction, Transfers
from gpuboost.model import features as parts
from gpuboost.model.program import Program
from gpuboost.runtime.declarations import F64, I32, I64, struct
from gpuboost.runtime.jit import jit

_u = np.uint64


@struct
class Division(NamedTuple):
    """The tables that divide features' SHAP values among columns.

    A column gets its fractions of features' values, plus amounts that a row's codes or bins pick.

    Columns are counted among those that get anything.
    """

    features: I32  # of each fraction, ascending
    columns: I32
    fractions: F64
    # A line is (column, is a category, its input or else a slot, first code, codes, first amount).
    # A code or a bin outside the range picks the nearest end.
    additions: I64
    amounts: F64  # (amounts, outputs)
    n_fractions: int
    n_additions: int
    n_columns: int


class _Addition(NamedTuple):
    column: int
    is_category: bool
    source: int  # a categorical input, or else a slot of bins
    first_code: int
    amounts: np.ndarray  # (codes, outputs)


def division_of(
    program: Program, fractions: list[ColumnFraction], transfers: Transfers
) -> tuple[Division, np.ndarray]:
    """Return the division, and the place of each of its columns in the table."""
    picked = []
    for axis, by_column in transfers.items():
        is_category = isinstance(axis, parts.Category)
        source = axis.input if is_category else program.slot_of[axis]
        picked += [_Addition(c, is_category, source, 0, its) for c, its in by_column.items()]
    for shift in program.shifts:  # nothing for the last known level, and the shift past it
        column, both = program.schema.category_columns[shift.input], np.outer([0, 1], shift.values)
        picked.append(_Addition(column, True, shift.input, shift.size - 1, both))
    columns = [one.column for one in fractions] + [one.column for one in picked]
    used = np.unique(np.array(columns, np.int64))
    lines, n_amounts = [], 0
    for column, is_category, source, first_code, amounts in picked:
        place = np.searchsorted(used, column)
        lines.append((place, is_category, source, first_code, len(amounts), n_amounts))
        n_amounts += len(amounts)
    division = Division(
        features=np.array([one.feature for one in fractions], np.int32),
        columns=np.searchsorted(used, [one.column for one in fractions]).astype(np.int32),
        fractions=np.array([one.fraction for one in fractions], np.float64),
        additions=np.array(lines, np.int64).reshape(-1, 6),
        amounts=np.vstack([np.zeros((0, program.n_outputs)), *(one.amounts for one in picked)]),
        n_fractions=len(fractions),
        n_additions=len(picked),
        n_columns=len(used),
    )
    return division, used


@jit
def divide(
    division: Division, by_feature: np.ndarray, bins: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Return the columns' SHAP values, (columns, outputs, rows), from `by_feature`, which is
    (features, outputs, rows).

    The twin of `divide` in `kernels/shap.cu`.
    """
    n_outputs, n_rows = _u(by_feature.shape[1]), _u(by_feature.shape[2])
    out = np.zeros((division.n_columns, by_feature.shape[1], by_feature.shape[2]))
    for at in range(division.n_fractions):
        feature, column = _u(division.features[at]), _u(division.columns[at])
        fraction = division.fractions[at]
        for k in range(n_outputs):
            for r in range(n_rows):
                out[column, k, r] += fraction * by_feature[feature, k, r]
    for at in range(division.n_additions):
        its_column, is_category, source, first_code, n_codes, first_amount = division.additions[at]
        for r in range(n_rows):
            # As an unsigned number, an unseen level's -1 is past all others.
            code = np.int64(np.uint32(codes[source, r]) if is_category else bins[source, r])
            amount = first_amount + min(max(code - first_code, 0), n_codes - 1)
            for k in range(n_outputs):
                out[its_column, k, r] += division.amounts[amount, k]
    return out
