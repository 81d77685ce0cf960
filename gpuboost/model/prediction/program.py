"""A model's features and trees, flattened into the arrays that compiled predictors read.

Every feature, and every numeric part, fills a *slot* of bins; the model's features come first.
Categories and combinations each fill a row of table entries.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gpuboost.data.bins import PADDED, padded
from gpuboost.model import features as parts
from gpuboost.model.grid import COORDINATE_REACH, COORDINATE_UNIT, rounded_coordinates
from gpuboost.model.trees import NO_SPLIT, NodeTrees, SymmetricTrees, Trees
from gpuboost.runtime.declarations import F64, I32, I64, U8, struct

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
                by_bin = isinstance(part.factor, parts.Numeric)
                counts = np.bincount((part.keys >> 32) + 1, minlength=part.parent.size + 1)
                heaps = ranges.add(np.cumsum(counts)), codes.add(part.keys & 0xFFFFFFFF)
                pair = tables[part.parent], (slots if by_bin else tables)[part.factor]
                steps.append(
                    (Operation.BY_BIN if by_bin else Operation.BY_ENTRY, out, *pair, *heaps)
                )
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
    counts, steps = np.zeros(len(features) + 1, np.int64), [np.zeros((0, 2))]
    axes, numbers = np.zeros((len(features), 2), np.int64), dict[tuple, int]()
    for f, one in enumerate(features):
        if not isinstance(one, parts.Rotated):
            continue
        if np.array_equal(rounded_coordinates(one.coordinates), one.coordinates, equal_nan=True):
            keys = zip(parts.ingredients(one), map(bytes, one.coordinates), strict=True)
            axes[f] = [numbers.setdefault(key, len(numbers)) for key in keys]
            cuts = np.flatnonzero(used[f, 2 : len(one.borders) + 2])
            borders = np.floor(np.clip(one.borders[cuts], -1e9, 1e9) / COORDINATE_UNIT)
            borders = np.append(_LEAST_SUM - 1, np.clip(borders, _LEAST_SUM - 1, -_LEAST_SUM))
            steps.append(np.column_stack([borders, np.diff([0, 1, *(cuts + 2)])]))
            counts[f + 1] = len(borders)
    coordinates = np.array([np.frombuffer(row) for _, row in numbers]).reshape(-1, PADDED)
    coordinates = np.nan_to_num(coordinates / COORDINATE_UNIT, nan=_MISSING).astype(np.int16)
    return Shortcuts(np.cumsum(counts), np.vstack(steps).astype(np.int16), axes, coordinates)


def _pack(trees: SymmetricTrees | NodeTrees) -> np.ndarray:
    """Bits 0-7: low; 8-15: high - low; 16-39: slot. Without a split the range is every bin."""
    slot, low, high = (a.astype(np.int64) for a in (trees.feature, trees.low, trees.high))
    return np.where(slot == NO_SPLIT, 255 << 8, low | (high - low) << 8 | slot << 16)


def pack_levels(trees: SymmetricTrees) -> tuple[np.ndarray, ...]:
    """Splits and values. A shallow tree of one output gets 64 leaves, the quickest to look up."""
    _, n_leaves, n_outputs = trees.values.shape
    spare = max(0, 64 - n_leaves) * (n_outputs == 1)
    return _pack(trees), np.pad(np.ascontiguousarray(trees.values), [(0, 0), (0, spare), (0, 0)])


def pack_rules(trees: SymmetricTrees, block: int) -> np.ndarray:
    """For `find_leaves`, in blocks of so many rows."""
    splits = _pack(trees)[:, ::-1]
    shift, limit = (128 - splits) & 255, ((splits >> 8) - 128) & 255
    return np.stack([(splits >> 16) * block, shift | limit << 8], axis=2).astype(
        np.int32, order="C"
    )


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
