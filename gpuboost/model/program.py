"""A whole model as flat arrays, which the predictors, SHAP, ONNX and the C export all read.

The schema turns a row into numbers, category codes and terms. A list of *steps* turns those into
bins: every feature, and every numeric part of one, fills a *slot*, and the model's features come
first. A category or a combination is a *table*, and its step finds the row's entry, or the table's
size if the row has none. The trees then read the slots.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gpuboost.model import features as parts
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.rounding import leaf_unit
from gpuboost.model.trees import NO_SPLIT, SymmetricTrees, Trees
from gpuboost.runtime.declarations import F64, I32, I64, U8, struct
from gpuboost.runtime.jit import inline
from gpuboost.runtime.threads import lazy
from gpuboost.tables.bins import PADDED, padded


class Operation(IntEnum):
    """What a step does, and the meaning of its operands."""

    NUMERIC = 0  # a: input; b: row of borders
    ROTATED = 1  # a, b: slots; c: row of borders; d: first of two rows of coordinates
    CATEGORY = 2  # a: input
    BY_ENTRY = 3  # a: parent; b: the factor's table; c: start in `ranges`; d: start in `codes`
    BY_BIN = 4  # the same, with b the factor's slot
    LOOKUP = 5  # a: table; b: start in `bins`
    BY_KNOWN_BIN = 6  # as BY_BIN, with a missing value in the lowest bin
    PROJECTION = 7  # a: input with terms; b: row of borders; c: start in `weights`; d: their number


COMBINING = (Operation.BY_ENTRY, Operation.BY_BIN, Operation.BY_KNOWN_BIN)


class Step(NamedTuple):
    """One step of a program. `Operation` says what its operands `a` to `d` mean."""

    operation: int
    out: int  # the table of a category or a combination, and otherwise a slot
    a: int
    b: int
    c: int
    d: int


@struct
class FeatureTables(NamedTuple):
    """A program's steps and the arrays that they index, as the CPU and the kernels read them."""

    steps: I64  # (steps, 6): each is a `Step`, and comes after those that it reads
    reals: F64  # (rows, 256): borders, filled up with infinity, and coordinates
    sizes: I32  # by table
    ranges: I32  # for each entry of a parent and for no entry, where its codes begin; then the end
    codes: I32  # the factor's codes, ascending for each entry of the parent
    bins: U8  # of a lookup: by entry, then one more for rows that have no entry
    weights: I32  # of a projection, by term
    n_slots: int
    n_tables: int


@struct
class PackedNodes(NamedTuple):
    """Trees with one int64 for each node.

    A split is as `pack_splits` gives it, and its bits 40 and up say how far ahead its first child
    is. A leaf is negative: the complement of its row of values.
    """

    starts: I64  # by tree, and then the number of nodes
    nodes: I64
    values: F64  # (leaves, outputs)


class PackedSymmetric(NamedTuple):
    """Symmetric trees with one int64 for each level."""

    splits: np.ndarray  # (trees, depth) int64, as `pack_splits` gives them
    values: np.ndarray  # (trees, leaves, outputs)


class Program:
    """An ensemble laid out for prediction.

    A row's raw output is `bias`, plus the `shifts` that apply, plus one leaf of each tree.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        self.schema, self.trees = ensemble.schema, ensemble.trees
        self.bias, self.shifts, self.link = ensemble.bias, ensemble.shifts, ensemble.link
        self.n_features, self.n_outputs = len(ensemble.features), len(ensemble.bias)
        self.is_symmetric = isinstance(ensemble.trees, SymmetricTrees)
        builder = _Builder(ensemble.features)
        self.steps, self.tables = builder.steps, builder.tables()
        self.slot_of = builder.slot_of  # of each feature and each numeric part

    @lazy
    def nodes(self) -> PackedNodes:
        """The trees, of either layout, node by node."""
        trees = self.trees.nodes
        splits = pack_splits(trees) | (trees.target - np.arange(len(trees.feature))) << 40
        nodes = np.where(trees.feature == NO_SPLIT, ~trees.target, splits)
        return PackedNodes(trees.starts, nodes, np.ascontiguousarray(trees.values))

    @lazy
    def symmetric(self) -> PackedSymmetric:
        """The trees, which must be symmetric, level by level."""
        assert self.is_symmetric
        return PackedSymmetric(pack_splits(self.trees), np.ascontiguousarray(self.trees.values))

    @lazy
    def leaf_unit(self) -> float | None:
        """A unit of which every leaf is a whole multiple that fits 32 bits, or None."""
        return leaf_unit(self.ensemble)

    def steps_of(self, *operations: Operation) -> list[Step]:
        """Return the steps that do any of these operations, in order."""
        return [step for step in self.steps if step.operation in operations]

    def axes_of(self, rotated: list[Step]) -> tuple[list[int], np.ndarray, np.ndarray]:
        """Return the slot and the 256 coordinates of each distinct axis of some rotated steps, and
        as (steps, 2) the places of each step's axes among them."""
        places: dict[tuple[int, bytes], int] = {}
        pairs = np.zeros((len(rotated), 2), np.int64)
        for pair, step in zip(pairs, rotated, strict=True):
            for side, slot in enumerate((step.a, step.b)):
                axis = slot, self.tables.reals[step.d + side].tobytes()
                pair[side] = places.setdefault(axis, len(places))
        coordinates = np.frombuffer(b"".join(row for _, row in places)).reshape(-1, PADDED)
        return [slot for slot, _ in places], coordinates, pairs

    def keys_of(self, combination: Step) -> tuple[np.ndarray, np.ndarray]:
        """Return for each entry of a combination its parent's entry, and its factor's code."""
        _, table, parent, _, first_range, first_code = combination
        ranges = self.tables.ranges[first_range:][: self.tables.sizes[parent] + 1]
        codes = self.tables.codes[first_code:][: self.tables.sizes[table]]
        return np.arange(len(ranges) - 1).repeat(np.diff(ranges)), codes


