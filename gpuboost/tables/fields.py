"""One column as a model remembers it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np

from gpuboost.runtime.threads import lazy
from gpuboost.tables.parsing import spellings
from gpuboost.tables.values import CALENDAR, Kind
from gpuboost.tables.wide.tokens import Vocabulary

UNSEEN = -1  # the code of a level that training never met
# Why a column is not read. Rules leave out all but the last.
EMPTY = "it is empty"
CONSTANT = "it has one value"
IDS = "its values hardly repeat, as ids do"
RARE = "it is 0 in all but a few rows of a very wide table"
NOT_SPLIT_ON = "no tree splits on it"
RULES = (EMPTY, CONSTANT, IDS, RARE)
_PARTS: dict[Kind, Sequence[str]] = {"category": (), "datetime": CALENDAR, "text": ("length",)}


class Reading(NamedTuple):
    """What training saw of a column's text, or was told. None leaves a choice open."""

    decimal: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] | None = None  # in lower case, in place of the usual words

    def overruled(self, other: "Reading") -> "Reading":
        given = {key: value for key, value in other._asdict().items() if value is not None}
        return self._replace(**given)

    def form(self, kind: Kind) -> str | None:
        return {"number": self.decimal, "datetime": self.date_format}.get(kind)

    def missing_words(self, usual: tuple[str, ...] = spellings.MISSING_VALUES) -> tuple[str, ...]:
        return usual if self.missing is None else ("", *self.missing)

    def missing_numbers(self) -> list[float]:
        """Such as -999, which another reader will have made a number."""
        mark = self.decimal or "."
        found = (spellings.parse(word, "number", mark) for word in self.missing or ())
        return [number for number in found if number is not None]


class ColumnReport(TypedDict):
    name: str
    kind: Kind
    used: bool
    reason: str | None  # why it is not
    levels: int | None
    decimal: str | None
    date_format: str | None
    missing: tuple[str, ...] | None


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    levels: tuple[str | None, ...] = ()  # by code, with None for "missing"; or a text's tokens
    reading: Reading = Reading()  # noqa: RUF009
    unused: str | None = None  # the reason, if the column is not read
    zoned: bool | None = None  # whether its times had a zone
    closed: bool = False  # whether training gave no reason to expect new levels
    exact: bool = False  # whether a typed value matches only the level that it spells exactly
    scales: tuple[tuple[float, float], ...] = ()  # of a vector: each part's centre and spread

    def __getstate__(self) -> dict[str, object]:
        """Without the caches, whose key None skops cannot save."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def parts(self) -> Sequence[str]:
        """A name for each of its numeric inputs."""
        if self.kind == "vector":
            return [f"part {number}" for number in range(len(self.scales))]
        return _PARTS.get(self.kind, ("",))

    @property
    def n_terms(self) -> int:
        return len(self.scales) if self.kind == "vector" else len(self.levels)

    @lazy
    def scale_table(self) -> np.ndarray:
        return np.array(self.scales)

    @lazy
    def vocabulary(self) -> Vocabulary:
        return Vocabulary([token for token in self.levels if token])

    @lazy
    def codes(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @lazy
    def respelled(self) -> dict[str | None, list[str]]:
        """The levels that are not their own `level_key`, by that key; None for missing words."""
        found: dict[str | None, list[str]] = {}
        words = self.reading.missing_words(spellings.MISSING_LEVELS)
        for level in self.levels:
            if level is not None:
                key = None if spellings.is_missing(level, words) else spellings.level_key(level)
                if key != level:
                    found.setdefault(key, []).append(level)
        return found

    def report(self) -> ColumnReport:
        decimal, date_format, missing = self.reading
        return ColumnReport(
            name=self.name,
            kind=self.kind,
            used=self.unused is None,
            reason=self.unused,
            levels=len(self.levels) or None,
            decimal=decimal,
            date_format=date_format,
            missing=missing,
        )

    def levels_like(self, key: str | None) -> list[str | None]:
        respelled = self.respelled.get(key, ())
        return [key, *respelled] if key in self.codes else [*respelled]

    def code_like(self, text: str | None) -> int:
        """For what is no level as it stands: the code of the one level that it may spell."""
        if text is not None and spellings.cleaned(text) in self.codes:
            return self.codes[spellings.cleaned(text)]
        found = [] if text is None else self.levels_like(spellings.level_key(text))
        if not found and (text is None or spellings.is_missing(text, self.reading.missing_words())):
            found = [None] if None in self.codes else self.levels_like(None)
        return self.codes[found[0]] if len(found) == 1 else UNSEEN
