"""Describes how a model reads one column: its kind, its levels and the format of its text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypedDict

import numpy as np

from gpuboost.runtime.threads import lazy
from gpuboost.tables.parsing import spellings
from gpuboost.tables.tokens import Vocabulary
from gpuboost.tables.values import CALENDAR, Kind

UNSEEN = -1  # the code of a level that training never met
OTHER = "<other values>"  # in a column that has this level, it stands for all that have none
# The reasons why a column is unused. Those in RULES are found before any tree is grown.
EMPTY = "it is empty"
CONSTANT = "it has one value"
IDS = "its values hardly repeat, as ids do"
RARE = "it is 0 in all but a few rows of a very wide table"
NOT_SPLIT_ON = "no tree splits on it"
RULES = (EMPTY, CONSTANT, IDS, RARE)
_INPUTS: dict[Kind, Sequence[str]] = {"category": (), "datetime": CALENDAR, "text": ("length",)}
_WITHOUT_ORDER = ("category", "text", "vector")


class Reading(NamedTuple):
    """How a column's text is parsed, as training found or the user declared.

    None leaves a choice open.
    """

    decimal: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] | None = None  # in lower case, in place of the usual words

    def overruled(self, other: "Reading") -> "Reading":
        """Return this reading, with every choice that `other` makes taken from `other`."""
        if other == (None, None, None):
            return self
        given = {key: value for key, value in other._asdict().items() if value is not None}
        return self._replace(**given)

    def form(self, kind: Kind) -> str | None:
        """Return the decimal mark for a number, or the format for a date, if it is known."""
        return {"number": self.decimal, "datetime": self.date_format}.get(kind)

    def with_form(self, kind: Kind, form: str) -> "Reading":
        """Return the reading with this decimal mark or date format.

        A point is the default, and so is not recorded.
        """
        if kind == "number":
            return self._replace(decimal="," if form == "," else None)
        return self._replace(date_format=form or None)

    def missing_words(self, usual: tuple[str, ...] = spellings.MISSING_VALUES) -> tuple[str, ...]:
        """Return the words that mean a missing value: the declared ones, or else `usual`."""
        return usual if self.missing is None else ("", *self.missing)

    def missing_numbers(self) -> list[float]:
        """Return the declared missing words that are numbers, such as -999.

        Another library may have parsed them already, so they must be recognised as numbers too.
        """
        mark = self.decimal or "."
        found = (spellings.parse(word, "number", mark) for word in self.missing or ())
        return [number for number in found if number is not None]


class ColumnReport(TypedDict):
    """What `columns_` tells the user about one column."""

    name: str
    kind: Kind
    also: tuple[Kind, ...]  # further ways in which it is read
    used: bool
    reason: str | None  # why it is not
    levels: int | None
    decimal: str | None
    date_format: str | None
    missing: tuple[str, ...] | None


@dataclass(frozen=True)
class Field:
    """How a model reads one column of a table.

    The column is read as its `kind`. Text that could be several things is `also` read as those: as
    at most one kind of value, as a category, and as free text.
    """

    name: str
    kind: Kind
    # A category's levels by code, with None for "missing", or an ordinal's from the lowest.
    # For numbers or dates, the strays: the cells of training that spelled no value.
    levels: tuple[str | None, ...] = ()
    reading: Reading = Reading()  # noqa: RUF009
    unused: str | None = None  # the reason, if the column is not read
    zoned: bool | None = None  # whether its times had a zone
    closed: bool = False  # whether training gave no reason to expect new levels, or new strays
    exact: bool = False  # whether a typed value matches only the level that it spells exactly
    scales: tuple[tuple[float, float], ...] = ()  # of a vector: each component's centre and spread
    also: tuple[Kind, ...] = ()
    vocabularies: tuple[Vocabulary, ...] = ()  # of a text: one, and those that continued fits add

    def __getstate__(self) -> dict[str, object]:
        """Return the state without its caches, whose key None skops cannot save."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """All the kinds as which the column is read, the main one first."""
        return self.kind, *self.also

    @lazy
    def value_kind(self) -> Kind | None:
        """The kind under which each cell is one number, or None if the column has no such kind."""
        if self.kind not in _WITHOUT_ORDER:
            return self.kind
        return next((kind for kind in self.also if kind not in _WITHOUT_ORDER), None)

    @property
    def is_category(self) -> bool:
        """Whether the column gives a categorical input."""
        return self.kind == "category" or "category" in self.also

    @property
    def is_plain_number(self) -> bool:
        """Whether the column's only input is its numbers, unchanged."""
        return self.kind == "number" and not self.also and not self.reading.missing

    @property
    def input_names(self) -> Sequence[str]:
        """A name for each of the column's numeric inputs. A text's length comes last."""
        if self.kind == "vector":
            return [f"part {number}" for number in range(len(self.scales))]
        if not self.also:
            return _INPUTS.get(self.kind, ("",))
        of_value = () if self.value_kind is None else _INPUTS.get(self.value_kind, ("",))
        return (*of_value, *_INPUTS["text"]) if self.vocabularies else of_value

    @property
    def term_sizes(self) -> list[int]:
        """The number of terms in each of its inputs that have terms."""
        if self.kind == "vector":
            return [len(self.scales)]
        return [len(one.tokens) for one in self.vocabularies]

    def read_as(self, kinds: Sequence[Kind]) -> "Field":
        """Return the field with these kinds. It keeps its vocabularies only if text is one."""
        vocabularies = self.vocabularies if "text" in kinds else ()
        return replace(self, kind=kinds[0], also=tuple(kinds[1:]), vocabularies=vocabularies)

    @lazy
    def scale_table(self) -> np.ndarray:
        """A vector's `scales`, as an array of shape (components, 2)."""
        return np.array(self.scales)

    @lazy
    def codes(self) -> dict[str | None, int]:
        """The code of each level."""
        return {level: code for code, level in enumerate(self.levels)}

    @lazy
    def pools_values(self) -> bool:
        """Whether every number or date has the level `OTHER`, and only strays have their own."""
        kind = self.value_kind
        if kind not in spellings.FORMS or OTHER not in self.codes:
            return False
        forms = [*filter(None, [self.reading.form(kind)]), *spellings.FORMS[kind]]
        return not any(spellings.fits(level, kind, forms) for level in self.levels if level)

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
        """Return the column's entry in `columns_`."""
        decimal, date_format, missing = self.reading
        n_tokens = sum(len(one.tokens) for one in self.vocabularies)
        return ColumnReport(
            name=self.name,
            kind=self.kind,
            also=self.also,
            used=self.unused is None,
            reason=self.unused,
            levels=len(self.levels) or n_tokens or None,
            decimal=decimal,
            date_format=date_format,
            missing=missing,
        )

    def levels_like(self, key: str | None) -> list[str | None]:
        """Return the levels whose `level_key` is `key`."""
        respelled = self.respelled.get(key, ())
        return [key, *respelled] if key in self.codes else [*respelled]

    def code_like(self, text: str | None) -> int:
        """Return the code for a text that is not a level as it stands, but may be another spelling
        of one, as "9.0" is of "9"."""
        if text is not None and spellings.cleaned(text) in self.codes:
            return self.codes[spellings.cleaned(text)]
        key = None if text is None else spellings.level_key(text)
        if text is not None and not self.levels_like(key):
            key = None if spellings.is_missing(text, self.reading.missing_words()) else key
        return self.codes[None] if key is None and None in self.codes else self.code_of_key(key)

    def code_of_key(self, key: str | None) -> int:
        """Return the code of the one level that has a `level_key`, or else that of a new level."""
        found = self.levels_like(key)
        return self.codes[found[0]] if len(found) == 1 else self.codes.get(OTHER, UNSEEN)


class SharedFields(Sequence[Field]):
    """The fields of a loaded model, which are built on demand.

    Columns that are read alike share one `Field` until one of them is asked for, so that a model of
    a million hashed columns opens at once.
    """

    def __init__(self, names: list[str], distinct: list[Field], places: np.ndarray) -> None:
        self.names = names
        self.distinct = distinct  # without names
        self.places = places  # of each column among those
        self._named: dict[int, Field] = {}

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, column: int) -> Field:  # type: ignore[override]
        if column not in self._named:
            shared = self.distinct[self.places[column]]
            self._named[column] = replace(shared, name=self.names[column])
        return self._named[column]

    def __iter__(self) -> Iterator[Field]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return repr(tuple(self))
