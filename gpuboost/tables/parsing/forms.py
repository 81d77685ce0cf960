"""Chooses a text column's *form*: its decimal mark, or its date format."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuboost.tables.fields import Reading
from gpuboost.tables.parsing import spellings
from gpuboost.tables.parsing.spellings import FORMS, ISO
from gpuboost.tables.values import Kind

_OPTIONS = {"number": "--decimal", "datetime": "--date-format"}


class Unreadable(Exception):
    """Raised for a text that fits no form, or that two `forms` read differently."""

    def __init__(self, text: str, forms: Sequence[str] = ()) -> None:
        self.text, self.forms = text, forms

    def explained(self, name: str, kind: Kind, place: str, has_options: bool) -> ValueError:
        """Return the error for the user. `has_options` says that the command line is in use."""
        found = f"Column {name!r} holds {self.text[:60]!r}{place}"
        option = _OPTIONS.get(kind) if has_options else None
        if self.forms:
            choices = " or ".join(f"{option} '{form}'" for form in self.forms)
            cure = f"Add {choices}" if option else f"Convert the column to a {kind} type first"
            return ValueError(f"{found}, which can be read in two ways. {cure}.")
        cures = ["Correct it"]
        if has_options:
            cures.append("name it with --missing")
        if option:
            cures.append(f"set {option}")
        return ValueError(f"{found}, where a {kind} is expected. {', or '.join(cures)}.")


class Chosen(NamedTuple):
    """The form that was chosen for some texts, and the numbers that they spell in it."""

    form: str
    numbers: list[float]  # of the texts
    needed: bool  # whether they fit no other form as well


class Forms:
    """Remembers the forms that fit one table, so that a column keeps one from batch to batch."""

    def __init__(self) -> None:
        self._open: dict[str, Sequence[str]] = {}  # by column
        self.shown: set[str] = set()  # forms that some column has needed

    def read(
        self,
        name: str,
        kind: Kind,
        texts: Sequence[str],
        readings: tuple[Reading, Reading],
        last_try: bool,
    ) -> Chosen:
        """Choose the form of a column's texts and parse them, or raise `Unreadable`.

        `readings` are the model's, whose form is preferred, and the user's. The next choice is a
        form that other columns have needed. So a column in doubt gets a `last_try` after the
        others, in which 1.234 is taken to have a decimal point.
        """
        known, declared = (reading.form(kind) for reading in readings)
        found: dict[str, list[float]] = {}
        misfits = []
        for form in self._open.get(name) or _candidates(kind, known, declared):
            numbers = _parsed(texts, kind, form)
            if len(numbers) < len(texts):
                misfit = texts[len(numbers)]
                if strays_among([misfit], kind, readings):  # on which every other form would fail
                    raise Unreadable(misfit)
                misfits.append(len(numbers))
            elif form == ISO:  # which every other form reads alike
                return Chosen(form, numbers, False)
            else:
                found[form] = numbers
        if not found:
            raise Unreadable(texts[max(misfits)])
        form = known if known in found else self._settled(found, texts, last_try)
        agreeing = [one for one in found if found[one] == found[form]]
        self._open[name] = agreeing
        if len(found) == 1:
            self.shown.add(form)
        return Chosen(form, found[form], kind == "datetime" or len(agreeing) == 1)

    def _settled(self, found: dict[str, list[float]], texts: Sequence[str], last_try: bool) -> str:
        first, *others = [form for form in found if form in self.shown] or found
        for other in others:
            for text, one, two in zip(texts, found[first], found[other], strict=True):
                if one != two and not (last_try and first == "." and "," not in text):
                    raise Unreadable(text, (first, other))
        return first


def strays_among(texts: Sequence[str], kind: Kind, readings: Sequence[Reading]) -> list[str]:
    """Return the texts that spell no value in any form.

    One that fits only another form, such as 12/25/2019 among days that come first, is no stray:
    it shows that the cells around it may be misread.
    """
    likeliest = filter(None, (reading.form(kind) for reading in readings))
    forms = [*likeliest, *FORMS[kind]]
    return [text for text in texts if not spellings.fits(text, kind, forms)]


def _candidates(kind: Kind, known: str | None, declared: str | None) -> Sequence[str]:
    if declared is not None:
        return [declared]
    if kind != "datetime" or known is None:
        return FORMS[kind]
    swapped = known.replace("%d", "\0").replace("%m", "%d").replace("\0", "%m")
    return [ISO, known, *(form for form in FORMS[kind] if form not in (ISO, known, swapped))]


def _parsed(texts: Sequence[str], kind: Kind, form: str) -> list[float]:
    """Return the numbers that the texts spell, up to the first text that does not fit."""
    numbers = []
    for text in texts:
        number = spellings.parse(text, kind, form)
        if number is None:
            break
        numbers.append(number)
    return numbers
