"""Parses whole columns of numbers and ISO dates, without visiting each cell in Python.

A *plain* cell is digits, perhaps with a sign, one decimal mark and an exponent. Plain cells fall
into a few *shapes*, such as 12, 1.5 and 1,234. Every rule reads the cells of one shape alike, so
one *witness* of each shape can stand for them all.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.runtime.jit import inline, jit
from gpuboost.tables import columns
from gpuboost.tables.parsing import spellings

# Shapes: digits alone; with a point or a comma; the same, where it could mark thousands.
_WHOLE, _POINT, _COMMA, _POINT_OR_GROUP, _COMMA_OR_GROUP, _EMPTY, _OTHER = range(7)
_ZERO, _PERIOD, _COMMA_SIGN, _PLUS, _MINUS, _LOWER_E, _UPPER_E = b"0.,+-eE"
_EXACT_DIGITS = 15  # a float64 holds any whole number of so many
_POWERS = np.array([float(10**power) for power in range(23)])  # which it holds too
_ISO_START = re.compile(r"\d{4}-\d\d-\d\d")
_UNTIDY = r"^ | $|[^ -~]"  # the only texts that `spellings.cleaned` may change
_NO_TEXT = pa.scalar(None, pa.large_string())
_TO_FLOAT = pc.CastOptions(pa.float64())


class Digits(NamedTuple):
    """What a column's digits show that its numbers would not, such as the zeros of 007."""

    odd: bool  # a leading zero, or more digits than a float holds
    end_in_zero: bool  # after two decimals or more
    fewest_decimals: int
    most_decimals: int


def may_be_codes(parts: Sequence[Digits]) -> bool:
    """Tell from the `Digits` of a column's slices whether its numbers may really be labels."""
    odd, end_in_zero, fewest, most = zip(*parts, strict=True)
    return any(odd) or (any(end_in_zero) and min(fewest) < max(most))


class Survey(NamedTuple):
    """The result of one pass over a column of text: each cell's shape, and its number."""

    texts: pa.Array
    shapes: np.ndarray  # by cell
    counts: list[int]  # by shape
    witnesses: list[str]  # a cell of each plain shape
    digits: Digits
    # The plain cells' numbers if their marks are decimal. None unless all are short.
    decimals: np.ndarray | None

    @property
    def n_other(self) -> int:
        return self.counts[_OTHER]

    @property
    def is_other(self) -> np.ndarray:
        return self.shapes == _OTHER

    @property
    def is_plain(self) -> np.ndarray:
        return self.shapes < _EMPTY

    def others(self) -> tuple[pa.Array, np.ndarray]:
        """Return the distinct cells that are not plain, and each such cell's index in them."""
        return columns.distinct(self.texts.filter(self.is_other))

    def numbers(self, mark: str) -> np.ndarray:
        """Return the plain cells' numbers under a decimal mark, and NaN for the other cells.

        The witnesses must fit that mark.
        """
        texts, counts = self.texts, self.counts
        n_grouped = counts[_POINT_OR_GROUP if mark == "," else _COMMA_OR_GROUP]
        if self.decimals is not None and not n_grouped:
            return self.decimals
        if counts[_OTHER] or counts[_EMPTY] > texts.null_count:
            texts = pc.if_else(self.is_plain, texts, _NO_TEXT)
        if mark == "," and counts[_POINT_OR_GROUP]:
            texts = pc.replace_substring(texts, ".", "")
        if counts[_COMMA] or counts[_COMMA_OR_GROUP]:
            texts = pc.replace_substring(texts, ",", "." if mark == "," else "")
        return pc.call_function("cast", [texts], _TO_FLOAT).to_numpy(zero_copy_only=False)


def survey(texts: pa.Array, trimmed: bool = False) -> Survey:
    """Find the shape of each cell of a text column, and parse the plain ones."""
    _, offsets, content = texts.buffers()
    ends = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    characters = np.frombuffer(content or b"", np.uint8)
    shapes = np.empty(len(texts), np.uint8)
    tallies = np.zeros((2, _OTHER + 1), np.int64)
    decimals = np.empty(len(texts))
    *digits, are_short = _scan(ends, characters, shapes, tallies, decimals)
    counts, lasts = tallies.tolist()
    if 2 * counts[_OTHER] > len(texts) and not trimmed:
        return survey(pc.ascii_trim_whitespace(texts), trimmed=True)
    if texts.null_count > counts[_EMPTY]:  # Arrow lets a null hide any bytes
        return survey(texts.fill_null(""), trimmed)
    witnesses = [texts[lasts[shape]].as_py() for shape in range(_EMPTY) if counts[shape]]
    return Survey(
        texts, shapes, counts, witnesses, Digits(*digits), decimals if are_short else None
    )


