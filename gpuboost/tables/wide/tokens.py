"""Free text as tokens: its words, and pairs of neighbouring words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise, repeat

import numpy as np

from gpuboost.tables.wide.entries import Entries, listed

LEAST_TEXTS = 5  # a token of fewer different texts could identify one
MOST_TOKENS = 50_000
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, so each character is a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_BREAKS = r"\s\x00-/:-@\[-`{-\xbf\u060c\u061b\u061f\u0964\u0965\u2000-\u206f\u3000-\u303f"
_WORD = re.compile(rf"[^{_BREAKS}{_UNSPACED}]+|[!?{_UNSPACED}]")
_LETTER, _DIGIT = re.compile(r"[^\W_]"), re.compile(r"\d")
_UNSPACED_PAIR = re.compile(rf"[{_UNSPACED}]{{2}}")


def words_of(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def count_prose(text: str) -> int:
    """About how many words a text has, without numbers and codes."""
    spaced = [word for word in text.split() if not _DIGIT.search(word) and _LETTER.search(word)]
    return len(spaced) + len(_UNSPACED_PAIR.findall(text))


def common_tokens(texts: Iterable[str]) -> tuple[str, ...]:
    """In order. A pair is its words with a space between."""
    distinct = [line.split() for line in {" ".join(words_of(text)) for text in texts}]
    counts = Counter(chain.from_iterable(map(set, distinct)))
    common = {word for word, count in counts.items() if count >= LEAST_TEXTS}
    for words in distinct:
        counts.update({" ".join(pair) for pair in pairwise(words) if common.issuperset(pair)})
    ranked = sorted(
        (-count, " " in token, token) for token, count in counts.items() if count >= LEAST_TEXTS
    )
    return tuple(sorted(token for _, _, token in ranked[:MOST_TOKENS]))


class Vocabulary:
    def __init__(self, tokens: Sequence[str]) -> None:
        self.size = len(tokens)
        self._places = {token: place for place, token in enumerate(tokens)}
        pairs = [(-1, -1)]
        for token, place in self._places.items():
            first, _, second = token.partition(" ")
            if first in self._places and second in self._places:
                pairs.append((self._places[first] * self.size + self._places[second], place))
        self._pair_keys, self._pair_places = np.array(sorted(pairs)).T.copy()

    def terms(self, texts: Sequence[str | None]) -> Entries:
        """A row's known tokens, each with the value 256 / sqrt(their number), up to 127."""
        lines = [[*words_of(text or ""), ""] for text in texts]  # no pair spans the empty word
        known = map(self._places.get, chain.from_iterable(lines), repeat(-1))
        words = np.fromiter(known, np.int64)
        rows = np.arange(len(lines)).repeat([len(line) for line in lines])
        firsts, seconds = words[:-1], words[1:]
        keys = np.where(np.minimum(firsts, seconds) < 0, -1, firsts * self.size + seconds)
        at = self._pair_keys.searchsorted(keys, "right") - 1
        pairs = np.where(self._pair_keys[at] == keys, self._pair_places[at], -1)
        tokens = np.concatenate([words, pairs])
        rows = np.concatenate([rows, rows[:-1]])
        cells = np.sort((rows << 32 | tokens)[tokens >= 0])
        cells = cells[np.diff(cells, prepend=-1) > 0]
        starts = cells.searchsorted(np.arange(len(lines) + 1) << 32)
        counts = starts[1:] - starts[:-1]
        sizes = np.clip(np.rint(256 / np.sqrt(np.maximum(counts, 1))), 1, 127).astype(np.int8)
        return listed(sizes.repeat(counts), cells & 0xFFFFFFFF, starts, self.size)
