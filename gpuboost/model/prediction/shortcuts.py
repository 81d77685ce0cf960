"""Rotated features in whole numbers, which the CPU bins many rows at a time."""

from typing import NamedTuple

import numpy as np

from gpuboost.model import features as parts
from gpuboost.model.grid import COORDINATE_REACH, COORDINATE_UNIT, rounded_coordinates
from gpuboost.model.trees import NO_SPLIT, Trees
from gpuboost.tables.bins import PADDED

_LEAST_SUM = -2 * COORDINATE_REACH
_MISSING = -16_000  # a coordinate that takes any sum below that


class Shortcuts(NamedTuple):
    """What lets the CPU bin a rotated feature by a few comparisons of whole vectors.

    Trees use few of its borders, and a bin need only be right about those.
    """

    starts: np.ndarray  # by slot, into `steps`; none for a slot that must be binned in floats
    steps: np.ndarray  # (steps, 2) int16: a border in whole units, and what passing it adds
    axes: np.ndarray  # (slots, 2): rows of `coordinates`, which equal ones share
    coordinates: np.ndarray  # (axes, 256) int16, in whole units


def find_shortcuts(features: tuple[parts.Feature, ...], trees: Trees) -> Shortcuts:
    used = np.zeros((len(features), 257), bool)
    split = trees.feature != NO_SPLIT
    for edge in (trees.low[split], trees.high[split] + np.int64(1)):
        used[trees.feature[split], edge] = True
    rotated = {
        f: feature
        for f, feature in enumerate(features)
        if isinstance(feature, parts.Rotated) and _is_in_whole_units(feature)
    }
    counts = np.zeros(len(features) + 1, np.int64)
    steps = [np.zeros((0, 2))]
    for f, feature in rotated.items():
        steps.append(_steps_among(feature.borders, used[f]))
        counts[f + 1] = len(steps[-1])
    distinct, pairs = parts.distinct_axes(list(rotated.values()))
    axes = np.zeros((len(features), 2), np.int64)
    axes[list(rotated)] = pairs
    coordinates = np.array([axis.coordinates for axis in distinct]).reshape(-1, PADDED)
    coordinates = np.nan_to_num(coordinates / COORDINATE_UNIT, nan=_MISSING).astype(np.int16)
    return Shortcuts(np.cumsum(counts), np.vstack(steps).astype(np.int16), axes, coordinates)


def _is_in_whole_units(feature: parts.Rotated) -> bool:
    rounded = rounded_coordinates(feature.coordinates)
    return np.array_equal(rounded, feature.coordinates, equal_nan=True)


def _steps_among(borders: np.ndarray, used: np.ndarray) -> np.ndarray:
    """One feature's `Shortcuts.steps`. `used` marks each bin that a split parts from the one
    below it. The first step leaves the bin of missing values."""
    cuts = np.flatnonzero(used[2 : len(borders) + 2])
    units = np.floor(np.clip(borders[cuts], -1e9, 1e9) / COORDINATE_UNIT)
    units = np.append(_LEAST_SUM - 1, np.clip(units, _LEAST_SUM - 1, -_LEAST_SUM))
    return np.column_stack([units, np.diff([0, 1, *(cuts + 2)])])
