"""Deciding from training data whether a column of text holds numbers, times or categories."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cluster.workers import Workers
from gpuboost.data import columns
from gpuboost.data.sources import Source
from gpuboost.data.text import bulk, spellings
from gpuboost.data.text.dictionaries import Dictionary
from gpuboost.data.text.forms import Unreadable
from gpuboost.data.values import Kind
from gpuboost.runtime.hashing import spread_sample
from gpuboost.runtime.threads import Threads

FEW_LEVELS = 16  # so few different values may be categories, whatever they spell
_STRAY_WORDS = 3  # with more different words than this among values, a column is one of codes
_STRAY_SHARE = 0.05  # unless they are in no more of a file's rows than this
_PADDED_SHARE = 0.01  # leading zeros in fewer rows are slips of typing
_REPEATS = 5  # rows for each different value, from which on it may be a code
_THREADED_ROWS = 2_000  # with fewer, threads would only wait for each other's Python
_PROBED = 40  # different texts that rule out most kinds and forms before all are tried
_TIME_LIKE = re.compile(r"\d{4}|\d\D+\d|\d day")
_BOUND = re.compile(r"\s*[<>\u2264\u2265]=?\s*[\d.,]+\s*")  # a measurement off the scale


class Guess(NamedTuple):
    kind: Kind
    evidence: list[str]  # texts that show all that the column can of its form
    surveys: Sequence[bulk.Survey] = ()  # of all its slices, if the source keeps numbers


class Stray(Unreadable):
    """A word in a column that otherwise holds values of a kind."""

    def __init__(self, text: str, kind: Kind) -> None:
        super().__init__(text)
        self.kind = kind


def guess_plain(
    source: Source, chosen: Sequence[int], kept: np.ndarray | None, workers: Workers
) -> dict[int, Guess]:
    """What `guess` would say of the commonest columns, without listing their values."""
    words, first, threads = source.declared.missing_words(), 0, Threads()
    own: dict[int, list[_Finding]] = {c: [] for c in chosen}  # while a column is plain
    surveys: dict[int, list[bulk.Survey]] = {c: [] for c in chosen}
    for piece in source.slices(chosen) if chosen else ():
        rows = None if kept is None else kept[first : first + len(piece[0])]
        first += len(piece[0])
        cells = [
            (c, columns.text_of(column))
            for c, column in zip(chosen, piece, strict=True)
            if c in own
        ]
        cost = 10 * len(piece[0]) if len(piece[0]) > _THREADED_ROWS else 0
        found = threads.spread(_findings, len(cells), cost, cells, rows, words)
        for (c, _), (finding, survey) in zip(cells, chain(*found), strict=True):
            if finding is None:
                del own[c], surveys[c]
            else:
                own[c].append(finding)
                surveys[c] += [survey] if survey and source.keeps_numbers and kept is None else []
    by_worker = workers.gather(own)
    guesses = {
        c: _joined([one for theirs in by_worker for one in theirs[c]], source.typed, surveys[c])
        for c in chosen
        if all(c in theirs for theirs in by_worker)
    }
    return {c: one for c, one in guesses.items() if one}


class _Finding(NamedTuple):
    kind: Kind
    evidence: list[str]
    has_words: bool  # for missing values
    digits: bulk.Digits


def _joined(findings: list[_Finding], typed: bool, surveys: list[bulk.Survey]) -> Guess | None:
    kinds = {one.kind for one in findings if one.evidence}
    if len(kinds) != 1:
        return None
    if kinds == {"number"}:
        is_text_by_choice = typed and not any(one.has_words for one in findings)
        if is_text_by_choice or bulk.may_be_codes([one.digits for one in findings]):
            return None
    return Guess(kinds.pop(), [text for one in findings for text in one.evidence], surveys)


def _findings(
    cells: list, rows: np.ndarray | None, words: tuple[str, ...], begin: int, end: int
) -> list[tuple[_Finding | None, bulk.Survey | None]]:
    found: list[tuple[_Finding | None, bulk.Survey | None]] = []
    for _, texts in cells[begin:end]:
        survey = (
            None if texts is None else bulk.survey(texts if rows is None else texts.filter(rows))
        )
        found.append((survey and _plain(survey, words), survey))
    return found


def _plain(survey: bulk.Survey, words: tuple[str, ...]) -> _Finding | None:
    texts = survey.texts
    if survey.n_other and not survey.witnesses:
        if bulk.iso_instants(texts, words) is None:
            return None
        return _Finding("datetime", [bulk.first_text(texts, words) or ""], False, survey.digits)
    others = survey.others()[0] if survey.n_other else ()
    if len(others) > _PROBED or not all(spellings.is_missing(one.as_py(), words) for one in others):
        return None
    present = [text for text in survey.witnesses if not spellings.is_missing(text, words)]
    return _Finding("number", present, bool(survey.n_other), survey.digits)


def guess(dictionary: Dictionary, source: Source) -> Guess:
    """Raises `Stray` for a few words among values."""
    words = source.declared.missing_words()
    texts = dictionary.texts.drop_null()
    spread = texts.take(spread_sample(0, len(texts), _PROBED)).to_pylist()
    probes = [text for text in spread if not spellings.is_missing(text, words)]
    if not probes:
        return Guess("category" if spread and source.typed else "number", [])
    for kind in spellings.FORMS:
        declared = source.declared.form(kind)
        forms = spellings.FORMS[kind] if declared is None else (declared,)
        hits = {form: _count_fitting(probes, kind, form) for form in forms}
        best = max(hits, key=hits.__getitem__)
        if 2 * hits[best] >= len(probes):
            likely = [
                best,
                *(form for form in forms if form != best and 2 * hits[form] >= len(probes)),
            ]
            if found := _as_kind(dictionary, source, kind, likely):
                return found
    return Guess("category", [])


def _count_fitting(texts: list[str], kind: Kind, form: str) -> int:
    """Text that is like no time is asked only whether it is a number, as true or inf."""
    asked = texts if kind == "number" else [text for text in texts if _TIME_LIKE.search(text)]
    return sum(spellings.parse(text, kind, form) is not None for text in asked)


def _as_kind(dictionary: Dictionary, source: Source, kind: Kind, forms: list[str]) -> Guess | None:
    survey, words = bulk.survey(dictionary.texts), source.declared.missing_words()
    is_plain = survey.is_plain if kind == "number" else np.zeros(len(survey.shapes), bool)
    evidence = [*survey.witnesses] if kind == "number" else []
    strays = []
    n_rows = int(dictionary.counts[dictionary.texts.null_count :].sum())
    n_values, n_missing, n_stray_rows, n_words = int(is_plain.sum()), 0, 0, 0
    for text, count in _entries(dictionary, np.flatnonzero(~is_plain)):
        if spellings.is_missing(text, words):
            n_missing += 1
        elif any(spellings.parse(text, kind, form) is not None for form in forms):
            n_values += 1
            evidence.append(text)
        else:
            strays.append(text)
            if not _BOUND.fullmatch(text):
                n_words, n_stray_rows = n_words + 1, n_stray_rows + count
            if n_words > _STRAY_WORDS and (source.typed or n_stray_rows > _STRAY_SHARE * n_rows):
                return None
    if kind == "number":
        if _are_codes(dictionary, survey):
            return Guess("category", [])
        if source.typed:  # where text must show why a reader did not make it numbers
            unusual = (text.strip().lower() for text in evidence[len(survey.witnesses) :])
            is_marked = n_missing > 0 or any(text not in spellings.BOOLEANS for text in unusual)
            is_measured = n_values > FEW_LEVELS and _has_fractions(survey)
            has_bounds = len(strays) > n_words
            if not (is_measured or has_bounds or (is_marked and not strays)):
                return None
    if strays and n_values > FEW_LEVELS:
        raise Stray(strays[0], kind)
    present = [text for text in evidence if not spellings.is_missing(text, words)]
    return None if strays else Guess(kind, present)


def _entries(dictionary: Dictionary, places: np.ndarray) -> Iterator[tuple[str, int]]:
    for begin in range(0, len(places), 1_000):
        some = places[begin : begin + 1_000]
        texts, counts = dictionary.texts.take(some).to_pylist(), dictionary.counts[some].tolist()
        yield from (pair for pair in zip(texts, counts, strict=True) if pair[0] is not None)


def _has_fractions(survey: bulk.Survey) -> bool:
    return bool(_matching(survey.texts, r"[.,]\d*[1-9]|[eE]-").any())


def _matching(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _are_codes(dictionary: Dictionary, survey: bulk.Survey) -> bool:
    """Whether digits hold what a number would lose."""
    if not bulk.may_be_codes([survey.digits]):
        return False
    texts, counts = survey.texts, dictionary.counts
    n_rows = counts[survey.is_plain].sum()
    if counts[_matching(texts, r"^0\d+$")].sum() >= max(2, _PADDED_SHARE * n_rows):
        return True
    if n_rows < _REPEATS * survey.is_plain.sum():
        return False
    if _matching(texts, r"^\d{17,}$|^9\d{15}$").any():  # past a float64's whole numbers
        return True
    repeated = texts.filter(_matching(texts, r"^-?\d+[.,]\d+$") & (counts > 1))
    return len(pc.unique(pc.ascii_rtrim(repeated, "0"))) < len(repeated)
