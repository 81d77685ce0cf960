"""The arrays that make up a model, and functions that shorten, trim and join models."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpuboost.model import features as parts
from gpuboost.model.links import Link
from gpuboost.model.trees import NO_SPLIT, Trees, concatenate, renumbered
from gpuboost.runtime.threads import lazy
from gpuboost.tables.fields import NOT_SPLIT_ON, Field
from gpuboost.tables.schema import Schema, joined_schema


class UnseenShift(NamedTuple):
    """What to add to a row whose code of a categorical input is not below `size`.

    Trees never see a rare level of a column whose levels are all common, so they would treat
    a new level as one of the known ones. The shift puts such rows at the mean instead.
    """

    input: int
    size: int
    values: np.ndarray  # (outputs,)

    def applies(self, codes: np.ndarray) -> np.ndarray:
        """Mark the rows that get the shift, given codes of shape (categorical inputs, rows)."""
        return codes[self.input].view(np.uint32) >= self.size


@dataclass(frozen=True, eq=False)
class Ensemble:
    """All the data of a trained model.

    A row's raw output is `bias`, plus its shifts, plus one leaf of each tree.
    """

    schema: Schema
    features: tuple[parts.Feature, ...]
    trees: Trees
    bias: np.ndarray  # (outputs,)
    shifts: tuple[UnseenShift, ...]
    link: Link
    classes: np.ndarray | None  # the labels of a classifier
    info: dict[str, Any]  # the loss and the settings of training, as JSON values
    targets: tuple[Field, ...] = ()  # the names of y's columns and how they were read, if known

    @property
    def needs_offset(self) -> bool:
        """Whether the model was trained with an offset, so that prediction needs one too."""
        return bool(self.info.get("offset"))

    @property
    def target_names(self) -> list[str]:
        """The names of y's columns, or an empty list unless all of them had one."""
        names = [field.name for field in self.targets]
        return names if all(names) else []

    @property
    def output_names(self) -> list[str]:
        """A name for people for each output, in a model that has several."""
        if len(self.target_names) == len(self.bias) > 1:
            return self.target_names
        if self.classes is not None:
            return [str(label) for label in self.classes]
        if self.link == Link.SORTED:
            return [f"quantile {level}" for level in self.info["quantile"]]
        if self.link == Link.GAUSSIAN:
            return ["mean", "spread"]
        return [f"target {k}" for k in range(len(self.bias))]

    def start(self, codes: np.ndarray) -> np.ndarray:
        """Return the (rows, outputs) before any tree, from codes of shape (inputs, rows)."""
        raw = self.bias[None].repeat(codes.shape[1], axis=0)
        for shift in self.shifts:
            if len(raw) != 1:
                raw[shift.applies(codes)] += shift.values
            elif not 0 <= codes.item(shift.input) < shift.size:
                raw += shift.values
        return raw

    def first(self, n_trees: int) -> "Ensemble":
        """Return the ensemble of the first `n_trees` trees, with the shifts that those need."""
        later = self.shifts_of(slice(n_trees, None))
        undone = tuple(shift._replace(values=-shift.values) for shift in later)
        return replace(self, trees=self.trees[:n_trees], shifts=self.shifts + undone)

    def shifts_of(self, trees: slice) -> tuple[UnseenShift, ...]:
        """Return what a range of the trees adds to the shifts."""
        return unseen_shifts(self.features, self.trees[trees], self._shifted_tables)

    @lazy
    def _shifted_tables(self) -> list[parts.Category]:
        """The category tables that have a shift.

        A continued model may have a table of one column from each fit, and shift only some.
        """
        ordered = parts.in_dependency_order(self.features)
        tables = [one for one in ordered if isinstance(one, parts.Category)]
        found = []
        for shift in self.shifts:
            alike = [one for one in tables if (one.input, one.size) == (shift.input, shift.size)]
            if len(alike) > 1:  # take the one that the shift was computed from
                computed = [unseen_shifts(self.features, self.trees, [one])[0] for one in alike]
                errors = [np.abs(one.values - shift.values).max() for one in computed]
                alike = [alike[int(np.argmin(errors))]]
            found += alike
        return list(dict.fromkeys(found))


