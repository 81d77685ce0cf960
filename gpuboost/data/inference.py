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
_Found = dict[int, tuple[Field, np.ndarray | None]]  # by place in the source; with its codes


def infer_schema(
    source: Source,
    cat_features: Iterable[str | int],
    kept: np.ndarray | None,
    workers: Workers = ALONE,
) -> tuple[Schema, Codes]:
    """Only the rows that `kept` marks count, so that rows of weight 0 leave no trace."""
    names = source.names or tuple(f"x{c}" for c in range(source.n_columns))
    found = _new_fields(source, names, range(len(names)), cat_features, kept, workers)
    return _assembled(found, named=source.names is not None)


def extend_schema(
    schema: Schema,
    source: Source,
    cat_features: Iterable[str | int],
    kept: np.ndarray | None,
    workers: Workers,
) -> tuple[Schema, Codes]:
    """With the columns and levels that are new in `source`. Known levels keep their codes."""
    found: _Found = {}
    for field, place in zip(schema.fields, schema.locate(source), strict=True):
        codes = None
        if field.kind == "category":
            dictionary = _dictionary(source, place, kept, workers)
            if not _is_id(dictionary):
                new = dictionary.texts.filter(field.codes_of(dictionary.texts) == UNSEEN)
                field = replace(field, levels=(*field.levels, *new.to_pylist()))
            codes = np.append(field.codes_of(dictionary.texts), np.int32(UNSEEN))[dictionary.codes]
        found[place] = field, codes
    if schema.named and source.names is not None:
        places = [place for place in range(source.n_columns) if place not in found]
        found |= _new_fields(source, source.names, places, cat_features, kept, workers)
        found = dict(sorted(found.items()))
    return _assembled(found, schema.named)


def _assembled(found: _Found, named: bool) -> tuple[Schema, Codes]:
    schema = Schema(tuple(field for field, _ in found.values()), named)
    return schema, [codes for _, codes in found.values() if codes is not None]


def _new_fields(
    source: Source,
    names: Sequence[str],
    places: Sequence[int],
    cat_features: Iterable[str | int],
    kept: np.ndarray | None,
    workers: Workers,
) -> _Found:
    declared = {find_column(names, column, "cat_features") for column in cat_features}
    declared = declared.union(*workers.gather(source.declared_categories))
    kinds, found = _kinds(source, names, declared, workers), _Found()
    for c in places:
        if (kind := kinds[c]) is not None and kind != "category":
            found[c] = Field(names[c], kind), None
            continue
        dictionary = _dictionary(source, c, kept, workers)
        if kind is None and _spells_measurements(names[c], dictionary):
            found[c] = Field(names[c], "number"), None
            continue
        levels = _levels(dictionary)
        codes = dictionary.codes if levels else np.full(source.n_rows, UNSEEN, np.int32)
        found[c] = Field(names[c], "category", levels), codes
    return found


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
