"""Whole columns of text at Arrow's speed.

Cells of one plain *shape* are read alike by every rule, so one of them can stand for all.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.data import columns
from gpuboost.data.text import spellings
from gpuboost.runtime.jit import inline, jit

# Shapes: digits alone; with a point or a comma; the same, where it could mark thousands.
_WHOLE, _POINT, _COMMA, _POINT_OR_GROUP, _COMMA_OR_GROUP, _EMPTY, _OTHER = range(7)
_ZERO, _NINE, _PERIOD, _COMMA_SIGN, _PLUS, _MINUS, _LOWER_E, _UPPER_E = b"09.,+-eE"
_EXACT_DIGITS = 15  # a float64 holds any whole number of so many
_ISO_START = re.compile(r"\d{4}-\d\d-\d\d")
_NO_TEXT = pa.scalar(None, pa.large_string())
_TO_FLOAT = pc.CastOptions(pa.float64())


class Digits(NamedTuple):
    """What plain cells spell that their numbers would lose."""

    odd: bool  # a leading zero, or more digits than a float holds
    end_in_zero: bool  # after two decimals or more
    fewest_decimals: int
    most_decimals: int


def may_be_codes(parts: Sequence[Digits]) -> bool:
    odd, end_in_zero, fewest, most = zip(*parts, strict=True)
    return any(odd) or (any(end_in_zero) and min(fewest) < max(most))


class Survey(NamedTuple):
    texts: pa.Array
    shapes: np.ndarray  # by cell
    counts: list[int]  # by shape
    witnesses: list[str]  # a cell of each plain shape
    digits: Digits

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
        """The distinct cells of no plain shape, and each such cell's place among them."""
        return columns.distinct(self.texts.filter(self.is_other))

    def numbers(self, mark: str) -> np.ndarray:
        """Of the plain cells, whose witnesses must fit the decimal mark; NaN for the others."""
        texts, counts = self.texts, self.counts
        if counts[_OTHER] or counts[_EMPTY] > texts.null_count:
            texts = pc.if_else(self.is_plain, texts, _NO_TEXT)
        if mark == "," and counts[_POINT_OR_GROUP]:
            texts = pc.replace_substring(texts, ".", "")
        if counts[_COMMA] or counts[_COMMA_OR_GROUP]:
            texts = pc.replace_substring(texts, ",", "." if mark == "," else "")
        return pc.call_function("cast", [texts], _TO_FLOAT).to_numpy(zero_copy_only=False)


def survey(texts: pa.Array, trimmed: bool = False) -> Survey:
    _, offsets, content = texts.buffers()
    ends = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    shapes, tallies = np.empty(len(texts), np.uint8), np.zeros((2, _OTHER + 1), np.int64)
    digits = _scan(ends, np.frombuffer(content or b"", np.uint8), shapes, tallies)
    counts, lasts = tallies.tolist()
    if 2 * counts[_OTHER] > len(texts) and not trimmed:
        return survey(pc.ascii_trim_whitespace(texts), trimmed=True)
    if texts.null_count > counts[_EMPTY]:  # Arrow lets a null hide any bytes
        return survey(texts.fill_null(""), trimmed)
    witnesses = [texts[lasts[shape]].as_py() for shape in range(_EMPTY) if counts[shape]]
    return Survey(texts, shapes, counts, witnesses, Digits(*digits))


def iso_instants(texts: pa.Array, missing_words: tuple[str, ...]) -> np.ndarray | None:
    """Seconds since 1970, if all that is not missing is ISO 8601 with a day."""
    first = first_text(texts, missing_words)
    if first is None or not _ISO_START.match(first):
        return None
    kind = pa.timestamp("us", "UTC" if spellings.has_zone(first) else None)
    try:
        moments = pc.if_else(are_words(texts, missing_words), _NO_TEXT, texts).cast(kind)
    except pa.ArrowInvalid:
        return None
    return columns.numbers(moments, "datetime", "")


def are_words(texts: pa.Array, words: tuple[str, ...]) -> pa.Array:
    return pc.is_in(pc.ascii_lower(texts), pa.array(words, pa.large_string()))


def first_text(texts: pa.Array, missing_words: tuple[str, ...]) -> str | None:
    """The first that is not missing."""
    for cells in (texts[:1], texts):
        for cell in pc.unique(cells) if len(cells) > 1 else cells:
            if cell.is_valid and not spellings.is_missing(cell.as_py(), missing_words):
                return cell.as_py()
    return None


@inline
def _digits_end(content: np.ndarray, at: int, end: int) -> int:
    while at < end and _ZERO <= content[np.uint64(at)] <= _NINE:
        at += 1
    return at


@jit
def _scan(ends: np.ndarray, content: np.ndarray, shapes: np.ndarray, tallies: np.ndarray) -> tuple:
    """Fill each cell's shape, and for each shape its count and its last cell. Returns `Digits`."""
    odd_digits = ends_in_zero = False
    fewest_decimals, most_decimals = spellings.LONGEST_VALUE, 0
    for cell in range(len(shapes)):
        begin, end, shape = ends[cell], ends[cell + 1], _EMPTY
        if end > begin:
            start = begin + (content[begin] == _MINUS)
            at = _digits_end(content, start, end)
            n_digits, shape = at - start, _WHOLE
            leads_with_zero = n_digits > 0 and content[start] == _ZERO
            if at == end:
                odd_digits |= n_digits > _EXACT_DIGITS or (leads_with_zero and n_digits > 1)
            elif content[at] == _PERIOD or content[at] == _COMMA_SIGN:
                shape, first = _POINT if content[at] == _PERIOD else _COMMA, at + 1
                at = _digits_end(content, first, end)
                if at - first == 3 and n_digits <= 3 and not leads_with_zero:
                    shape += _POINT_OR_GROUP - _POINT
                if at == end:
                    ends_in_zero |= at - first > 1 and content[at - 1] == _ZERO
                    fewest_decimals = min(fewest_decimals, at - first)
                    most_decimals = max(most_decimals, at - first)
            if at + 1 < end and (content[at] == _LOWER_E or content[at] == _UPPER_E):
                first = at + 1 + (content[at + 1] == _MINUS or content[at + 1] == _PLUS)
                if 0 < end - first <= 2:
                    at = _digits_end(content, first, end)
            if at < end or not n_digits or end - begin > 40:
                shape = _OTHER
        shapes[cell] = shape
        tallies[0, shape] += 1
        tallies[1, shape] = cell
    return odd_digits, ends_in_zero, fewest_decimals, most_decimals
