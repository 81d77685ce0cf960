"""Decides how each column of a training table is read: as numbers, dates, a category or text.

Where text could be several things, the column is read as each of them, and the trees choose.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cluster.workers import Workers
from gpuboost.runtime.hashing import spread_sample
from gpuboost.tables import columns
from gpuboost.tables.fields import CONSTANT, EMPTY, IDS, OTHER, UNSEEN, Field, Reading
from gpuboost.tables.parsing import guessing, spellings
from gpuboost.tables.parsing.dictionaries import (
    FEW_LEVELS,
    Dictionary,
    pooled,
    read_dictionary,
    tidied,
)
from gpuboost.tables.parsing.forms import Unreadable
from gpuboost.tables.parsing.guessing import Guess
from gpuboost.tables.parsing.sampling import Sampler
from gpuboost.tables.reader import Reader, rows_of
from gpuboost.tables.sources import Source
from gpuboost.tables.tokens import RULE, Vocabulary
from gpuboost.tables.values import Kind

_RARE_FRACTION = 0.1  # with more rows alone in their level, new levels are to be expected
_WORDS_OF_A_NAME = 4  # longer texts that occur once will not come again, and are not stored
_MEASURED_TEXTS = 200
_Detected = tuple[Field, np.ndarray | None]  # with the rows' codes, if it is read as a category


class _Type(NamedTuple):
    """What a column's cells are, before any text is read."""

    kind: Kind | None  # None for text
    zoned: bool | None = None


