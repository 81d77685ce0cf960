"""The features that trees split on. Every feature turns a row's inputs into a bin from 0 to 255.

A *part* is a feature, or something that one is made from, such as the table behind a lookup.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from gpuboost.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class Numeric:
    """One numeric input, binned by ascending borders."""

    input: int
    borders: np.ndarray


@dataclass(frozen=True, eq=False)
class Rotated:
    """The sum of two binned inputs, each bin standing for a signed, standardised value."""

    first: Numeric
    second: Numeric
    coordinates: np.ndarray  # (2, 256) by bin; NaN for the missing bin
    borders: np.ndarray
    # For each of the two inputs, the training weight in each of its bins. Prediction needs none.
    counts: tuple[np.ndarray, np.ndarray] | None = None


@dataclass(frozen=True, eq=False)
class Category:
    """A table whose entries are the first `size` codes of a categorical input."""

    input: int
    size: int


@dataclass(frozen=True, eq=False)
class Combination:
    """A table of the pairs (entry of `parent`, code or bin of `factor`) met in training.

    Keys are exact, so two different pairs never share an entry.
    """

    parent: "Category | Combination"
    factor: Category | Numeric
    keys: np.ndarray  # ascending int64: entry << 32 | code
    missing_is_lowest: bool = False  # whether a numeric factor's bin 0 is read as bin 1

    @property
    def size(self) -> int:
        return len(self.keys)


@dataclass(frozen=True, eq=False)
class Lookup:
    """A categorical feature, which gives each entry of a category or combination a fixed bin."""

    table: Category | Combination
    bins: np.ndarray  # uint8 by entry, then one more for rows that have no entry
    meaning: str  # "level", "rank", "count" or "mean"


@dataclass(frozen=True, eq=False)
class Projection:
    """A weighted sum of the terms of a text or a vector. It is a whole number."""

    input: int  # among the columns that have terms
    weights: np.ndarray  # int64, by term
    borders: np.ndarray


Feature = Numeric | Rotated | Lookup | Projection
Part = Feature | Category | Combination


def ingredients(part: Part) -> tuple[Part, ...]:
    """Return the parts that a part is directly made from."""
    match part:
        case Rotated():
            return part.first, part.second
        case Combination():
            return part.parent, part.factor
        case Lookup():
            return (part.table,)
    return ()


def in_dependency_order(features: tuple[Part, ...]) -> list[Part]:
    """Return the features and all that they are made from, once each, ingredients first."""
    ordered: dict[Part, None] = {}

    def visit(part: Part) -> None:
        if part not in ordered:
            for ingredient in ingredients(part):
                visit(ingredient)
            ordered[part] = None

    for feature in features:
        visit(feature)
    return list(ordered)


def with_inputs(
    features: tuple[Feature, ...], inputs: Mapping[type, Sequence[int]]
) -> tuple[Feature, ...]:
    """Return the features with input `i` of each kind of part renumbered `inputs[kind][i]`."""
    new: dict = {}
    for part in in_dependency_order(features):
        if isinstance(part, Numeric | Category | Projection):
            new[part] = replace(part, input=inputs[type(part)][part.input])
        else:
            names = [field.name for field in fields(part)]  # its ingredients come first
            made_of = dict(zip(names, map(new.get, ingredients(part)), strict=False))
            new[part] = replace(part, **made_of)  # type: ignore[arg-type]
    return tuple(new[feature] for feature in features)


def source_columns(part: Part, schema: Schema) -> list[int]:
    """Return the positions of the table's columns that a part reads."""
    match part:
        case Numeric():
            return [schema.number_columns[part.input]]
        case Category():
            return [schema.category_columns[part.input]]
        case Projection():
            return [schema.term_columns[part.input]]
    return sorted({c for one in ingredients(part) for c in source_columns(one, schema)})
