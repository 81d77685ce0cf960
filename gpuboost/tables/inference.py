"""Learning a schema from training data, and with it the codes of the categorical columns."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.tables.fields import RULES, Field
from gpuboost.tables.schema import Schema, find_column
from gpuboost.tables.sources import Source
from gpuboost.tables.values import Kind

Codes = list[np.ndarray]  # for each categorical input, by row
_Found = dict[int, tuple[Field, np.ndarray | None]]  # by place in the source; with its codes


class Declared(NamedTuple):
    """Columns whose kind the user has named."""

    cat_features: Iterable[str | int] = ()
    text_features: Iterable[str | int] = ()

    def kinds(self, names: Sequence[str]) -> dict[int, Kind]:
        categorical = {find_column(names, one, "cat_features") for one in self.cat_features}
        texts = {find_column(names, one, "text_features") for one in self.text_features}
        if both := categorical & texts:
            raise ValueError(f"cat_features and text_features both name {names[min(both)]!r}.")
        return {c: "text" if c in texts else "category" for c in categorical | texts}


def infer_schema(
    source: Source,
    declared: Declared,
    kept: np.ndarray | None,
    workers: Workers = ALONE,
) -> tuple[Schema, Codes]:
    """Only the rows that `kept` marks count, so that rows of weight 0 leave no trace."""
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
    """With the columns and levels that are new in `source`. Known levels keep their codes, and a
    column that a rule left out is judged anew."""
    places = schema.locate(source)
    found: _Found = {}
    for field, place in zip(schema.fields, places, strict=True):
        if field.unused in RULES or (field.unused and field.kind == "text"):
            continue
        used = replace(field, unused=None)
        if field.kind == "category":
            from gpuboost.tables.judge import Judge  # Arrow is slow to import

            found[place] = Judge(source, kept, workers).extended(used, place)
        else:
            found[place] = used, None
    if schema.named and source.names is not None:
        names = source.names
        places = list(range(source.n_columns))
    else:
        names = tuple(name for _, name in sorted(zip(places, schema.names, strict=True)))
    new = [place for place in places if place not in found]
    found |= _new_fields(source, names, new, declared, kept, workers)
    return _assembled({place: found[place] for place in places}, schema.named)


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
    kinds: dict[int, Kind] = {**dict.fromkeys(typed, "category"), **declared.kinds(names)}
    if source.is_matrix and not kinds:
        return {c: (Field(names[c], "number"), None) for c in places}
    from gpuboost.tables.judge import Judge

    return Judge(source, kept, workers).fields({c: names[c] for c in places}, kinds)
