"""Learning a schema from training data."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.data import values
from gpuboost.data.schema import Field, Schema, find_column, matrix_columns
from gpuboost.data.sources import Matrix, Source
from gpuboost.data.values import Kind

FEW_LEVELS = 16  # a column with more levels than this, none of them repeated, is an id
STRAY_WORDS = 3  # with more different words than this, a column is one of codes


def infer_schema(source: Source, cat_features: Sequence[Any], kept: np.ndarray | None) -> Schema:
    """Only the rows that `kept` marks count, so that rows of weight 0 leave no trace."""
    names = source.names or tuple(f"x{c}" for c in range(source.n_columns))
    declared = {find_column(names, column, "cat_features") for column in cat_features}
    declared |= source.declared_categories
    kinds = _kinds(source, names, declared)
    textual = [c for c, kind in enumerate(kinds) if kind in (None, "category")]
    fields = [Field(name, kind or "category") for name, kind in zip(names, kinds, strict=True)]
    for c, counts in zip(textual, _count_levels(source, textual, kept), strict=True):
        if kinds[c] is None and spells_measurements(names[c], counts):
            fields[c] = Field(names[c], "number")
        else:
            fields[c] = Field(names[c], "category", _dictionary(counts))
    return Schema(tuple(fields), named=source.names is not None)


def extend_schema(schema: Schema, source: Source, kept: np.ndarray | None) -> Schema:
    """Append the levels that are new in `source`. Known levels keep their codes."""
    places = schema.locate(source)
    fields = list(schema.fields)
    counted = _count_levels(source, [places[c] for c in schema.category_columns], kept)
    for c, counts in zip(schema.category_columns, counted, strict=True):
        new = tuple(level for level in _dictionary(counts) if level not in fields[c].codes)
        fields[c] = replace(fields[c], levels=fields[c].levels + new)
    return replace(schema, fields=tuple(fields))


def _kinds(source: Source, names: Sequence[str], declared: set[int]) -> list[Kind | None]:
    kinds: list[Kind | None] = [
        "category" if c in declared else "number" for c in range(source.n_columns)
    ]
    if isinstance(source, Matrix):
        return kinds
    from gpuboost.data.columns import kind_of

    # A column of Python objects can look numeric in one slice and hold text or dates in the next.
    unsettled = [c for c in range(source.n_columns) if c not in declared]
    for piece in source.slices(unsettled) if unsettled else ():
        for c, column in zip(unsettled, piece, strict=True):
            if kinds[c] == "number":
                kinds[c] = kind_of(column, names[c])
    return kinds


def _count_levels(source: Source, columns: list[int], kept: np.ndarray | None) -> Iterator[Counter]:
    if not columns:
        return
    from gpuboost.data.columns import levels

    counters: list[Counter] = [Counter() for _ in columns]
    begin = 0
    for piece in source.slices(columns):
        piece = piece if isinstance(piece, list) else matrix_columns(piece)
        end = begin + len(piece[0])
        for counter, column in zip(counters, piece, strict=True):
            found, index = levels(column)
            counts = np.bincount(index if kept is None else index[kept[begin:end]])
            for level, count in zip(found, counts.tolist(), strict=False):
                if count:
                    counter[level] += count
        begin = end
    yield from counters


def _dictionary(counts: Counter) -> tuple[str | None, ...]:
    missing = (None,) if None in counts else ()
    named = sorted(level for level in counts if level is not None)
    if len(named) > FEW_LEVELS and all(counts[level] == 1 for level in named):
        return ()
    return (*missing, *named)


def sort_text(texts: Collection[str | None]) -> tuple[list[float], list[str]]:
    """The finite numbers among distinct texts, and the words that are not missing values."""
    numbers, words = [], []
    for text in texts:
        try:
            number = values.number(text, "number", "")
        except ValueError:
            words.append(str(text))
            if len(words) > STRAY_WORDS:
                break
        else:
            if math.isfinite(number):
                numbers.append(number)
    return numbers, words


def spells_measurements(name: str, texts: Collection[str | None]) -> bool:
    """Whether text is many numbers with fractions: a numeric column that held a blank or two."""
    numbers, words = sort_text(texts)
    if len(words) > STRAY_WORDS or len(numbers) <= FEW_LEVELS or not any(n % 1 for n in numbers):
        return False
    if words:
        raise ValueError(
            f"Column {name!r} holds numbers and also {words[0]!r}. Correct that value, or list "
            "the column in cat_features if its values are categories."
        )
    return True
