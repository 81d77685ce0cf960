"""A model's features and splits in words, and all of it as JSON for people to read."""

import json
from typing import Any

import numpy as np

from gpuboost.model import features as parts
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.trees import NO_SPLIT, NodeTrees
from gpuboost.tables import values
from gpuboost.tables.schema import Schema

_LISTED_LEVELS = 6
_STATISTICS = ("mean", "count")  # the meanings of a lookup whose bins do not stand for levels


def feature_name(part: parts.Part, schema: Schema) -> str:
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
    """What holds for the rows that a split sends to its first child."""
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


def nested_tree(ensemble: Ensemble, number: int) -> dict[str, Any]:
    """A split is {"if", "gain", "then", "else"}, and a leaf {"value", "weight"}."""
    tree: NodeTrees = ensemble.trees[number : number + 1].nodes

    def node(at: int) -> dict[str, Any]:
        target = tree.target[at]
        if tree.feature[at] == NO_SPLIT:
            return {"value": tree.values[target].tolist(), "weight": float(tree.weights[target])}
        feature = ensemble.features[tree.feature[at]]
        return {
            "if": condition(feature, int(tree.low[at]), int(tree.high[at]), ensemble.schema),
            "gain": float(tree.gain[at]),
            "then": node(target),
            "else": node(target + 1),
        }

    return node(0)


def to_json(ensemble: Ensemble) -> str:
    """Indented, but for the trees, which take a line each."""
    schema, classes = ensemble.schema, ensemble.classes
    head = {
        "settings": ensemble.info,
        "link": ensemble.link.name.lower(),
        "classes": None if classes is None else classes.tolist(),
        "targets": ensemble.target_names,
        "columns": [
            {"name": f.name, "kind": f.kind, "also": f.also, "levels": f.report()["levels"] or 0}
            for f in schema.fields
        ],
        "features": [feature_name(feature, schema) for feature in ensemble.features],
        "bias": ensemble.bias.tolist(),
        "unseen_level_shifts": [
            {"column": schema.names[schema.category_columns[s.input]], "value": s.values.tolist()}
            for s in ensemble.shifts
        ],
    }
    trees = (nested_tree(ensemble, number) for number in range(len(ensemble.trees)))
    lines = ",\n".join(f"    {json.dumps(tree, ensure_ascii=False)}" for tree in trees)
    opening = json.dumps(head, indent=2, ensure_ascii=False, default=str).removesuffix("\n}")
    return f'{opening},\n  "trees": [\n{lines}\n  ]\n}}\n'
