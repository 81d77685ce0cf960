"""Writes and reads the columns and targets of a model file. See `docs/model-format.md`."""

import sys
from collections.abc import Sequence
from typing import get_args

import numpy as np

from gpuboost import limits
from gpuboost.model.archive import require
from gpuboost.tables.fields import Field, Reading, SharedFields
from gpuboost.tables.schema import Schema
from gpuboost.tables.tokens import RULE_OF_FORMAT_2, Ranges, TokenRule, Vocabulary
from gpuboost.tables.values import Kind

_FACTS = {"unused": str | None, "zoned": bool | None, "closed": bool, "exact": bool}
_LEFT_OUT = Reading()._asdict() | {name: getattr(Field, name) for name in (*_FACTS, "also")}
_MOST_RANGES = 1_000  # in a rule for tokens


def columns_document(schema: Schema, targets: Sequence[Field]) -> dict:
    """Return the document's entries for a schema and its targets.

    Columns that are read alike, as most of a wide table's are, share one entry of `readings`.
    """
    readings: list[list] = []
    place_of: dict[tuple, int] = {}
    places = []
    for field in schema.fields:
        key = tuple(field.__getstate__().values())[1:]  # all but its name
        if key not in place_of:
            place_of[key] = len(readings)
            readings.append(_reading_document(field))
        places.append(place_of[key])
    return {
        "names": schema.names if schema.named else None,
        "readings": readings,
        "columns": np.array(places, np.min_scalar_type(len(readings))),
        "targets": [[field.name, *_reading_document(field)] for field in targets],
    }


def _reading_document(field: Field) -> list:
    about = field.reading._asdict() | {name: getattr(field, name) for name in (*_FACTS, "also")}
    about = {key: value for key, value in about.items() if value != _LEFT_OUT[key]}
    if field.kind == "vector":
        about["scales"] = field.scale_table
    if field.vocabularies:
        about["vocabularies"] = [*map(vocabulary_document, field.vocabularies)]
    return [field.kind, field.levels, about]


def vocabulary_document(vocabulary: Vocabulary) -> dict:
    """Return a vocabulary as the model file and the JSON export both hold it."""
    rule = vocabulary.rule
    return {"tokens": vocabulary.tokens, "separators": rule.separators, "singles": rule.singles}


def read_schema(document: dict) -> Schema:
    """Rebuild and check the schema in a document of any format."""
    if document["version"] < 3:
        names, distinct, places = _of_earlier_format(document)
        named = bool(document["named"])
    else:
        distinct = [_field("", *entry) for entry in document["readings"]]
        names, places = document["names"], document["columns"]
        named = names is not None
    require(isinstance(places, np.ndarray) and places.dtype.kind in "iu", "it lacks its columns")
    require(places.ndim == 1 and 1 <= len(places) <= limits.COLUMNS, "its columns are miscounted")
    require(places.min() >= 0 and places.max() < len(distinct), "an index is out of range")
    if names is None:
        names = [f"x{c}" for c in range(len(places))]
    else:
        require(isinstance(names, list) and set(map(type, names)) == {str}, "a name is not text")
        require(len(set(names)) == len(names) == len(places), "a column's name is not its own")
    n_inputs = np.array([len(one.input_names) + len(one.term_sizes) for one in distinct])
    most_inputs = len(places) * 8 + int(n_inputs.sum())  # what shared readings may multiply to
    require(
        n_inputs[places].sum() <= max(most_inputs, 8 * limits.COLUMNS), "it has too many inputs"
    )
    return Schema(SharedFields(names, distinct, places), named)


def _of_earlier_format(document: dict) -> tuple[list[str], list[Field], np.ndarray]:
    """Return the names, the distinct fields and each column's index in them, for formats 1 and 2.

    Those have an entry for each column, and store a text's tokens as its levels.
    """
    names, distinct, places = [], [], []
    before = None
    for name, kind, levels, *rest in document["columns"]:
        about = {"exact": True} if document["version"] == 1 else rest[0]
        if kind == "vector" or (kind, levels, about) != before:
            before = kind, levels, about
            if kind == "text":
                words = vocabulary_document(Vocabulary(levels, RULE_OF_FORMAT_2))
                levels, about = [], about | {"vocabularies": [words]}
            distinct.append(_field("", kind, levels, about))
        names.append(name)
        places.append(len(distinct) - 1)
    return names, distinct, np.array(places, int)


def read_targets(document: dict) -> tuple[Field, ...]:
    """Return the targets' fields.

    In formats 1 and 2 only the command line noted its target, in `info`.
    """
    if document["version"] >= 3:
        return tuple(_field(*entry) for entry in document["targets"])
    name = document["info"].get("target")
    if name is None:
        return ()
    decimal, missing = document["info"].get("readings", {}).get(name, (None, None))
    kind: Kind = "number" if document["classes"] is None else "category"
    return (_field(name, kind, [], {"decimal": decimal, "missing": missing}),)


def _field(name: str, kind: Kind, levels: list, about: dict) -> Field:
    about = _LEFT_OUT | about
    kinds = [kind, *about["also"]]
    require(isinstance(name, str), "a name is not text")
    require(set(kinds) <= set(get_args(Kind)), "a column's kind is unknown")
    require("vector" not in kinds or len(kinds) == 1, "a vector is read in another way too")
    require(set(map(type, levels)) <= {str, type(None)}, "a level is not text")
    require(len(set(levels)) == len(levels), "a level is repeated")
    vocabularies = tuple(map(_vocabulary, about.get("vocabularies", ())))
    require(bool(vocabularies) == ("text" in kinds), "a text's vocabulary is misplaced")
    for fact, its_type in _FACTS.items():
        require(isinstance(about[fact], its_type), f"a column's {fact!r} has a wrong type")
    return Field(
        name,
        kind,
        tuple(levels),
        _reading(about),
        scales=_scales(about["scales"]) if kind == "vector" else (),
        also=tuple(about["also"]),
        vocabularies=vocabularies,
        **{fact: about[fact] for fact in _FACTS},
    )


def _reading(about: dict) -> Reading:
    decimal, date_format, missing = (about[key] for key in Reading._fields)
    require(decimal in (None, ".", ","), "a decimal mark is unknown")
    require(isinstance(date_format, str | None), "a date format is not text")
    require(all(isinstance(word, str) for word in missing or ()), "a missing word is not text")
    return Reading(decimal, date_format, None if missing is None else tuple(missing))


def _scales(table: np.ndarray) -> tuple[tuple[float, float], ...]:
    is_table = table.dtype.kind == "f" and table.ndim == 2 and table.shape[1] == 2 and len(table)
    is_sound = is_table and np.isfinite(table).all() and np.all(table[:, 1] > 0)
    require(is_sound, "a vector's scales are wrong")
    return tuple(map(tuple, table.tolist()))


def _vocabulary(entry: dict) -> Vocabulary:
    tokens = tuple(entry["tokens"])
    require(all(isinstance(token, str) and token for token in tokens), "a token is empty")
    return Vocabulary(tokens, TokenRule(_ranges(entry["separators"]), _ranges(entry["singles"])))


def _ranges(listed: list) -> Ranges:
    ranges = tuple((first, last) for first, last in listed)
    require(0 < len(ranges) <= _MOST_RANGES, "a rule for tokens is empty or too long")
    for first, last in ranges:
        are_whole = type(first) is int and type(last) is int
        require(are_whole and 0 <= first <= last <= sys.maxunicode, "a rule for tokens is wrong")
    return ranges
