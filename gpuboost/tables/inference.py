"""Infers a schema from training data, and with it the codes of the categorical columns."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.tables.fields import RULES, Field
from gpuboost.tables.names import by_column, chosen_columns
from gpuboost.tables.schema import Schema
from gpuboost.tables.sources import Source
from gpuboost.tables.values import Kind

Codes = list[np.ndarray]  # for each categorical input, by row
_Found = dict[int, tuple[Field, np.ndarray | None]]  # by place in the source; with its codes


class Declared(NamedTuple):
    """The user's parameters that say how to read columns, as they were given."""

    cat_features: Iterable[str | int] = ()
    text_features: Iterable[str | int] = ()
    monotone_constraints: Collection | None = None

    def monotone(self, names: Sequence[str], named: bool) -> set[int]:
        """Return the positions of the columns that have a monotone constraint."""
        if self.monotone_constraints is None:
            return set()
        directions = by_column(self.monotone_constraints, names, named, "monotone_constraints")
        return {c for c, direction in directions.items() if direction in (-1, 1)}

    def kinds(self, names: Sequence[str], named: bool) -> dict[int, Kind]:
        """Return by position the kind of each column in `cat_features` or `text_features`."""
        categorical = chosen_columns(self.cat_features, names, named, "cat_features")
        texts = chosen_columns(self.text_features, names, named, "text_features")
        if both := categorical & texts:
            raise ValueError(f"cat_features and text_features both name {names[min(both)]!r}.")
        return {c: "text" if c in texts else "category" for c in categorical | texts}


def infer_schema(
    source: Source,
    declared: Declared,
    kept: np.ndarray | None,
    workers: Workers = ALONE,
) -> tuple[Schema, Codes]:
    """Decide how each column of a training table is read.

    Return the schema, and for each categorical input the int32 codes of this worker's rows.

    `kept` is a mask of shape (rows,), or None for all. Only those rows count, so that rows of
    weight 0 leave no trace.
    """
    names = source.names or tuple(f"x{c}" for c in range(source.n_columns))
    found = _new_fields(source, names, range(len(names)), declared, kept, workers)
    return _assembled(found, named=source.names is not None)


def extend_schema(
    schema: Schema,
    source: Source,
    declared: Declared,
    kept: np.ndarray | None,
    workers: Workers,
) -> tuple[Schema, Codes]:
    """Return the schema and the codes for the trees that continue a model.

    The schema gains the columns, levels and tokens that are new in `source`. Known levels keep
    their codes, and a column that was left out as empty, constant, rare or ids is examined again.
    """
    known = dict(zip(schema.locate(source), schema.fields, strict=True))
    if schema.named and source.names is not None:
        names, places = source.names, list(range(source.n_columns))
    else:
        names, places = tuple(known[place].name for place in sorted(known)), list(known)
    named = source.names is not None
    kinds, monotone = declared.kinds(names, named), declared.monotone(names, named)
    found: _Found = {}
    for place, field in known.items():
        if field.unused in RULES or (field.unused and (field.vocabularies or field.also)):
            continue
        if field.unused and place in monotone and field.kind in ("category", "ordinal"):
            continue
        field = _narrowed(replace(field, unused=None), kinds.get(place), place in monotone)
        if field.kind == "ordinal" and not field.levels:
            field = replace(field, kind="category")
        if field.is_category or field.vocabularies:
            from gpuboost.tables.parsing.column_kinds import KindDetector  # Arrow is slow to import

            learns_words = place not in kinds and place not in source.declared_categories
            found[place] = KindDetector(source, kept, workers).extended(field, place, learns_words)
        else:
            found[place] = field, None
    new = [place for place in places if place not in found]
    found |= _new_fields(source, names, new, declared, kept, workers)
    return _assembled({place: found[place] for place in places}, schema.named)


def _narrowed(field: Field, declared: Kind | None, monotone: bool) -> Field:
    """Return an earlier model's field with the one reading that the parameters ask for, if any."""
    if declared is not None and field.kind != "ordinal":
        if declared not in field.kinds:
            raise ValueError(
                f"{'text' if declared == 'text' else 'cat'}_features names {field.name!r}, which "
                f"init_model reads as a {field.kind}."
            )
        return field.read_as([declared])
    if not monotone:
        return field
    if field.value_kind is None:
        raise ValueError(
            f"monotone_constraints names {field.name!r}, which init_model reads as a {field.kind}, "
            "with no order. Train both models with the constraint."
        )
    return field.read_as([field.value_kind])


def _assembled(found: _Found, named: bool) -> tuple[Schema, Codes]:
    schema = Schema(tuple(field for field, _ in found.values()), named)
    return schema, [codes for _, codes in found.values() if codes is not None]


def _new_fields(
    source: Source,
    names: Sequence[str],
    places: Sequence[int],
    declared: Declared,
    kept: np.ndarray | None,
    workers: Workers,
) -> _Found:
    typed = frozenset[int]().union(*workers.gather(source.declared_categories))
    named = source.names is not None
    kinds: dict[int, Kind] = {**dict.fromkeys(typed, "category"), **declared.kinds(names, named)}
    if source.is_matrix and not kinds:
        return {c: (Field(names[c], "number"), None) for c in places}
    from gpuboost.tables.parsing.column_kinds import KindDetector

    detector = KindDetector(source, kept, workers)
    return detector.fields({c: names[c] for c in places}, kinds, declared.monotone(names, named))