def pack_splits(trees: Trees) -> np.ndarray:
    """Return each split as an int64: bits 0-7 are low, 8-15 high - low, and 16-39 the slot.

    A node that does not split gets the range of every bin.
    """
    slot, low, high = (a.astype(np.int64) for a in (trees.feature, trees.low, trees.high))
    packed = np.where(slot == NO_SPLIT, 255 << 8, low | (high - low) << 8 | slot << 16)
    return np.ascontiguousarray(packed)


@inline
def outside(split: int, bins: np.ndarray, row: int) -> np.uint64:
    """Return 1 if a packed split sends the row to its second child. `bins` is (slots, rows)."""
    shifted = np.uint8(bins[np.uint64((split >> 16) & 0xFFFFFF), np.uint64(row)] - split)
    return np.uint64(shifted > np.uint8(split >> 8))


class Heap:
    """Lays arrays end to end, after one cell that keeps the result from being empty."""

    def __init__(self, dtype: type) -> None:
        self._pieces: list[np.ndarray] = [np.zeros(1, dtype)]
        self._size = 1

    def add(self, piece: np.ndarray) -> int:
        """Append an array, and return where it starts."""
        self._pieces.append(piece.astype(self._pieces[0].dtype))
        self._size += len(piece)
        return self._size - len(piece)

    def joined(self) -> np.ndarray:
        """Return all that was added, as one array."""
        return np.concatenate(self._pieces)


class _Builder:
    def __init__(self, features: tuple[parts.Feature, ...]) -> None:
        self.slot_of: dict[parts.Part, int] = {feature: f for f, feature in enumerate(features)}
        self.table_of: dict[parts.Category | parts.Combination, int] = {}
        self._reals: list[np.ndarray] = []
        self._ranges, self._codes = Heap(np.int32), Heap(np.int32)
        self._bins, self._weights = Heap(np.uint8), Heap(np.int32)
        self.steps = [self._step(part) for part in parts.in_dependency_order(features)]

    def tables(self) -> FeatureTables:
        return FeatureTables(
            np.array(self.steps, np.int64).reshape(-1, 6),
            padded(self._reals),
            np.array([table.size for table in self.table_of], np.int32),
            self._ranges.joined(),
            self._codes.joined(),
            self._bins.joined(),
            self._weights.joined(),
            max(1, len(self.slot_of)),
            len(self.table_of),
        )

    def _step(self, part: parts.Part) -> Step:
        if isinstance(part, parts.Category | parts.Combination):
            return self._table_step(part)
        slot, row = self.slot_of.setdefault(part, len(self.slot_of)), len(self._reals)
        if isinstance(part, parts.Lookup):
            start = self._bins.add(part.bins)
            return Step(Operation.LOOKUP, slot, self.table_of[part.table], start, 0, 0)
        self._reals.append(part.borders)
        if isinstance(part, parts.Numeric):
            return Step(Operation.NUMERIC, slot, part.input, row, 0, 0)
        if isinstance(part, parts.Projection):
            start = self._weights.add(part.weights)
            return Step(Operation.PROJECTION, slot, part.input, row, start, len(part.weights))
        self._reals += [*part.coordinates]
        first, second = self.slot_of[part.first], self.slot_of[part.second]
        return Step(Operation.ROTATED, slot, first, second, row, row + 1)

    def _table_step(self, part: parts.Category | parts.Combination) -> Step:
        table = self.table_of.setdefault(part, len(self.table_of))
        if isinstance(part, parts.Category):
            return Step(Operation.CATEGORY, table, part.input, 0, 0, 0)
        if isinstance(part.factor, parts.Numeric):
            operation = Operation.BY_KNOWN_BIN if part.missing_is_lowest else Operation.BY_BIN
            factor = self.slot_of[part.factor]
        else:
            operation, factor = Operation.BY_ENTRY, self.table_of[part.factor]
        counts = np.bincount((part.keys >> 32) + 1, minlength=part.parent.size + 2)
        first_range = self._ranges.add(np.cumsum(counts))
        first_code = self._codes.add(part.keys & 0xFFFFFFFF)
        return Step(operation, table, self.table_of[part.parent], factor, first_range, first_code)