class KindDetector:
    """Examines the columns of a training table, and makes a `Field` for each.

    Only the rows that `kept` marks count. All workers must call each method together.
    """

    def __init__(self, source: Source, kept: np.ndarray | None, workers: Workers) -> None:
        self.source, self.kept, self.workers = source, kept, workers
        self.reader = Reader(source)
        self.sampler = Sampler(source, kept, workers)
        self._usual = Reading(missing=source.declared.missing)

    def fields(
        self, names: Mapping[int, str], declared: Mapping[int, Kind], monotone: Collection[int] = ()
    ) -> dict[int, _Detected]:
        """Return by position the field of each column in `names`, with its rows' codes or None.

        `declared` has the kinds that the user chose. A `monotone` column is read only as ordered
        values, if it has an order.
        """
        types = self._types({c: name for c, name in names.items() if c not in declared})
        text_columns = [c for c in types if types[c].kind is None]
        plain = guessing.guess_plain(self.source, text_columns, self.kept, self.workers)
        found: dict[int, _Detected] = {}
        evidence: dict[int, list[str]] = {}  # of the columns whose form is still to be settled
        for c, name in names.items():
            kind, zoned = _Type(declared[c]) if c in declared else types[c]
            if c in plain:
                kind, evidence[c] = plain[c].kind, plain[c].evidence
            field = Field(name, kind or "text", reading=self._usual, zoned=zoned)
            if kind == "category" and c in monotone and c in self.source.level_orders:
                found[c] = replace(field, kind="ordinal", levels=self.source.level_orders[c]), None
            elif kind == "category":
                found[c] = self._category(name, self._dictionary(c))
            elif kind == "text":
                found[c] = self.sampler.text(c, field), None
            elif kind == "vector":
                found[c] = self.sampler.vector(c, field), None
            elif kind is not None:
                found[c] = field, None
            elif recognised := self.sampler.recognised(c, field):
                found[c] = recognised, None
            else:
                found[c], guess = self._of_text(c, field, c in monotone)
                if guess.kind == found[c][0].kind != "category":
                    evidence[c] = guess.evidence
        unsettled = {c: (found[c][0], texts) for c, texts in evidence.items()}
        for c, field in self._with_forms(unsettled, names).items():
            found[c] = field, found[c][1]
            if field.kind == "number" and c in plain and plain[c].surveys:
                mark = self.reader.choose(field, plain[c].evidence, last_try=True).form
                self.source.keep_numbers(c, [one.numbers(mark) for one in plain[c].surveys])
        return found

    def guess(self, column: int, name: str) -> Guess:
        """Return what most of one column holds or spells."""
        kind = self._types({column: name})[column].kind
        if kind is not None:
            return Guess(kind, [])
        plain = guessing.guess_plain(self.source, [column], self.kept, self.workers)
        return plain.get(column) or guessing.guess(self._dictionary(column), self.source)

    def number(self, column: int, name: str, guess: Guess) -> Field:
        """Return the field of a column that must hold numbers, such as a target."""
        field = Field(name, "number", reading=self._usual)
        if guess.kind != "number" or not guess.evidence:
            return field
        return self._with_forms({column: (field, guess.evidence)}, [column])[column]

    def _of_text(self, column: int, field: Field, monotone: bool) -> tuple[_Detected, Guess]:
        dictionary = self._dictionary(column)
        guess = guessing.guess(dictionary, self.source)
        if guess.kind == "category":
            return self._of_words(field, dictionary), guess
        return self._of_values(column, field, dictionary, guess, monotone), guess

    def _of_words(self, field: Field, dictionary: Dictionary) -> _Detected:
        """Read a column that spells no values as a category if its texts repeat, and as free text
        if they share words."""
        dictionary = self._tidied(dictionary, self._usual)
        vocabulary = self.sampler.vocabulary_of_levels(dictionary.texts, field)
        if not vocabulary.tokens:
            return self._category(field.name, dictionary)
        field = replace(field, vocabularies=(vocabulary,))
        if dictionary.is_of_ids:
            return field, None
        repeats, is_closed = dictionary.counts > 1, _is_closed(dictionary)
        if _are_sentences(dictionary.texts.filter(~repeats).drop_null()):
            dictionary = pooled(dictionary, repeats)
        kinds: list[Kind] = ["category", "text"] if is_closed else ["text", "category"]
        return _with_levels(field, dictionary, closed=False).read_as(kinds), dictionary.codes

    def _of_values(
        self, column: int, field: Field, dictionary: Dictionary, guess: Guess, monotone: bool
    ) -> _Detected:
        """Read a column that mostly spells numbers or times.

        Its strays also become levels of a category, and so do all its values if they may be labels,
        as postal codes are.
        """
        field = replace(field, kind=guess.kind)
        if guess.may_be_codes and not monotone and guessing.are_serial_numbers(dictionary):
            return self._category(field.name, dictionary)
        has_codes = guess.may_be_codes and not dictionary.is_of_ids
        if not guess.strays and (monotone or not has_codes):
            return field, None
        dictionary = tidied(dictionary, self._usual.missing_words())
        if not guess.strays:
            # The form is not settled as a value's is, since a category refuses no text.
            field = replace(field, reading=field.reading.with_form(guess.kind, guess.form))
            field = _with_levels(field, dictionary, _is_closed(dictionary))
            return field.read_as(["category", guess.kind]), dictionary.codes
        strays = pa.array([*map(spellings.cleaned, guess.strays)], pa.large_string()).unique()
        field = replace(field, closed=len(strays) <= FEW_LEVELS)
        if monotone:
            field, codes = replace(field, levels=tuple(strays[:FEW_LEVELS].to_pylist())), None
        else:
            field, codes = self._beside_strays(field, dictionary, strays, has_codes)
        self.reader.warn_of_stray(field, *self._first(guess.strays, column))
        return field, codes

    def _beside_strays(
        self, field: Field, dictionary: Dictionary, strays: pa.Array, has_codes: bool
    ) -> _Detected:
        """Add a category to a value's field, and free text if the strays have words."""
        vocabulary = self.sampler.vocabulary_of_levels(strays, field)
        is_stray = pc.is_in(dictionary.texts, strays).to_numpy(zero_copy_only=False)
        stray_keeps_level = (dictionary.counts > 1) | field.closed
        dictionary = pooled(dictionary, np.where(is_stray, stray_keeps_level, has_codes))
        field = _with_levels(field, dictionary, field.closed)
        if vocabulary.tokens:
            field = replace(field, also=("category", "text"), vocabularies=(vocabulary,))
        else:
            field = replace(field, also=("category",))
        return field, dictionary.codes

    def extended(self, field: Field, column: int, learns_words: bool) -> _Detected:
        """Return the field of a continued fit, with the levels and the tokens that are new."""
        codes, new_words = None, Vocabulary()
        if "text" in field.kinds:
            (new_words,) = self.sampler.text(column, field).vocabularies
        if field.is_category:
            reading = field.reading
            if field.value_kind:
                dictionary = tidied(self._dictionary(column), reading.missing_words())
            else:
                dictionary = self.levels(column, reading)
            if learns_words and field.kinds == ("category",):
                new_words = self.sampler.vocabulary_of_levels(dictionary.texts, field)
            field, codes = self._with_new_levels(field, dictionary)
        if field.vocabularies:
            field = replace(field, vocabularies=(field.vocabularies[-1].extended(new_words),))
        elif new_words.tokens:
            field = replace(field, also=("text",), vocabularies=(new_words,), closed=False)
        if field.vocabularies and not field.vocabularies[0].tokens:
            others = [kind for kind in field.kinds if kind != "text"]
            field = field.read_as(others) if others else replace(field, unused=IDS)
        return field, codes

    def _with_new_levels(self, field: Field, dictionary: Dictionary) -> _Detected:
        """Add the levels that are new to a field.

        If it has the level `OTHER`, the earlier trees read new texts as that, so none is added.
        """
        codes = self.reader.codes_of(field, dictionary.texts)
        if not dictionary.is_of_ids and OTHER not in field.codes:
            new = np.flatnonzero(codes == UNSEEN)
            codes[new] = len(field.levels) + np.arange(len(new))
            field = replace(field, levels=(*field.levels, *dictionary.texts.take(new).to_pylist()))
        return field, np.append(codes, np.int32(UNSEEN))[dictionary.codes]

    def levels(self, column: int, reading: Reading) -> Dictionary:
        """Return a column's dictionary, with a file's texts tidied as `reading` says."""
        return self._tidied(self._dictionary(column), reading)

    def _dictionary(self, column: int) -> Dictionary:
        return read_dictionary(self.source, column, self.kept, self.workers)

    def _tidied(self, dictionary: Dictionary, reading: Reading) -> Dictionary:
        if self.source.typed:
            return dictionary
        return tidied(dictionary, reading.missing_words(spellings.MISSING_LEVELS))

    def _types(self, names: Mapping[int, str]) -> dict[int, _Type]:
        """Join the types of all slices, so that it does not matter how the table is divided."""
        by_worker = self.workers.gather(self._own_types(names))
        found = {}
        for c in names:
            types = [one for theirs in by_worker for one in theirs.get(c, ())]
            kind = columns.joined_kind({one.kind for one in types} or {"number"})
            zoned = next((one.zoned for one in types if one.zoned is not None), None)
            found[c] = _Type(kind, zoned if kind == "datetime" else None)
        return found

    def _own_types(self, names: Mapping[int, str]) -> dict[int, list[_Type]]:
        """Return the different types of each column's slices, where those hold any value.

        Columns that are known to hold numbers are left out, which may save a pass over the table.
        """
        own: dict[int, list[_Type]] = {}
        unknown = [c for c in names if c not in self.source.declared_numbers]
        if not unknown or self.source.is_matrix:
            return own
        for piece in self.source.slices(unknown):
            for c, column in zip(unknown, piece, strict=True):
                kind = columns.kind_of(column, names[c])
                its = _Type(kind, columns.is_zoned(column) if kind == "datetime" else None)
                if its not in own.setdefault(c, []) and not columns.is_empty(column):
                    own[c].append(its)
        return own

    def _category(self, name: str, dictionary: Dictionary) -> _Detected:
        """Return the field and the codes of a category, marked unused if it is ids or constant."""
        dictionary = self._tidied(dictionary, self._usual)
        field = Field(name, "category", reading=self._usual)
        if dictionary.is_of_ids:
            return replace(field, unused=IDS), np.full(self.source.n_rows, UNSEEN, np.int32)
        field = _with_levels(field, dictionary, _is_closed(dictionary))
        if len(field.levels) <= 1:
            field = replace(field, unused=EMPTY if field.levels in ((), (None,)) else CONSTANT)
        return field, dictionary.codes

    def _with_forms(
        self, texts: Mapping[int, tuple[Field, list[str]]], judged: Collection[int]
    ) -> dict[int, Field]:
        """Return each field with the decimal mark or the date format that its table shows."""
        found: dict[int, Field] = {}
        for last_try in (False, True):
            if last_try and len(found) < len(texts):
                self._consult_others(judged)
            for c, (field, evidence) in texts.items():
                if c in found:
                    continue
                try:
                    found[c] = self._with_form(field, evidence, last_try)
                except Unreadable as fault:
                    if last_try or not fault.forms:
                        raise self._explained(fault, c, field) from None
        if self.reader.forms.shown & {".", ","} == {","}:  # whole numbers may be grouped later
            for c, field in found.items():
                if field.kind == "number":
                    found[c] = replace(field, reading=field.reading._replace(decimal=","))
        return found

    def _with_form(self, field: Field, evidence: list[str], last_try: bool) -> Field:
        form, _, needed = self.reader.choose(field, evidence, last_try)
        if field.kind == "datetime":
            reading = field.reading._replace(date_format=form or None)
            return replace(field, reading=reading, zoned=spellings.has_zone(evidence[0]))
        if field.kind != "number" or not needed:
            return field
        # A point is what a number is read with anyway, unless it has a comma.
        if self.source.declared.decimal or any("," in text for text in evidence):
            return replace(field, reading=field.reading._replace(decimal=form))
        return field

    def _consult_others(self, judged: Collection[int]) -> None:
        """Parse a file's other columns, whose forms may settle one that is in doubt."""
        if self.source.typed:
            return
        for c, name in enumerate(self.source.names or ()):
            if c not in judged:
                with suppress(ValueError, Unreadable):
                    guess = self.guess(c, name)
                    is_in_doubt = guess.may_be_codes and not guess.strays
                    if guess.evidence and not is_in_doubt:
                        self.reader.choose(Field(name, guess.kind), guess.evidence, last_try=False)

    def _first(self, texts: Sequence[str], column: int) -> tuple[str, str]:
        """Return the first of some texts in a column, and its place for a message."""
        own, first_row = None, 0
        for (piece,) in self.source.slices([column]):
            if rows := rows_of(texts, piece):
                cell = piece[rows[0]]
                text = cell if isinstance(cell, str) else cell.as_py()
                own = text, self.source.place(first_row + rows[0])
                break
            first_row += len(piece)
        return next(filter(None, self.workers.gather(own)), (texts[0], ""))

    def _explained(self, fault: Unreadable, column: int, field: Field) -> ValueError:
        _, place = self._first([fault.text], column)
        return fault.explained(field.name, field.kind, place, self.source.origin is not None)


def _are_sentences(texts: pa.Array) -> bool:
    sample = texts.take(spread_sample(0, len(texts), _MEASURED_TEXTS)).to_pylist()
    return sum(len(RULE.words(text)) for text in sample) > _WORDS_OF_A_NAME * len(sample)


def _is_closed(dictionary: Dictionary) -> bool:
    """Tell whether so few levels occur only once that new ones are not to be expected."""
    counts = dictionary.counts
    return bool(np.count_nonzero(counts == 1) <= _RARE_FRACTION * counts.sum())


def _with_levels(field: Field, dictionary: Dictionary, closed: bool) -> Field:
    levels = tuple(dictionary.texts.to_numpy(zero_copy_only=False))
    return replace(field, levels=levels, closed=closed)
