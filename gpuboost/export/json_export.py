"""Exports a model as JSON: its splits in words for people, and their tables for programs.

See `docs/model-format.md`.
"""

import json
import math
from dataclasses import fields
from typing import Any

import numpy as np

from gpuboost.export.describe import Describer, feature_name
from gpuboost.model import features as parts
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import record_in, without_record
from gpuboost.model.stored_columns import vocabulary_document
from gpuboost.tables.fields import Field
from gpuboost.tables.schema import Schema


def to_json(ensemble: Ensemble) -> bytes:
    """Return the JSON export in UTF-8, with one line for each column, part and tree."""
    schema, classes = ensemble.schema, ensemble.classes
    ordered = parts.in_dependency_order(ensemble.features)
    numbers = {part: number for number, part in enumerate(ordered)}
    record, describer = record_in(ensemble.info), Describer(ensemble)
    head = {
        "settings": without_record(ensemble.info),
        "training": record and {one.name: getattr(record, one.name) for one in fields(record)},
        "link": ensemble.link.name.lower(),
        "classes": None if classes is None else classes.tolist(),
        "targets": ensemble.target_names,
        "features": [feature_name(feature, schema) for feature in ensemble.features],
        "feature_parts": [numbers[feature] for feature in ensemble.features],
        "bias": ensemble.bias,
        "unseen_level_shifts": [
            {
                "column": schema.names[schema.category_columns[shift.input]],
                "size": shift.size,
                "value": shift.values,
            }
            for shift in ensemble.shifts
        ],
    }
    listed = {
        "columns": (_plain(_column(field)) for field in schema.fields),
        "parts": (_plain(_part(part, numbers, schema)) for part in ordered),
        "trees": map(describer.nested_tree, range(len(ensemble.trees))),
    }
    pieces = [json.dumps(_plain(head), indent=2, ensure_ascii=False).removesuffix("\n}")]
    for key, entries in listed.items():
        lines = ",\n".join(f"    {json.dumps(entry, ensure_ascii=False)}" for entry in entries)
        pieces.append(f'  "{key}": [\n{lines}\n  ]')
    # Half of a surrogate pair has no UTF-8, and becomes the escape that JSON has for it.
    return (",\n".join(pieces) + "\n}\n").encode(errors="backslashreplace")


def _column(field: Field) -> dict[str, Any]:
    found = {
        "name": field.name,
        "kind": field.kind,
        "also": field.also,
        "levels": field.report()["levels"] or 0,
        "level_names": field.levels,
        **field.reading._asdict(),
    }
    if field.kind == "vector":
        found["scales"] = field.scales
    if field.vocabularies:
        found["vocabularies"] = [*map(vocabulary_document, field.vocabularies)]
    return found


def _part(part: parts.Part, numbers: dict[parts.Part, int], schema: Schema) -> dict[str, Any]:
    found: dict[str, Any] = {"kind": type(part).__name__.lower()}
    if not parts.ingredients(part):
        (column,) = parts.source_columns(part, schema)
        found["column"] = schema.names[column]
    match part:
        case parts.Numeric():
            place = part.input - schema.first_inputs[schema.names[column]]
            found |= {"input": schema.fields[column].input_names[place] or "value"}
        case parts.Rotated():
            pairs = zip((part.first, part.second), part.coordinates, strict=True)
            found |= {"first": numbers[part.first], "second": numbers[part.second]}
            found["coordinates"] = [row[: len(axis.borders) + 2] for axis, row in pairs]
        case parts.Projection():
            found["vocabulary"] = part.input - schema.term_columns.index(column)
            found["weights"] = part.weights
        case parts.Category():
            found["size"] = part.size
        case parts.Combination():
            found |= {"parent": numbers[part.parent], "factor": numbers[part.factor]}
            found["missing_is_lowest"] = part.missing_is_lowest
            found |= {"parent_entries": part.keys >> 32, "factor_codes": part.keys & 0xFFFFFFFF}
        case parts.Lookup():
            found |= {"table": numbers[part.table], "meaning": part.meaning, "bins": part.bins}
    if isinstance(part, parts.Numeric | parts.Rotated | parts.Projection):
        found["borders"] = part.borders
    return found


def _plain(value: Any) -> Any:
    """Return a value that is strict JSON, in which NaN is null and an infinity is text."""
    if isinstance(value, np.ndarray):
        return value.tolist() if np.isfinite(value).all() else _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | set):
        entries = [_plain(entry) for entry in value]
        return sorted(entries, key=repr) if isinstance(value, set) else entries
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value if isinstance(value, str | int | float | None) else str(value)
