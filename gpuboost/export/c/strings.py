"""Builds the tables with which `evaluator.c` turns a string into a code, a value and a length."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from gpuboost.export.c.characters import Characters, lower_case
from gpuboost.export.c.code import CCode, GrowingArray, Range
from gpuboost.export.known_levels import encoded_levels
from gpuboost.tables.fields import OTHER, UNSEEN, Field
from gpuboost.tables.parsing import spellings


class StringColumn(NamedTuple):
    """How one string is read. It mirrors a struct in `evaluator.c`, which describes the members."""

    has_code: bool = False
    has_value: bool = False
    has_length: bool = False
    is_exact: bool = False
    is_ordinal: bool = False
    is_date: bool = False
    decimal_mark: int = 0
    null_code: int = UNSEEN
    missing_code: int = UNSEEN
    other_code: int = UNSEEN
    first_value: int = 0
    levels: Range = Range()
    respelled: Range = Range()
    missing_values: Range = Range()
    missing_texts: Range = Range()
    by_number: Range = Range()
    by_instant: Range = Range()


class Strings:
    """Collects the dictionaries and the levels of all the string columns that a model reads."""

    def __init__(self) -> None:
        self.characters = Characters()
        self.columns: list[StringColumn] = []
        self._words, self._word_values = GrowingArray(), GrowingArray()
        self._key_values, self._key_codes = GrowingArray(), GrowingArray()
        self._level_values = GrowingArray()
        self._missing_words: dict[tuple[str, ...], Range] = {}

    def add_dictionary(self, values: Mapping[str, int]) -> Range:
        """Store words in sorted order, each with an integer, and return their range."""
        words = sorted(values)
        self._word_values.add(values[word] for word in words)
        return self._words.add(words)

    def add_column(self, field: Field) -> None:
        """Add the tables for reading one more column."""
        column = StringColumn()
        if not field.unused:
            column = column._replace(missing_values=self._missing(field.reading.missing_words()))
            if field.is_category or field.kind == "ordinal":
                column = self._with_codes(column, field)
            if field.value_kind and field.kind != "ordinal":
                column = self._with_values(column, field)
            if field.vocabularies:
                self.characters.reads_text = True
                words = field.reading.missing_words(spellings.MISSING_LEVELS)
                column = column._replace(has_length=True, missing_texts=self._missing(words))
        self.columns.append(column)

    def write(self, source: CCode) -> None:
        """Declare the tables of all columns that were added in the C file."""
        source.constants(N_USED_STRINGS=len(self.columns), LONGEST_VALUE=spellings.LONGEST_VALUE)
        source.structs("StringColumn", "string_columns", self.columns, StringColumn())
        words = self._words.values
        source.integers(
            word_starts=[0, *accumulate(map(len, words))],
            word_characters=[*map(ord, chain.from_iterable(words))],
            word_values=self._word_values.values,
            key_codes=self._key_codes.values,
        )
        source.reals(key_values=self._key_values.values, level_values=self._level_values.values)
        self.characters.write(source)

    def _missing(self, words: tuple[str, ...]) -> Range:
        if words not in self._missing_words:
            lowered = [*map(lower_case, words)]
            self.characters.in_missing_words.update(*lowered)
            self._missing_words[words] = self.add_dictionary(dict.fromkeys(lowered, 0))
        return self._missing_words[words]

    def _with_codes(self, column: StringColumn, field: Field) -> StringColumn:
        """Add what `Reader.code` and `Field.code_like` take from a field."""
        levels = {level: code for level, code in field.codes.items() if level is not None}
        missing_code = UNSEEN if field.exact else field.code_like(None)
        column = column._replace(
            has_code=True,
            is_exact=field.exact,
            is_ordinal=field.kind == "ordinal",
            null_code=field.codes.get(None, missing_code),
            missing_code=missing_code,
            other_code=field.codes.get(OTHER, UNSEEN),
            levels=self.add_dictionary(levels),
        )
        if field.exact:
            return column
        respelled = {key: field.code_of_key(key) for key in field.respelled if key is not None}
        keys = [*levels, *respelled]
        by_number, by_instant = _by_number(field, keys), _by_instant(field, keys)
        self.characters.in_levels.update(*keys)
        self.characters.reads_numbers |= any(key.isdecimal() for key in keys) or bool(by_number)
        return column._replace(
            respelled=self.add_dictionary(respelled),
            by_number=self._add_keys(by_number),
            by_instant=self._add_keys(by_instant),
        )

    def _add_keys(self, codes: Mapping[float, int]) -> Range:
        values = sorted(codes)
        self._key_codes.add(codes[value] for value in values)
        return self._key_values.add(values)

    def _with_values(self, column: StringColumn, field: Field) -> StringColumn:
        self.characters.reads_numbers = True
        values = encoded_levels(field).numbers[:-1, 0] if field.is_category else np.zeros(0)
        is_number = field.value_kind == "number"
        return column._replace(
            has_value=True,
            is_date=field.value_kind == "datetime",
            decimal_mark=ord(field.reading.decimal or ".") if is_number else 0,
            first_value=self._level_values.add(values.tolist()).first,
        )


def _by_number(field: Field, keys: Iterable[str]) -> dict[float, int]:
    """Return the code of each number that, in whatever digits, is read as one of the levels."""
    numbers = set()
    for key in keys:
        with suppress(ValueError), np.errstate(over="ignore"):
            numbers |= {float(key), float(np.float32(float(key)))}
    key_of = {one: spellings.level_key(f"{one:.17e}") for one in numbers if math.isfinite(one)}
    return {one: field.code_of_key(key) for one, key in key_of.items() if field.levels_like(key)}


def _by_instant(field: Field, keys: Iterable[str]) -> dict[float, int]:
    """Return the code of each date, as seconds since 1970, that is read as one of the levels."""
    found = {}
    for key in keys:
        if spellings.is_date_key(key):
            seconds = spellings.parse(key, "datetime", spellings.ISO)
            if seconds is not None:
                found[seconds] = field.code_of_key(key)
    return found
