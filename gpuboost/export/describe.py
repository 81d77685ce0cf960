"""Describes a model's features and splits in words, for `export_json` and `plot_tree`."""

from typing import Any

import numpy as np

from gpuboost.model import features as parts
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.trees import NO_SPLIT
from gpuboost.tables import values
from gpuboost.tables.schema import Schema

_LISTED_LEVELS = 6
_STATISTICS = ("mean", "count")  # the meanings of a lookup whose bins do not stand for levels


def feature_name(part: parts.Part, schema: Schema) -> str:
    """Return a feature's name for people, such as "age" or "mean(town & job)"."""
    match part:
        case parts.Numeric():
            return schema.number_names[part.input]
        case parts.Rotated():
            rising = part.coordinates[1, 1] <= part.coordinates[1, 2]
            first, second = (feature_name(one, schema) for one in (part.first, part.second))
            return f"z({first}) {'+' if rising else '-'} z({second})"
        case parts.Projection():
            return f"projection({schema.names[schema.term_columns[part.input]]})"
        case parts.Category():
            return schema.names[schema.category_columns[part.input]]
        case parts.Combination():
            return f"{feature_name(part.parent, schema)} & {feature_name(part.factor, schema)}"
    table = feature_name(part.table, schema)
    return f"{part.meaning}({table})" if part.meaning in _STATISTICS else table


def condition(feature: parts.Feature, low: int, high: int, schema: Schema) -> str:
    """Return in words what holds for the rows that a split sends to its first child."""
    name = feature_name(feature, schema)
    if isinstance(feature, parts.Lookup):
        if not isinstance(feature.table, parts.Category) or feature.meaning in _STATISTICS:
            return f"{name} in bins {low} to {high} of {max(high, feature.bins.max())}"
        levels = schema.fields[schema.category_columns[feature.table.input]].levels
        inside = (low <= feature.bins[:-1]) & (feature.bins[:-1] <= high)
        if 2 * inside.sum() > len(inside):
            return f"{name} is not {_listed(levels, ~inside)}"
        return f"{name} is {_listed(levels, inside)}"
    if high == 0 or high > len(feature.borders):
        return f"{name} is not missing" if low else f"{name} is missing"
    border = feature.borders[high - 1]
    field = schema.fields[parts.source_columns(feature, schema)[0]]
    is_instant = isinstance(feature, parts.Numeric) and name.endswith(f"({values.CALENDAR[0]})")
    if is_instant and abs(border) < 1e12:
        shown = str(np.datetime64(int(border), "s"))
    elif isinstance(feature, parts.Numeric) and field.kind == "ordinal" and field.levels:
        shown = repr(field.levels[int(np.clip(border, 0, len(field.levels) - 1))])
    else:
        shown = f"{border:.8g}"
    return f"{name} <= {shown}" if low else f"{name} <= {shown} or missing"


def _listed(levels: tuple[str | None, ...], marked: np.ndarray) -> str:
    chosen = [levels[code] for code in np.flatnonzero(marked)]
    words = ["missing" if level is None else repr(level) for level in chosen[:_LISTED_LEVELS]]
    if len(chosen) > _LISTED_LEVELS:
        words.append(f"{len(chosen) - _LISTED_LEVELS} more")
    return " or ".join(words) or "new"


class Describer:
    """Describes a model's trees, and caches the words for each distinct split."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        self._conditions: dict[tuple[int, int, int], str] = {}

    def nested_tree(self, number: int) -> dict[str, Any]:
        """Return a tree of dicts. A leaf has a "value" and a "weight". A split has an "if" in
        words, its "feature" and range of "bins", its "gain", a "then" and an "else"."""
        tree = self.ensemble.trees[number : number + 1].nodes
        splits = np.column_stack([tree.feature, tree.low, tree.high]).tolist()
        targets, gains = tree.target.tolist(), tree.gain.tolist()
        values, weights = tree.values.tolist(), tree.weights.tolist()

        def node(at: int) -> dict[str, Any]:
            (feature, low, high), target = splits[at], targets[at]
            if feature == NO_SPLIT:
                return {"value": values[target], "weight": weights[target]}
            return {
                "if": self._condition(feature, low, high),
                "feature": feature,
                "bins": [low, high],
                "gain": gains[at],
                "then": node(target),
                "else": node(target + 1),
            }

        return node(0)

    def _condition(self, feature: int, low: int, high: int) -> str:
        if (feature, low, high) not in self._conditions:
            words = condition(self.ensemble.features[feature], low, high, self.ensemble.schema)
            self._conditions[feature, low, high] = words
        return self._conditions[feature, low, high]
