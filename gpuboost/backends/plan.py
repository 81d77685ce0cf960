"""Everything about a fit that is fixed before its first tree."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuboost.backends.codes import Cells, Gradient

ALIGNMENT = 32  # of every run of slots, so that kernels can load four at a time
EVERYTHING = 1 << 32  # a threshold that every 32-bit draw is under


def aligned(count: int) -> int:
    return -(-count // ALIGNMENT) * ALIGNMENT


class Segment(NamedTuple):
    """One model's predictions: slot `start + r` belongs to row `r`.

    The model is fitted on its first `body` rows and kept up to date on `length`.
    """

    start: int
    length: int
    body: int
    view: int  # the permutation whose target statistics route its rows


class Part(NamedTuple):
    """The rows of a segment that have histograms of their own: its body, or its tail."""

    start: int
    begin: int
    end: int


class Group(NamedTuple):
    """Features whose histograms are in memory together."""

    begin: int
    end: int


class Feature(NamedTuple):
    n_bins: int  # counting the missing bin
    cells: Cells
    direction: int = 0  # of a monotone constraint
    per_view: bool = False  # its bins depend on the permutation

    @property
    def n_cells(self) -> int:
        return self.n_bins * (2 if self.cells == Cells.WITH_MISSING else 1)


@dataclass(frozen=True)
class Plan:
    n_rows: int
    n_eval_rows: int  # stored after the training rows
    n_targets: int
    n_outputs: int
    n_searched: int  # outputs in the histograms; if fewer than n_outputs, a hashed sketch
    weighted: bool
    n_groups: int  # of a ranking task; otherwise 0
    features: tuple[Feature, ...]
    constraint_words: int  # 64-bit words of interaction groups for each feature
    segments: tuple[Segment, ...]
    n_prefixes: int  # the first segments, which choose the structure
    first_final: int  # the model's leaves are the mean over the segments from here on
    n_trees: int
    depth: int
    symmetric: bool
    cosine: bool
    seed: int
    rate: float
    l2: float
    min_split_gain: float
    min_child_weight: float
    row_threshold: int  # a row is in a tree's bag if its draw is under this
    column_threshold: int
    gradient: Gradient
    max_step: float
    may_widen: bool  # whether gradients can span more than 16 bits hold
    constrained_outputs: int  # how many of the first outputs monotone constraints bind
    n_metric_sums: int
    histogram_bytes: int  # the bound on histogram space; the model does not depend on it

    @property
    def n_all_rows(self) -> int:
        return self.n_rows + self.n_eval_rows

    @property
    def n_leaves(self) -> int:
        return 1 << self.depth

    @cached_property
    def n_views(self) -> int:
        return 1 + max(segment.view for segment in self.segments)

    @cached_property
    def ordered(self) -> bool:
        return self.segments[0].body < self.segments[0].length

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        if not self.ordered:
            return (Part(0, 0, self.n_rows),)
        return tuple(
            Part(start, *rows)
            for start, length, body, _ in self.segments[: self.n_prefixes]
            for rows in ((0, body), (body, length))
        )

    def slots(self, n_segments: int) -> int:
        last = self.segments[n_segments - 1]
        return aligned(last.start + last.length)

    @property
    def signed_sketch(self) -> bool:
        """Random signs keep a sketch unbiased, but would turn a monotone direction round."""
        return self.n_searched < self.n_outputs and not self.constrained_outputs

    @property
    def least_mass(self) -> float:
        """A symmetric tree cannot refuse a light leaf, so it gives it no value instead."""
        return self.min_child_weight if self.symmetric else 0.0

    @cached_property
    def leaf_bits(self) -> int:
        """The precision of leaf sums: n * 2**leaf_bits stays under 2**62."""
        return min(44, 62 - self.n_rows.bit_length())

    @cached_property
    def tile_width(self) -> int:
        """The widest tile whose padding adds at most half a byte a cell."""
        n = len(self.features)
        return next((width for width in (32, 16, 8) if -n % width <= n // 2), 4)

    @cached_property
    def cell_starts(self) -> np.ndarray:
        return np.cumsum([0, *(feature.n_cells for feature in self.features)])

    @cached_property
    def view_columns(self) -> np.ndarray:
        """(views, features): the row of `Workspace.columns` that holds a feature's bins."""
        table = np.tile(np.arange(len(self.features), dtype=np.int32), (self.n_views, 1))
        varying = [f for f, feature in enumerate(self.features) if feature.per_view]
        extra = np.arange((self.n_views - 1) * len(varying)) + len(self.features)
        table[1:, varying] = extra.reshape(self.n_views - 1, len(varying))
        return table

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        bytes_a_cell = len(self.parts) * self.n_leaves * self.n_searched * 16
        room, groups, begin = self.histogram_bytes // bytes_a_cell, [], 0
        while begin < len(self.features):
            fitting = np.searchsorted(self.cell_starts, self.cell_starts[begin] + room, "right")
            groups.append(Group(begin, max(begin + 1, int(fitting) - 1)))
            begin = groups[-1].end
        return tuple(groups)

    @property
    def subtracts(self) -> bool:
        """A sibling comes from its parent's histogram, so all parents must be in memory."""
        return len(self.groups) == 1

    def n_cells(self, group: Group) -> int:
        return int(self.cell_starts[group.end] - self.cell_starts[group.begin])

    def buckets_a_part(self, level: int) -> int:
        return 1 << (max(0, level - 1) if self.subtracts else level)
