"""A model's features and trees, flattened into the arrays that compiled predictors read.

Every feature, and every numeric part, fills a *slot* of bins; the model's features come first.
Categories and combinations each fill a row of table entries.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gpuboost.model import features as parts
from gpuboost.model.grid import COORDINATE_REACH, COORDINATE_UNIT, rounded_coordinates
from gpuboost.model.trees import NO_SPLIT, NodeTrees, SymmetricTrees, Trees
from gpuboost.runtime.declarations import F64, I32, I64, U8, struct
from gpuboost.tables.bins import PADDED, padded

_LEAST_SUM = -2 * COORDINATE_REACH
_MISSING = -16_000  # a coordinate that takes any sum below that


class Operation(IntEnum):
    """The columns of a step are (operation, output, a, b, c, d)."""

    NUMERIC = 0  # a: input; b: row of borders
    ROTATED = 1  # a, b: slots; c: row of borders; d: first of two rows of coordinates
    CATEGORY = 2  # a: input; b: size
    BY_ENTRY = 3  # a: parent; b: the factor's table; c: start in `ranges`; d: start in `codes`
    BY_BIN = 4  # the same, with b the factor's slot
    LOOKUP = 5  # a: table; b: start in `bins`; c: size
    BY_KNOWN_BIN = 6  # as BY_BIN, with a missing value in the lowest bin


@struct
class Program(NamedTuple):
    steps: I64  # (steps, 6)
    reals: F64  # (rows, 256): borders and coordinates
    ranges: I32  # for each entry of a parent, where its codes begin
    codes: I32  # the factor's codes, ascending for each entry of the parent
    bins: U8
    n_slots: int
    n_tables: int


@struct
class PackedNodes(NamedTuple):
    """Bits 40 and up of a node are its first child, counted from the root. A leaf is its own
    child, so that every row can take the same number of steps."""

    starts: I64  # by tree
    depths: I64
    nodes: I64
    leaf_of: I64  # each node's row of values
    values: F64


class PackedLevels(NamedTuple):
    splits: np.ndarray  # (trees, depth) int64
    values: np.ndarray  # (trees, leaves, outputs)


class _Heap:
    """Arrays laid end to end."""

    def __init__(self, dtype: type) -> None:
        self.pieces: list[np.ndarray] = [np.zeros(1, dtype)]
        self.size = 1

    def add(self, piece: np.ndarray) -> int:
        self.pieces.append(piece.astype(self.pieces[0].dtype))
        self.size += len(piece)
        return self.size - len(piece)


def compile_features(features: tuple[parts.Feature, ...]) -> Program:
    slots: dict[parts.Part, int] = {feature: f for f, feature in enumerate(features)}
    tables: dict[parts.Part, int] = {}
    reals: list[np.ndarray] = []
    ranges, codes, bins = _Heap(np.int32), _Heap(np.int32), _Heap(np.uint8)
    steps = []
    for part in parts.in_dependency_order(features):
        places = tables if isinstance(part, parts.Category | parts.Combination) else slots
        out = places.setdefault(part, len(places))
        match part:
            case parts.Numeric():
                steps.append((Operation.NUMERIC, out, part.input, len(reals), 0, 0))
                reals.append(part.borders)
            case parts.Rotated():
                pair = slots[part.first], slots[part.second]
                steps.append((Operation.ROTATED, out, *pair, len(reals), len(reals) + 1))
                reals += [part.borders, *part.coordinates]
            case parts.Category():
                steps.append((Operation.CATEGORY, out, part.input, part.size, 0, 0))
            case parts.Combination():
                if isinstance(part.factor, parts.Numeric):
                    operation = (
                        Operation.BY_KNOWN_BIN if part.missing_is_lowest else Operation.BY_BIN
                    )
                    factor = slots[part.factor]
                else:
                    operation, factor = Operation.BY_ENTRY, tables[part.factor]
                counts = np.bincount((part.keys >> 32) + 1, minlength=part.parent.size + 1)
                first_range = ranges.add(np.cumsum(counts))
                first_code = codes.add(part.keys & 0xFFFFFFFF)
                steps.append((operation, out, tables[part.parent], factor, first_range, first_code))
            case parts.Lookup():
                start = bins.add(part.bins)
                steps.append((Operation.LOOKUP, out, tables[part.table], start, part.table.size, 0))
    return Program(
        np.array(steps, np.int64).reshape(-1, 6),
        padded(reals),
        np.concatenate(ranges.pieces),
        np.concatenate(codes.pieces),
        np.concatenate(bins.pieces),
        max(1, len(slots)),
        len(tables),
    )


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


def _pack(trees: SymmetricTrees | NodeTrees) -> np.ndarray:
    """Bits 0-7: low; 8-15: high - low; 16-39: slot. Without a split the range is every bin."""
    slot, low, high = (a.astype(np.int64) for a in (trees.feature, trees.low, trees.high))
    return np.where(slot == NO_SPLIT, 255 << 8, low | (high - low) << 8 | slot << 16)


def pack_levels(trees: SymmetricTrees) -> PackedLevels:
    """A shallow tree of one output gets 64 leaves, the quickest to look up."""
    _, n_leaves, n_outputs = trees.values.shape
    spare = max(0, 64 - n_leaves) if n_outputs == 1 else 0
    values = np.pad(np.ascontiguousarray(trees.values), [(0, 0), (0, spare), (0, 0)])
    return PackedLevels(np.ascontiguousarray(_pack(trees)), values)


def pack_rules(splits: np.ndarray, block: int) -> np.ndarray:
    """`PackedLevels.splits` for `find_leaves`, in blocks of so many rows."""
    splits = splits[:, ::-1]
    shift = (128 - splits) & 255
    limit = ((splits >> 8) - 128) & 255
    rules = np.stack([(splits >> 16) * block, shift | limit << 8], axis=2)
    return rules.astype(np.int32, order="C")


def pack_planes(trees: SymmetricTrees, unit: float) -> np.ndarray:
    """For `add_planes`: each leaf in units, plus 2**31."""
    words = np.zeros((len(trees), 64), "<u4")
    words[:, : trees.values.shape[1]] = trees.values[..., 0] / unit + 2**31
    planes = words.view(np.uint8).reshape(-1, 64, 4).transpose(0, 2, 1).copy()
    planes[..., 16:] ^= planes[..., :-16].copy()
    return planes


def pack_nodes(trees: NodeTrees) -> PackedNodes:
    leaf = trees.feature == NO_SPLIT
    child = np.where(leaf, np.arange(len(leaf)), trees.target) - trees.starts[trees.tree]
    depths = np.zeros(len(trees), np.int64)
    for depth, splits in enumerate(trees.levels):
        depths[trees.tree[splits]] = depth + 1
    values = np.ascontiguousarray(trees.values)
    return PackedNodes(trees.starts, depths, _pack(trees) | child << 40, trees.target, values)
