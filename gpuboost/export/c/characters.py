"""Selects the Unicode tables that an exported model needs to read strings as Python does.

Any character can change a free text's length or its words, so a model that reads one gets whole
maps, of about 100 kB. A category only asks whether a string is one of its levels, so it gets the
maps of those characters alone that can turn into a level's.
"""

import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import accumulate, chain

from gpuboost.export.c.code import CCode, GrowingArray, Range
from gpuboost.tables.parsing import spellings
from gpuboost.tables.tokens import Ranges

_Map = Mapping[str, str]
_HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)  # which the evaluator composes by arithmetic
_UNCHANGING = ("Cn", "Co", "Cs")  # the categories of unassigned, private and surrogate code points


class Characters:
    """Collects the characters that a model's columns need, and writes their Unicode tables."""

    def __init__(self) -> None:
        self.reads_text = False
        self.reads_numbers = False
        self.in_levels: set[str] = set()
        self.in_missing_words: set[str] = set()
        self._bounds = GrowingArray()

    def add_set(self, ranges: Ranges) -> Range:
        """Store a set of characters as the ascending code points at which it begins and ends."""
        bounds: list[int] = []
        for first, last in sorted(ranges):
            if bounds and first <= bounds[-1]:
                bounds[-1] = max(bounds[-1], last + 1)
            else:
                bounds += first, last + 1
        return self._bounds.add(bounds)

    def write(self, source: CCode) -> None:
        """Declare the tables of characters in the C file."""
        spaces = self.add_set(tuple((ord(c), ord(c)) for c in spellings.WHITE_SPACE))
        keys, values, ranges = GrowingArray(), [], {}
        for name, mapping in self._maps().items():
            ordered = sorted(mapping)
            ranges[name] = keys.add(map(ord, ordered))
            values += [mapping[key] for key in ordered]
        source.ranges(white_space=spaces, **ranges)
        source.integers(
            character_bounds=self._bounds.values,
            unicode_keys=keys.values,
            unicode_starts=[0, *accumulate(map(len, values))],
            unicode_values=[*map(ord, chain.from_iterable(values))],
        )

    def _maps(self) -> dict[str, _Map]:
        has_levels = self.reads_text or bool(self.in_levels)
        canonical = _canonical_parts() if has_levels else {}
        classes = _combining_classes() if has_levels else {}
        if not self.reads_text:
            wanted = {*chain.from_iterable(canonical.get(c, c) for c in self.in_levels), *"\n "}
            canonical = {c: parts for c, parts in canonical.items() if wanted.issuperset(parts)}
            classes = {c: its for c, its in classes.items() if c in wanted}
        lower = _lower_case() if self.in_missing_words else {}
        return {
            "canonical_parts": canonical,
            "compatible_parts": _compatible_parts() if self.reads_text else {},
            "combining_classes": classes,
            "compositions": _compositions(canonical),
            "case_folding": _case_folding() if self.reads_text else {},
            "lower_case": {c: to for c, to in lower.items() if self.in_missing_words >= {*to}},
            "ascii_forms": _ascii_forms() if self.reads_numbers else {},
        }


def lower_case(text: str) -> str:
    """Return text as the evaluator lowers it. It takes a final sigma for any other."""
    return text.lower().replace("\u03c2", "\u03c3")


@cache
def _assigned() -> list[str]:
    """Return the characters beyond ASCII that a map may change."""
    characters = (chr(c) for c in range(0x80, sys.maxunicode + 1) if c not in _HANGUL_SYLLABLES)
    return [c for c in characters if unicodedata.category(c) not in _UNCHANGING]


def _changes(change: Callable[[str], str]) -> _Map:
    return {c: changed for c in _assigned() if (changed := change(c)) != c}


@cache
def _canonical_parts() -> _Map:
    return _changes(lambda c: unicodedata.normalize("NFD", c))


@cache
def _compatible_parts() -> _Map:
    """Return the NFKD decompositions that differ from the canonical ones."""
    compatible, canonical = _changes(lambda c: unicodedata.normalize("NFKD", c)), _canonical_parts()
    return {c: parts for c, parts in compatible.items() if parts != canonical.get(c)}


@cache
def _combining_classes() -> _Map:
    return {c: chr(its) for c in _assigned() if (its := unicodedata.combining(c))}


@cache
def _case_folding() -> _Map:
    return _changes(str.casefold)


@cache
def _lower_case() -> _Map:
    return _changes(lower_case)


@cache
def _ascii_forms() -> _Map:
    return _changes(spellings.ascii_form)


def _compositions(decomposing: Iterable[str]) -> _Map:
    """Return by second character each first one that composes with it, and then their result."""
    found: dict[str, str] = {}
    for c in decomposing:
        pair = "".join(chr(int(code, 16)) for code in unicodedata.decomposition(c).split())
        if len(pair) == 2 and unicodedata.normalize("NFC", pair) == c:
            found[pair[1]] = found.get(pair[1], "") + pair[0] + c
    return found
