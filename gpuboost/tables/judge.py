"""How each column of a training table is to be read."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost.cluster.workers import Workers
from gpuboost.tables import columns
from gpuboost.tables.fields import CONSTANT, EMPTY, IDS, UNSEEN, Field, Reading
from gpuboost.tables.parsing import guessing, spellings
from gpuboost.tables.parsing.dictionaries import Dictionary, read_dictionary, tidied
from gpuboost.tables.parsing.forms import Unreadable
from gpuboost.tables.reader import Reader, row_of
from gpuboost.tables.sources import Source
from gpuboost.tables.values import Kind
from gpuboost.tables.wide.samples import Sampler

_ID_REPEATS = 0.02  # the share of an id column's rows that may repeat another
_RARE_SHARE = 0.1  # with more rows alone in their level, new levels are to be expected
Judged = tuple[Field, np.ndarray | None]  # with the rows' codes, if it is categorical


class _Type(NamedTuple):
    """What a column's cells are, before any text is read."""

    kind: Kind | None  # None for text
    zoned: bool | None = None


class Judge:
    """Only the rows that `kept` marks count. All workers must call a method together."""

    def __init__(self, source: Source, kept: np.ndarray | None, workers: Workers) -> None:
        self.source, self.kept, self.workers = source, kept, workers
        self.reader = Reader(source)
        self.sampler = Sampler(source, kept, workers)
        self._usual = Reading(missing=source.declared.missing)

    def fields(self, names: Mapping[int, str], declared: Mapping[int, Kind]) -> dict[int, Judged]:
        """For the columns at the places that `names` has."""
        types = self._types({c: name for c, name in names.items() if c not in declared})
        text_columns = [c for c in types if types[c].kind is None]
        plain = guessing.guess_plain(self.source, text_columns, self.kept, self.workers)
        found: dict[int, Judged] = {}
        texts: dict[int, tuple[Field, list[str]]] = {}  # those that spell values; with evidence
        for c, name in names.items():
            kind, zoned = _Type(declared[c]) if c in declared else types[c]
            field = Field(name, kind or "text", reading=self._usual, zoned=zoned)
            dictionary, guess = None, None
            if kind is None:
                guess = plain.get(c)
                if guess is None:
                    if recognised := self.sampler.recognised(c, field):
                        found[c] = recognised, None
                        continue
                    dictionary, guess = self._guess(c, name)
                kind = guess.kind
            if kind == "category":
                found[c] = self._category(name, dictionary or self._dictionary(c))
            elif kind == "text":
                found[c] = self.sampler.text(c, field), None
            elif kind == "vector":
                found[c] = self.sampler.vector(c, field), None
            elif guess is None:
                found[c] = field, None
            else:
                texts[c] = Field(name, kind, reading=self._usual), guess.evidence
        for c, field in self._with_forms(texts, names).items():
            found[c] = field, None
            if field.kind == "number" and c in plain and plain[c].surveys:
                mark = self.reader.choose(field, plain[c].evidence, last_try=True).form
                self.source.keep_numbers(c, [one.numbers(mark) for one in plain[c].surveys])
        return {c: found[c] for c in names}

    def extended(self, field: Field, column: int) -> Judged:
        """A categorical field with the levels that are new in a column."""
        dictionary = self.levels(column, field.reading)
        codes = self.reader.codes_of(field, dictionary.texts)
        if not _are_ids(dictionary):
            new = np.flatnonzero(codes == UNSEEN)
            codes[new] = len(field.levels) + np.arange(len(new))
            field = replace(field, levels=(*field.levels, *dictionary.texts.take(new).to_pylist()))
        return field, np.append(codes, np.int32(UNSEEN))[dictionary.codes]

    def levels(self, column: int, reading: Reading) -> Dictionary:
        return self._tidied(self._dictionary(column), reading)

    def _dictionary(self, column: int) -> Dictionary:
        return read_dictionary(self.source, column, self.kept, self.workers)

    def _tidied(self, dictionary: Dictionary, reading: Reading) -> Dictionary:
        if self.source.typed:
            return dictionary
        return tidied(dictionary, reading.missing_words(spellings.MISSING_LEVELS))

    def _types(self, names: Mapping[int, str]) -> dict[int, _Type]:
        """The first rows that hold something other than numbers decide."""
        by_worker = self.workers.gather(self._own_types(names))
        found = {}
        for c in names:
            others = [theirs[c] for theirs in by_worker if theirs[c].kind != "number"]
            kind = others[0].kind if others else "number"
            zoned = next((one.zoned for one in others if one.zoned is not None), None)
            found[c] = _Type(kind, zoned)
        return found

    def _own_types(self, names: Mapping[int, str]) -> dict[int, _Type]:
        own = dict.fromkeys(names, _Type("number"))
        if not names or self.source.is_matrix:
            return own
        # A column of Python objects can look numeric in one slice and hold text in the next.
        undecided = _Type("number"), _Type("datetime")
        for piece in self.source.slices([*names]):
            for c, column in zip(names, piece, strict=True):
                if own[c] in undecided:
                    kind = columns.kind_of(column, names[c])
                    zoned = columns.is_zoned(column) if kind == "datetime" else None
                    own[c] = _Type(kind, zoned)
        return own

    def _guess(self, column: int, name: str) -> tuple[Dictionary, guessing.Guess]:
        dictionary = self._dictionary(column)
        try:
            return dictionary, guessing.guess(dictionary, self.source)
        except guessing.Stray as stray:
            error = self._explained(stray, column, Field(name, stray.kind))
            cure = "list it in cat_features"
            if self.source.origin:
                cure = f"add --categorical {name!r}"
            raise ValueError(f"{error} If the column's values are categories, {cure}.") from None

    def _category(self, name: str, dictionary: Dictionary) -> Judged:
        dictionary = self._tidied(dictionary, self._usual)
        field = Field(name, "category", reading=self._usual)
        if _are_ids(dictionary):
            return replace(field, unused=IDS), np.full(self.source.n_rows, UNSEEN, np.int32)
        levels = tuple(dictionary.texts.to_numpy(zero_copy_only=False))
        counts = dictionary.counts
        if len(levels) <= 1:
            field = replace(field, unused=EMPTY if levels in ((), (None,)) else CONSTANT)
        closed = bool(np.count_nonzero(counts == 1) <= _RARE_SHARE * counts.sum())
        return replace(field, levels=levels, closed=closed), dictionary.codes

    def _with_forms(
        self, texts: Mapping[int, tuple[Field, list[str]]], judged: Collection[int]
    ) -> dict[int, Field]:
        """Each field with the decimal mark or the date format that its table shows."""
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
        """Let a file's other columns show their forms."""
        if self.source.typed:
            return
        for c, name in enumerate(self.source.names or ()):
            if c not in judged:
                with suppress(ValueError, Unreadable):
                    plain = guessing.guess_plain(self.source, [c], self.kept, self.workers)
                    kind, evidence, _ = plain.get(c) or self._guess(c, name)[1]
                    if kind != "category":
                        self.reader.choose(Field(name, kind), evidence, last_try=False)

    def _explained(self, fault: Unreadable, column: int, field: Field) -> ValueError:
        place = ""
        first = 0
        for (piece,) in self.source.slices([column]):
            if (row := row_of(fault.text, piece)) >= 0:
                place = self.source.place(first + row)
                break
            first += len(piece)
        return fault.explained(field.name, field.kind, place, self.source.origin is not None)


def _are_ids(dictionary: Dictionary) -> bool:
    counts = dictionary.counts[dictionary.texts.null_count :]
    n_repeats = counts.sum() - len(counts)
    return len(counts) > guessing.FEW_LEVELS and n_repeats <= max(1, _ID_REPEATS * counts.sum())
