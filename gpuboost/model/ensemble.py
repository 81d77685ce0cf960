"""The numbers that make up a model, and the ways to put them together."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpuboost.model import features as parts
from gpuboost.model.links import Link
from gpuboost.model.trees import NO_SPLIT, Trees, concatenate, renumbered
from gpuboost.runtime.threads import lazy
from gpuboost.tables.fields import NOT_SPLIT_ON
from gpuboost.tables.schema import Schema


class UnseenShift(NamedTuple):
    """What to add to a row whose code of a categorical input is not below `size`.

    Trees never see a rare level of a column whose levels are all common, so they would treat
    a new level as one of the known ones. The shift puts such rows at the mean instead.
    """

    input: int
    size: int
    values: np.ndarray  # (outputs,)

    def applies(self, codes: np.ndarray) -> np.ndarray:
        return codes[self.input].view(np.uint32) >= self.size


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A row's raw output is `bias`, plus its shifts, plus one leaf of each tree."""

    schema: Schema
    features: tuple[parts.Feature, ...]
    trees: Trees
    bias: np.ndarray  # (outputs,)
    shifts: tuple[UnseenShift, ...]
    link: Link
    classes: np.ndarray | None  # the labels of a classifier
    info: dict[str, Any]  # the loss and the settings of training, as JSON values

    @property
    def needs_offset(self) -> bool:
        """Whether training had one."""
        return bool(self.info.get("offset"))

    @property
    def output_names(self) -> list[str]:
        """For people, of a model that has several raw outputs."""
        if self.classes is not None:
            return [str(label) for label in self.classes]
        if self.link == Link.SORTED:
            return [f"quantile {level}" for level in self.info["quantile"]]
        if self.link == Link.GAUSSIAN:
            return ["mean", "spread"]
        return [f"target {k}" for k in range(len(self.bias))]

    def start(self, codes: np.ndarray) -> np.ndarray:
        """The raw output before any tree, for rows with these codes."""
        raw = self.bias[None].repeat(codes.shape[1], axis=0)
        for shift in self.shifts:
            if len(raw) != 1:
                raw[shift.applies(codes)] += shift.values
            elif not 0 <= codes.item(shift.input) < shift.size:
                raw += shift.values
        return raw

    def first(self, n_trees: int) -> "Ensemble":
        """With only so many trees, and their part of the shifts."""
        later = self.shifts_of(slice(n_trees, None))
        undone = tuple(shift._replace(values=-shift.values) for shift in later)
        return replace(self, trees=self.trees[:n_trees], shifts=self.shifts + undone)

    def shifts_of(self, trees: slice) -> tuple[UnseenShift, ...]:
        """What some of the trees add to the shifts."""
        return unseen_shifts(self.features, self.trees[trees], self._shifted_tables)

    @lazy
    def _shifted_tables(self) -> list[parts.Category]:
        shifted = {(shift.input, shift.size) for shift in self.shifts}
        tables = parts.in_dependency_order(self.features)
        return [
            one
            for one in tables
            if isinstance(one, parts.Category) and (one.input, one.size) in shifted
        ]


def unseen_shifts(
    features: tuple[parts.Feature, ...], trees: Trees, tables: Iterable[parts.Category]
) -> tuple[UnseenShift, ...]:
    """A shift for each of the `tables` that the features read."""
    lookups = {f: one for f, one in enumerate(features) if isinstance(one, parts.Lookup)}
    made_of = {f: parts.in_dependency_order((lookup,)) for f, lookup in lookups.items()}
    shifts, mean = [], None
    for table in tables:
        known = np.full(len(features), -1)
        for f, lookup in lookups.items():
            if table in made_of[f]:
                known[f] = lookup.bins[-1]
        if np.any(known >= 0):
            mean = trees.expectation(np.full(len(features), -1)) if mean is None else mean
            shifts.append(UnseenShift(table.input, table.size, mean - trees.expectation(known)))
    return tuple(shifts)


def used_features(trees: Trees) -> tuple[np.ndarray, Trees]:
    """The features that the trees split on, and the trees renumbered to count only those."""
    used = np.unique(trees.feature[trees.feature != NO_SPLIT])
    numbers = np.zeros(used[-1] + 1 if len(used) else 0, int)
    numbers[used] = np.arange(len(used))
    return used, renumbered(trees, numbers)


def without_unused(schema: Schema, features: tuple[parts.Feature, ...]) -> Schema:
    """The schema, reading only the columns that a feature needs, and with only their levels."""
    read = {c for feature in features for c in parts.source_columns(feature, schema)}
    fields = list(schema.fields)
    for c, one in enumerate(fields):
        if c in read and one.unused:
            fields[c] = replace(one, unused=None)
        elif c not in read and (one.levels or not one.unused):
            fields[c] = replace(one, levels=(), unused=one.unused or NOT_SPLIT_ON)
    return replace(schema, fields=tuple(fields))


def continued(first: Ensemble, second: Ensemble) -> Ensemble:
    """The sum of two ensembles, the second trained on an extension of the first's schema."""
    old, new = first.schema, second.schema
    numeric = [new.first_inputs[name] + part for name, part in old.number_parts]
    categorical = [new.first_inputs[old.names[c]] for c in old.category_columns]
    term_of = {new.names[c]: number for number, c in enumerate(new.term_columns)}
    with_terms = [term_of.get(old.names[c], -1) for c in old.term_columns]
    inputs = {parts.Numeric: numeric, parts.Category: categorical, parts.Projection: with_terms}
    shifts = tuple(shift._replace(input=categorical[shift.input]) for shift in first.shifts)
    later = renumbered(second.trees, np.arange(len(second.features)) + len(first.features))
    return replace(
        second,
        features=parts.with_inputs(first.features, inputs) + second.features,
        trees=concatenate([first.trees, later]),
        bias=first.bias + second.bias,
        shifts=shifts + second.shifts,
    )
