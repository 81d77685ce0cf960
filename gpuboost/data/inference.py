"""Learning a schema from training data, and with it the codes of the categorical columns."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.data import values
from gpuboost.data.schema import UNSEEN, Field, Schema, find_column
from gpuboost.data.sources import Matrix, Source
from gpuboost.data.values import Kind

if TYPE_CHECKING:
    from gpuboost.data.dictionaries import Dictionary

FEW_LEVELS = 16  # a column with more levels than this, none of them repeated, is an id
STRAY_WORDS = 3  # with more different words than this, a column is one of codes
Codes = list[np.ndarray]  # for each categorical input, by row


def infer_schema(
    source: Source,
    cat_features: Iterable[str | int],
    kept: np.ndarray | None,
    workers: Workers = ALONE,
) -> tuple[Schema, Codes]:
    """Only the rows that `kept` marks count, so that rows of weight 0 leave no trace."""
    names = source.names or tuple(f"x{c}" for c in range(source.n_columns))
    declared = {find_column(names, column, "cat_features") for column in cat_features}
    declared = declared.union(*workers.gather(source.declared_categories))
    fields, codes = [], []
    for c, kind in enumerate(_kinds(source, names, declared, workers)):
        if kind is not None and kind != "category":
            fields.append(Field(names[c], kind))
            continue
        dictionary = _dictionary(source, c, kept, workers)
        if kind is None and _spells_measurements(names[c], dictionary):
            fields.append(Field(names[c], "number"))
            continue
        levels = _levels(dictionary)
        fields.append(Field(names[c], "category", levels))
        codes.append(dictionary.codes if levels else np.full(source.n_rows, UNSEEN, np.int32))
    return Schema(tuple(fields), named=source.names is not None), codes


def extend_schema(
    schema: Schema, source: Source, kept: np.ndarray | None, workers: Workers
) -> tuple[Schema, Codes]:
    """Append the levels that are new in `source`. Known levels keep their codes."""
    places, fields, codes = schema.locate(source), list(schema.fields), []
    for c in schema.category_columns:
        dictionary = _dictionary(source, places[c], kept, workers)
        if not _is_id(dictionary):
            new = dictionary.texts.filter(fields[c].codes_of(dictionary.texts) == UNSEEN)
            fields[c] = replace(fields[c], levels=(*fields[c].levels, *new.to_pylist()))
        code_of = np.append(fields[c].codes_of(dictionary.texts), np.int32(UNSEEN))
        codes.append(code_of[dictionary.codes])
    return replace(schema, fields=tuple(fields)), codes


def _kinds(
    source: Source, names: Sequence[str], declared: set[int], workers: Workers
) -> list[Kind | None]:
    """None stands for text. The first rows that hold something other than numbers decide."""
    kinds: list[Kind | None] = [
        "category" if c in declared else "number" for c in range(source.n_columns)
    ]
    unsettled = [c for c in range(source.n_columns) if c not in declared]
    if unsettled and not isinstance(source, Matrix):
        from gpuboost.data.columns import kind_of

        # A column of Python objects can look numeric in one slice and hold text in the next.
        for piece in source.slices(unsettled):
            for c, column in zip(unsettled, piece, strict=True):
                if kinds[c] == "number":
                    kinds[c] = kind_of(column, names[c])
    by_column = zip(*workers.gather(kinds), strict=True)
    return [next((kind for kind in found if kind != "number"), "number") for found in by_column]


def _dictionary(
    source: Source, column: int, kept: np.ndarray | None, workers: Workers
) -> "Dictionary":
    from gpuboost.data.dictionaries import read_dictionary  # Arrow is slow to import

    return read_dictionary(source, column, kept, workers)


def _is_id(dictionary: "Dictionary") -> bool:
    counts = dictionary.counts[dictionary.texts.null_count :]
    return len(counts) > FEW_LEVELS and counts.max() == 1


def _levels(dictionary: "Dictionary") -> tuple[str | None, ...]:
    return () if _is_id(dictionary) else tuple(dictionary.texts.to_numpy(zero_copy_only=False))


def _spells_measurements(name: str, dictionary: "Dictionary") -> bool:
    """Whether text is many numbers with fractions: a numeric column that held a blank or two."""
    import pyarrow.compute as pc

    texts = dictionary.texts
    if not pc.any(pc.match_substring_regex(texts, r"\.|[eE]-")).as_py():
        return False
    n_numbers, fractions, words = 0, False, []
    for text in _lazily(dictionary):
        try:
            number = values.number(text, "number", name)
        except ValueError:
            words.append(text)
            if len(words) > STRAY_WORDS:
                return False
        else:
            if math.isfinite(number):
                n_numbers, fractions = n_numbers + 1, fractions or number % 1 != 0
    if n_numbers <= FEW_LEVELS or not fractions:
        return False
    if words:
        raise ValueError(
            f"Column {name!r} holds numbers and also {words[0]!r}. Correct that value, or list "
            "the column in cat_features if its values are categories."
        )
    return True


def _lazily(dictionary: "Dictionary") -> Iterator[str | None]:
    for begin in range(0, len(dictionary.texts), 1_000):
        yield from dictionary.texts[begin : begin + 1_000].to_pylist()
