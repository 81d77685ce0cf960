"""Rounds leaf values and rotation coordinates to whole multiples of a power of two.

Their sums are then exact, so a predictor may add them in any order, or as integers, and still give
the same bits.
"""

import math
from dataclasses import replace

import numpy as np

from gpuboost.model.ensemble import Ensemble

COORDINATE_UNIT = 2.0**-9
COORDINATE_REACH = 5_000  # units; two and a mark for NaN fit an int16
_LEAF_BITS = 29
_TYPICAL_BITS = 16  # that a middling leaf must keep
_EXACT = 2.0**51


def rounded_coordinates(coordinates: np.ndarray) -> np.ndarray:
    """Round a rotated feature's coordinates to whole units that an int16 can sum."""
    units = np.clip(np.rint(coordinates / COORDINATE_UNIT), -COORDINATE_REACH, COORDINATE_REACH)
    return units * COORDINATE_UNIT + 0.0


def _unit(ensemble: Ensemble) -> float | None:
    largest = float(np.abs(ensemble.trees.values).max(initial=0.0))
    if not 1e-200 < largest < 1e200 or len(ensemble.bias) > 1:
        return None
    unit = math.ldexp(1.0, math.frexp(largest)[1] - _LEAF_BITS)
    starts = [ensemble.bias, *(shift.values for shift in ensemble.shifts)]
    largest_sum = math.fsum(abs(float(one[0])) for one in starts) + largest * len(ensemble.trees)
    return unit if largest_sum < _EXACT * unit else None


def with_rounded_leaves(ensemble: Ensemble) -> Ensemble:
    """Return the ensemble with its leaves, bias and shifts rounded to one unit.

    No value moves by more than two billionths of the largest leaf. Nothing is rounded if there are
    several outputs, or if the largest leaf dwarfs the others.
    """
    unit = _unit(ensemble)
    values = ensemble.trees.values
    if unit is None or np.median(np.abs(values[values != 0])) < unit * 2**_TYPICAL_BITS:
        return ensemble

    def rounded(numbers: np.ndarray) -> np.ndarray:
        return np.rint(numbers / unit) * unit + 0.0

    return replace(
        ensemble,
        trees=replace(ensemble.trees, values=rounded(values)),
        bias=rounded(ensemble.bias),
        shifts=tuple(shift._replace(values=rounded(shift.values)) for shift in ensemble.shifts),
    )


def leaf_unit(ensemble: Ensemble) -> float | None:
    """Return a unit of which every leaf, bias and shift is a whole multiple, with leaves that fit
    32 bits.

    Return None if there is none.
    """
    unit = _unit(ensemble)
    if unit is None:
        return None
    unit /= 2  # since rounding may have raised the largest leaf to a power of two
    terms = ensemble.trees.values, ensemble.bias, *(shift.values for shift in ensemble.shifts)
    return None if any(np.any(np.rint(one / unit) * unit != one) for one in terms) else unit