def unseen_shifts(
    features: tuple[parts.Feature, ...], trees: Trees, tables: Iterable[parts.Category]
) -> tuple[UnseenShift, ...]:
    """Return the shift for unseen levels of each of the `tables` that the features read."""
    lookups = {f: one for f, one in enumerate(features) if isinstance(one, parts.Lookup)}
    looked_up = {lookup.table for lookup in lookups.values()}
    made_of = {table: set(parts.in_dependency_order((table,))) for table in looked_up}
    shifts, mean = [], None
    for table in tables:
        known = np.full(len(features), -1)
        for f, lookup in lookups.items():
            if table in made_of[lookup.table]:
                known[f] = lookup.bins[-1]
        if np.any(known >= 0):
            mean = trees.expectation(np.full(len(features), -1)) if mean is None else mean
            shifts.append(UnseenShift(table.input, table.size, mean - trees.expectation(known)))
    return tuple(shifts)


def used_features(trees: Trees) -> tuple[np.ndarray, Trees]:
    """Return the features that the trees split on, and the trees renumbered to match."""
    used = np.unique(trees.feature[trees.feature != NO_SPLIT])
    numbers = np.zeros(used[-1] + 1 if len(used) else 0, int)
    numbers[used] = np.arange(len(used))
    return used, renumbered(trees, numbers)


def without_unused(schema: Schema, features: tuple[parts.Feature, ...]) -> Schema:
    """Return the schema that reads only the columns that a feature needs, and holds only their
    levels and the vocabularies that a projection needs."""
    read = {c for feature in features for c in parts.source_columns(feature, schema)}
    projected = {one.input for one in features if isinstance(one, parts.Projection)}
    fields = list(schema.fields)
    for c, one in enumerate(fields):
        if c in read and one.unused:
            fields[c] = replace(one, unused=None)
        elif c not in read and (one.levels or not one.unused):
            fields[c] = replace(one, levels=(), unused=one.unused or NOT_SPLIT_ON)
        if one.vocabularies:
            inputs = enumerate(one.vocabularies, schema.term_columns.index(c))
            kept = (its if n in projected else replace(its, tokens=()) for n, its in inputs)
            fields[c] = replace(fields[c], vocabularies=tuple(kept))
    return replace(schema, fields=tuple(fields))


def continued(first: Ensemble, second: Ensemble) -> Ensemble:
    """Return the sum of two ensembles, the second trained on an extension of the first's schema."""
    schema = joined_schema(first.schema, second.schema)
    first, second = _in_schema(first, schema), _in_schema(second, schema)
    later = renumbered(second.trees, np.arange(len(second.features)) + len(first.features))
    # The second bias joins the first new tree, so that the earlier trees predict as before.
    if second.bias.any():
        values = later.values.copy()
        values[: len(later[:1].values)] += second.bias
        later = replace(later, values=values)
    return replace(
        second,
        features=first.features + second.features,
        trees=concatenate([first.trees, later]),
        bias=first.bias,
        shifts=first.shifts + second.shifts,
    )


def _in_schema(ensemble: Ensemble, schema: Schema) -> Ensemble:
    """Renumber an ensemble's inputs for a schema that has all those that its features read."""
    inputs, all_keys = {}, _input_keys(schema)
    for kind, own_keys in _input_keys(ensemble.schema).items():
        number_of = {key: number for number, key in enumerate(all_keys[kind])}
        inputs[kind] = [number_of.get(key, -1) for key in own_keys]
    categorical = inputs[parts.Category]
    return replace(
        ensemble,
        schema=schema,
        features=parts.with_inputs(ensemble.features, inputs),
        shifts=tuple(shift._replace(input=categorical[shift.input]) for shift in ensemble.shifts),
    )


def _input_keys(schema: Schema) -> dict[type, list]:
    """Return for each kind of part a key for each input, which is the same in any schema."""
    with_terms = [schema.fields[c] for c in dict.fromkeys(schema.term_columns)]
    return {
        parts.Numeric: [(one.name, name) for one in schema.fields for name in one.input_names],
        parts.Category: [schema.names[c] for c in schema.category_columns],
        parts.Projection: [
            (one.name, its) for one in with_terms for its in one.vocabularies or [0]
        ],
    }
