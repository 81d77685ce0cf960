"""Parses one text as a number, a date, a time of day or a duration.

A *form* is a choice that text leaves open: a decimal mark, or the format of a date.
"""

import datetime as dt
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np

from gpuboost.tables import values
from gpuboost.tables.values import Kind

# In lower case. They include all that pandas takes for missing.
MISSING_LEVELS = (
    *("", "na", "n/a", "#n/a", "#na", "#n/a n/a", "<na>", "nan", "-nan", "none", "null", "\\n"),
    *("1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"),
)
MISSING_LABELS = tuple(word for word in MISSING_LEVELS if word != "none")  # which may be a class
MISSING_VALUES = (*MISSING_LEVELS, "-", "--", ".", "?", "nat")  # as categories, these are levels
BOOLEANS = {"true": 1.0, "false": 0.0}
ISO = ""  # the form that every date may take
_DAY_FORMATS = (
    *(mark.join(order) for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y")) for mark in "/.-"),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
    *("%b %Y", "%B %Y"),
)
FORMS: dict[Kind, tuple[str, ...]] = {
    "number": (".", ","),
    "datetime": (ISO, *_DAY_FORMATS),
    "time": (ISO,),
    "duration": (ISO,),
}
LONGEST_VALUE = 400  # characters; longer text spells none
WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # all that `strip` removes

_SPACES = " '\u2019\u00a0\u202f"  # that may stand between thousands
_CURRENCY = (
    "$\u00a2-\u00a5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20c0\ufdfc\uffe0\uffe1\uffe5\uffe6"
)
_CURRENCY_SIGN = re.compile(rf"\s*[{_CURRENCY}]\s*")
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{2,3}})*[{other}{_SPACES}]\d{{3}})?"
        rf"([{mark}]\d*)?(e[+-]?\d+)?|inf|infinity)"
    )
    for mark, other in (".,", ",.")
}
_TO_PLAIN = {mark: str.maketrans(mark, ".", other + _SPACES) for mark, other in (".,", ",.")}
# The no-break space, and the full-width forms that East Asian keyboards type.
_TO_ASCII = {0xA0: 0x20} | {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_BETWEEN_PARTS = str.maketrans("[],", "   ")
_TIME_LIKE = re.compile(r"\d{4}|\d\D+\d|\d day")
_MONTH = re.compile(r"(1[5-9]|2[01])\d\d-\d\d")
_DATE_KEY = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d+))?)? ?([ap]m)?", re.IGNORECASE)
_DAY_AND_CLOCK = re.compile(r"(.+?),?[ T](\d\d?:\d\d.*)")
_ZONE = re.compile(r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$")
_SPAN = re.compile(r"(?:(-?\d+) days?,? ?)?(?:([+-]?)(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
_WITH_UNIT = re.compile(r"[^\d\s]{0,3} ?[+-]?\d[\d.,]* ?[^\d.,]{1,12}")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def cleaned(text: str) -> str:
    """Normalise Unicode and white space, so that texts that look the same are equal."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\r\n", "\n").strip()


def is_missing(text: str, words: tuple[str, ...]) -> bool:
    """Tell whether a text is one of the lower-case `words` for a missing value."""
    return text.strip().lower() in words


def has_zone(text: str) -> bool:
    """Tell whether a time ends in a zone, such as Z or +01:00."""
    return _ZONE.search(text.strip()) is not None


def has_unit(text: str) -> bool:
    """Tell whether a text is a number with a unit, such as "12 kg"."""
    return len(text) <= LONGEST_VALUE and _WITH_UNIT.fullmatch(text) is not None


def parse(text: str, kind: Kind, form: str) -> float | None:
    """Return the number, or the seconds, that a text spells in a form, or None if it does not."""
    text = text.strip()
    if len(text) > LONGEST_VALUE:
        return None
    text = text if text.isascii() else text.translate(_TO_ASCII)
    try:
        return _PARSERS[kind](text, form)
    except (ValueError, OverflowError, re.error):
        return None


def fits(text: str, kind: Kind, forms: Iterable[str]) -> bool:
    """Tell whether text spells a value in any of the forms. Most words are turned away quickly."""
    if kind != "number" and not _TIME_LIKE.search(text):
        return False
    return any(parse(text, kind, form) is not None for form in forms)


def listed_numbers(text: str) -> list[float]:
    """Parse a list or an array as Python prints it. Raise a ValueError for other text."""
    text = text.strip()
    if not (text.startswith("[") and text.endswith("]")):
        raise ValueError(text)
    return [float(part) for part in text.translate(_BETWEEN_PARTS).split()]


def level_key(text: str) -> str:
    """Return one spelling for all the texts that a file reader may turn a level into.

    For example, "007", "7" and "7.0" all give "7".
    """
    text = cleaned(text)
    if text.lower() in BOOLEANS:
        return str(int(BOOLEANS[text.lower()]))
    if len(text) > LONGEST_VALUE or text[:1].isalpha():
        return text
    if text.isdecimal():
        return str(int(text))
    if _PLAIN_NUMBER.fullmatch(text):
        number = float(text)
        if number % 1 and abs(number) < 2**24 and float(np.float32(number)) == number:
            number = float(str(np.float32(number)))  # the digits that were meant
        return values.level(number) or text
    if _MONTH.match(text):
        with suppress(ValueError, OverflowError):
            return values.level(dt.datetime.fromisoformat(text)) or text
    return text


def is_date_key(text: str) -> bool:
    """Tell whether text is what `level_key` makes of a date."""
    return _DATE_KEY.fullmatch(text) is not None


def ascii_form(character: str) -> str:
    """Return the ASCII character that has the same role in a number, or else the character."""
    character = character.translate(_TO_ASCII)
    if character.isdecimal():
        return str(int(character))
    if character in _SPACES:
        return " " if character.isspace() else "'"
    return "$" if _CURRENCY_SIGN.fullmatch(character) else character.replace("\u2212", "-")


def _number(text: str, mark: str) -> float:
    """Parse a number, which may have thousands marks, a currency sign or a per cent sign."""
    text = text.lower()
    if text in BOOLEANS:
        return BOOLEANS[text]
    if not _NUMBERS[mark].fullmatch(text):
        text = _CURRENCY_SIGN.sub("", text.replace("\u2212", "-"), count=1)
        if text.startswith("(") and text.endswith(")"):
            text = "-" + text[1:-1]
        if text.endswith("%"):
            text = text[:-1].rstrip() + "e-2"
        if not _NUMBERS[mark].fullmatch(text):
            raise ValueError(text)
    return float(text.translate(_TO_PLAIN[mark]))


def _instant(text: str, form: str) -> float:
    if form != ISO:
        with suppress(ValueError):
            return values.seconds(_formatted(text, form), "datetime")
    if _MONTH.fullmatch(text):
        text += "-01"
    moment = dt.datetime.fromisoformat(text.replace(" UTC", "Z"))
    return values.seconds(moment, "datetime")


def _formatted(text: str, form: str) -> dt.datetime:
    """Parse a date in a format. A time of day may follow, if the format has none."""
    match = None if "%M" in form else _DAY_AND_CLOCK.fullmatch(text)
    if match is None:
        return _day(text, form)
    return dt.datetime.combine(_day(match[1], form), _clock(match[2]))


@lru_cache(1 << 12)
def _day(text: str, form: str) -> dt.datetime:
    return dt.datetime.strptime(text, form)


def _clock(text: str) -> dt.time:
    match = _CLOCK.fullmatch(text)
    if match is None:
        if text[2:3] != ":":
            raise ValueError(text)
        return dt.time.fromisoformat(text)
    hour, minute, second, fraction, half = match.groups("")
    hours = int(hour)
    if half:
        if not 1 <= hours <= 12:
            raise ValueError(text)
        hours = hours % 12 + (12 if half.lower() == "pm" else 0)
    return dt.time(hours, int(minute), int(second or 0), int(fraction[:6].ljust(6, "0")))


def _time(text: str, _form: str) -> float:
    return values.seconds(_clock(text), "time")


def _duration(text: str, _form: str) -> float:
    match = _SPAN.fullmatch(text)
    if match is None or not text:
        raise ValueError(text)
    days, sign, hours, minutes, seconds = match.groups("0")
    clock = dt.timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
    return values.seconds(dt.timedelta(int(days)) + (-clock if sign == "-" else clock), "duration")


_PARSERS: dict[Kind, Callable[[str, str], float]] = {
    "number": _number,
    "datetime": _instant,
    "time": _time,
    "duration": _duration,
}