def iso_instants(texts: pa.Array, missing_words: tuple[str, ...]) -> np.ndarray | None:
    """Return seconds since 1970, or None unless every present cell is an ISO 8601 date."""
    first = first_text(texts, missing_words)
    if first is None or not _ISO_START.match(first):
        return None
    kind = pa.timestamp("us", "UTC" if spellings.has_zone(first) else None)
    try:
        moments = pc.if_else(are_words(texts, missing_words), _NO_TEXT, texts).cast(kind)
    except pa.ArrowInvalid:
        return None
    return columns.numbers(moments, "datetime", "")


def look_like_iso(texts: pa.Array) -> np.ndarray:
    """Mark the texts that begin like 2024-01-31."""
    found = pc.match_substring_regex(texts, f"^{_ISO_START.pattern}")
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def are_words(texts: pa.Array, words: tuple[str, ...]) -> pa.Array:
    """Mark the texts that are among some lower-case words, whatever their own case."""
    return pc.is_in(pc.ascii_lower(texts), pa.array(words, pa.large_string()))


def are_untidy(texts: pa.Array, missing_words: tuple[str, ...]) -> pa.Array:
    """Mark the texts that cleaning may change, and the missing words."""
    untidy = pc.or_(pc.match_substring_regex(texts, _UNTIDY), are_words(texts, missing_words))
    return untidy.fill_null(False)


def first_text(texts: pa.Array, missing_words: tuple[str, ...]) -> str | None:
    """Return the first text that is not missing, or None."""
    for cells in (texts[:1], texts):  # mostly the first cell will do
        distinct = pc.unique(cells) if len(cells) > 1 else cells
        for cell in distinct:
            if cell.is_valid and not spellings.is_missing(cell.as_py(), missing_words):
                return cell.as_py()
    return None


@inline
def _digits(content: np.ndarray, at: int, end: int, number: int) -> tuple[int, int]:
    """Read the digits from `at` on. Return where they end, and `number` with them appended."""
    while at < end and np.uint8(content[np.uint64(at)] - _ZERO) < 10:
        number = 10 * number + (content[np.uint64(at)] - _ZERO)
        at += 1
    return at, number


@jit
def _scan(
    ends: np.ndarray,
    content: np.ndarray,
    shapes: np.ndarray,
    tallies: np.ndarray,
    decimals: np.ndarray,
) -> tuple:
    """Fill each cell's shape and number, and for each shape its count and its last cell.

    Returns `Digits`, and whether each number was one correctly rounded operation on exact floats.
    """
    odd_digits = ends_in_zero = False
    are_short = True
    fewest_decimals, most_decimals = spellings.LONGEST_VALUE, 0
    for cell in range(len(shapes)):
        begin, end = ends[cell], ends[cell + 1]
        shape = _EMPTY
        number = np.nan
        if end > begin:
            start = begin + (content[np.uint64(begin)] == _MINUS)
            at, whole = _digits(content, start, end, 0)
            shape = _WHOLE
            n_digits = at - start
            n_decimals = 0
            exponent = 0
            leads_with_zero = (n_digits > 0) & (content[np.uint64(min(start, end - 1))] == _ZERO)
            if at == end:
                odd_digits |= n_digits > _EXACT_DIGITS or (leads_with_zero and n_digits > 1)
            elif content[at] == _PERIOD or content[at] == _COMMA_SIGN:
                shape = _POINT if content[at] == _PERIOD else _COMMA
                first = at + 1
                at, whole = _digits(content, first, end, whole)
                n_decimals = at - first
                if (n_decimals == 3) & (n_digits <= 3) & (not leads_with_zero):
                    shape += _POINT_OR_GROUP - _POINT
                if at == end:
                    ends_in_zero |= (n_decimals > 1) & (content[np.uint64(at - 1)] == _ZERO)
                    fewest_decimals = min(fewest_decimals, n_decimals)
                    most_decimals = max(most_decimals, n_decimals)
            if at + 1 < end and (content[at] == _LOWER_E or content[at] == _UPPER_E):
                first = at + 1 + (content[at + 1] == _MINUS or content[at + 1] == _PLUS)
                if 0 < end - first <= 2:
                    at, exponent = _digits(content, first, end, 0)
                    exponent = -exponent if content[first - 1] == _MINUS else exponent
            exponent -= n_decimals
            if at < end or not n_digits or end - begin > 40:
                shape = _OTHER
            elif n_digits + n_decimals > _EXACT_DIGITS or abs(exponent) >= len(_POWERS):
                are_short = False
            else:
                number = whole * _POWERS[exponent] if exponent > 0 else whole / _POWERS[-exponent]
                number *= 1 - 2 * (start - begin)  # the sign, without a branch
        shapes[cell], decimals[cell] = shape, number
        tallies[0, shape] += 1
        tallies[1, shape] = cell
    return odd_digits, ends_in_zero, fewest_decimals, most_decimals, are_short
