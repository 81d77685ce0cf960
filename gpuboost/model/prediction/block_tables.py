"""Builds the extra tables that speed up rotated features and combinations for blocks of rows."""

from typing import NamedTuple

import numpy as np

from gpuboost.model import features as parts
from gpuboost.model.program import COMBINING, Heap, Operation, Program
from gpuboost.model.rounding import COORDINATE_REACH, COORDINATE_UNIT, rounded_coordinates
from gpuboost.model.trees import NO_SPLIT
from gpuboost.tables.bins import PADDED

_LEAST_SUM = -2 * COORDINATE_REACH
_MISSING = -16_000  # a coordinate that takes any sum below that
_MASKS_AN_ENTRY = 4  # a combination that would need more is searched instead


class Rotations(NamedTuple):
    """The tables with which the CPU bins a rotated feature by a few vector comparisons.

    Trees use few of its borders, and a bin need only be right about those.
    """

    starts: np.ndarray  # by slot, into `steps`; none for a slot that must be binned in floats
    steps: np.ndarray  # (steps, 2) int16: a border in whole units, and what passing it adds
    axes: np.ndarray  # (slots, 2): rows of `coordinates`, which equal ones share
    coordinates: np.ndarray  # (axes, 256) int16, in whole units


class Masks(NamedTuple):
    """Bit masks that find a row's entry in a combination with no search.

    Each entry of the parent has a mask for every 32 codes of the factor. Its low half marks the
    codes that have an entry, and its high half is the first of those entries.
    """

    starts: np.ndarray  # by table, into `masks`
    widths: np.ndarray  # by table: the masks of one entry of its parent, or 0 if it has none
    masks: np.ndarray


# A single row uses neither.
NO_ROTATIONS = Rotations(
    np.zeros(0, np.int64),
    np.zeros((0, 2), np.int16),
    np.zeros((0, 2), np.int64),
    np.zeros((0, PADDED), np.int16),
)
NO_MASKS = Masks(*np.zeros((3, 0), np.int64))


def find_masks(program: Program) -> Masks:
    """Build the masks of each combination that is dense enough to repay them."""
    sizes, masks = program.tables.sizes, Heap(np.int64)
    starts, widths = np.zeros((2, len(sizes)), np.int64)
    n_bins = {
        slot: len(part.borders) + 2
        for part, slot in program.slot_of.items()
        if isinstance(part, parts.Numeric)
    }
    for step in program.steps_of(*COMBINING):
        parents, codes = program.keys_of(step)
        n_codes = sizes[step.b] + 1 if step.operation == Operation.BY_ENTRY else n_bins[step.b]
        width = int(codes.max(initial=n_codes - 1)) // 32 + 1
        n_masks = (int(sizes[step.a]) + 1) * width
        if n_masks <= _MASKS_AN_ENTRY * (len(codes) + 1):
            places = parents * width + codes // 32
            marks = np.bincount(places, 2.0 ** (codes % 32), n_masks).astype(np.int64)
            counts = np.bincount(places, minlength=n_masks)
            starts[step.out] = masks.add((np.cumsum(counts) - counts) << 32 | marks)
            widths[step.out] = width
    return Masks(starts, widths, masks.joined())


def find_rotations(program: Program) -> Rotations:
    """Build the tables of each rotated feature whose coordinates are whole units."""
    trees, reals = program.trees, program.tables.reals
    used = np.zeros((program.n_features, PADDED + 1), bool)
    split = trees.feature != NO_SPLIT
    for edge in (trees.low[split], trees.high[split] + np.int64(1)):
        used[trees.feature[split], edge] = True
    rotated = [
        step
        for step in program.steps_of(Operation.ROTATED)
        if _are_whole_units(reals[step.d : step.d + 2])
    ]
    counts = np.zeros(program.n_features + 1, np.int64)
    steps = [np.zeros((0, 2))]
    for step in rotated:
        borders = reals[step.c]
        steps.append(_steps_among(borders[borders < np.inf], used[step.out]))
        counts[step.out + 1] = len(steps[-1])
    _, coordinates, pairs = program.axes_of(rotated)
    axes = np.zeros((program.n_features, 2), np.int64)
    axes[[step.out for step in rotated]] = pairs
    coordinates = np.nan_to_num(coordinates / COORDINATE_UNIT, nan=_MISSING).astype(np.int16)
    return Rotations(np.cumsum(counts), np.vstack(steps).astype(np.int16), axes, coordinates)


def _are_whole_units(coordinates: np.ndarray) -> bool:
    return np.array_equal(rounded_coordinates(coordinates), coordinates, equal_nan=True)


def _steps_among(borders: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Return one feature's `Rotations.steps`.

    `used` marks each bin that a split separates from the one below it. The first step leaves the
    bin of missing values.
    """
    cuts = np.flatnonzero(used[2 : len(borders) + 2])
    units = np.floor(np.clip(borders[cuts], -1e9, 1e9) / COORDINATE_UNIT)
    units = np.append(_LEAST_SUM - 1, np.clip(units, _LEAST_SUM - 1, -_LEAST_SUM))
    return np.column_stack([units, np.diff([0, 1, *(cuts + 2)])])
