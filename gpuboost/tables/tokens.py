"""Cuts free text into tokens: its words and symbols, and pairs of neighbouring ones."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, repeat

import numpy as np

from gpuboost.runtime.threads import lazy
from gpuboost.tables.sparse import CSR, build_csr, empty_csr

LEAST_TEXTS = 5  # a token of fewer different texts could identify one
MOST_TOKENS = 50_000
Ranges = tuple[tuple[int, int], ...]  # of code points, each with its first and its last


def _ranges(listed: str) -> Ranges:
    """Parse hexadecimal code points and ranges of them, such as "21 3a-40"."""
    ends = (entry.split("-") for entry in listed.split())
    return tuple((int(both[0], 16), int(both[-1], 16)) for both in ends)


def _in_brackets(ranges: Ranges) -> str:
    return "".join(f"\\U{first:08x}-\\U{last:08x}" for first, last in ranges)


@dataclass(frozen=True)
class TokenRule:
    """How a text is cut into words, after NFKC normalisation and case folding.

    A character among the `singles` is a word by itself. Any other among the `separators` is
    dropped. Each unbroken sequence of the remaining characters is a word.
    """

    separators: Ranges
    singles: Ranges

    @lazy
    def _word(self) -> re.Pattern[str]:
        singles = _in_brackets(self.singles)
        return re.compile(f"[^{_in_brackets(self.separators)}{singles}]+|[{singles}]")

    def words(self, text: str) -> list[str]:
        """Return a text's words in order."""
        return self._word.findall(unicodedata.normalize("NFKC", text).casefold())


# Spaces, control characters and punctuation.
_SEPARATORS = _ranges("0-2f 3a-40 5b-60 7b-bf 60c 61b 61f 964-965 1680 2000-206f 3000-303f")
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, so each character is a word.
_UNSPACED = _ranges("e00-eff 1000-109f 1780-17ff 3040-30ff 3400-9fff")
# Of ASCII, all but the full stop, the comma, quotes and the underscore; then currencies and signs.
_SYMBOLS = _ranges("21 23-26 28-2b 2d 2f 3a-40 5b-5e 7b-7e a2-a7 a9 ae b0-b1 d7 f7 20a0-20cf")
_EMOJI = _ranges("2190-2bff 1f000-1faff")  # with arrows, mathematical signs and shapes
_STYLES = _ranges("fe00-fe0f")  # which only choose how the emoji before them is drawn
RULE = TokenRule(_SEPARATORS + _STYLES, _SYMBOLS + _EMOJI + _UNSPACED)
RULE_OF_FORMAT_2 = TokenRule(_SEPARATORS, _ranges("21 3f") + _UNSPACED)  # those files store no rule
_LONE = "".join(f"{chr(first)}-{chr(last)}" for first, last in _UNSPACED + _EMOJI)
SEVERAL_WORDS = rf"\S\s+\S|[{_LONE}]{{2}}"  # a regular expression that Arrow takes too


def learn_vocabulary(texts: Iterable[str]) -> "Vocabulary":
    """Collect the tokens that several different texts share. A pair has a space between."""
    distinct = [line.split() for line in {" ".join(RULE.words(text)) for text in texts}]
    counts = Counter(chain.from_iterable(map(set, distinct)))
    common = {word for word, count in counts.items() if count >= LEAST_TEXTS}
    for words in distinct:
        counts.update({" ".join(pair) for pair in pairwise(words) if common.issuperset(pair)})
    if not any(LEAST_TEXTS <= count < len(distinct) for count in counts.values()):
        return Vocabulary()  # no token tells one text from another, as in "store 1", "store 2"
    ranked = sorted(
        (-count, " " in token, token) for token, count in counts.items() if count >= LEAST_TEXTS
    )
    return Vocabulary(tuple(sorted(token for _, _, token in ranked[:MOST_TOKENS])))


@dataclass(frozen=True)
class Vocabulary:
    """The tokens that a model knows of one text column, and the rule that finds them."""

    tokens: tuple[str, ...] = ()
    rule: TokenRule = RULE

    def extended(self, new: "Vocabulary") -> "Vocabulary":
        """Return the vocabulary for the trees that a continued fit adds."""
        if set(new.tokens) <= set(self.tokens):
            return self
        both = {*self.tokens, *new.tokens}
        if self.rule != new.rule or len(both) > MOST_TOKENS:
            return new
        return Vocabulary(tuple(sorted(both)), self.rule)

    @lazy
    def _places(self) -> dict[str, int]:
        return {token: place for place, token in enumerate(self.tokens)}

    @lazy
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs' keys, ascending, and their places among the tokens."""
        places, pairs = self._places, [(-1, -1)]
        for token, place in places.items():
            first, _, second = token.partition(" ")
            if first in places and second in places:
                pairs.append((places[first] * len(self.tokens) + places[second], place))
        keys, pair_places = np.array(sorted(pairs)).T.copy()
        return keys, pair_places

    def terms(self, texts: Sequence[str | None]) -> CSR:
        """Return a (texts, tokens) int8 CSR matrix that marks each text's known tokens.

        A mark is 256 / sqrt(their number), up to 127, so that long texts weigh no more than short
        ones.
        """
        size = len(self.tokens)
        if not size:
            return empty_csr(len(texts), 0, np.int8)
        pair_keys, pair_places = self._pairs
        words_of = self.rule.words
        lines = [[*words_of(text or ""), ""] for text in texts]  # no pair spans the empty word
        known = map(self._places.get, chain.from_iterable(lines), repeat(-1))
        words = np.fromiter(known, np.int64)
        rows = np.arange(len(lines)).repeat([len(line) for line in lines])
        firsts, seconds = words[:-1], words[1:]
        keys = np.where(np.minimum(firsts, seconds) < 0, -1, firsts * size + seconds)
        at = pair_keys.searchsorted(keys, "right") - 1
        pairs = np.where(pair_keys[at] == keys, pair_places[at], -1)
        tokens = np.concatenate([words, pairs])
        rows = np.concatenate([rows, rows[:-1]])
        cells = np.sort((rows << 32 | tokens)[tokens >= 0])
        cells = cells[np.diff(cells, prepend=-1) > 0]
        starts = cells.searchsorted(np.arange(len(lines) + 1) << 32)
        counts = starts[1:] - starts[:-1]
        sizes = np.clip(np.rint(256 / np.sqrt(np.maximum(counts, 1))), 1, 127).astype(np.int8)
        return build_csr(sizes.repeat(counts), cells & 0xFFFFFFFF, starts, size)
