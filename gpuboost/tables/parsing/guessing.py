"""Deciding from training data whether a column of text holds numbers, times or categories."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cluster.workers import Workers
from gpuboost.runtime.hashing import spread_sample
from gpuboost.runtime.threads import Threads
from gpuboost.tables import columns
from gpuboost.tables.parsing import bulk, spellings
from gpuboost.tables.parsing.dictionaries import Dictionary
from gpuboost.tables.parsing.forms import Unreadable
from gpuboost.tables.sources import Source
from gpuboost.tables.values import Kind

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


class _Finding(NamedTuple):
    """What one slice of a plain column shows."""

    kind: Kind
    evidence: list[str]
    has_words: bool  # for missing values
    digits: bulk.Digits


def guess_plain(
    source: Source, chosen: Sequence[int], kept: np.ndarray | None, workers: Workers
) -> dict[int, Guess]:
    """What `guess` would say of the commonest columns, without listing their values."""
    own, surveys = _own_findings(source, chosen, kept)
    by_worker = workers.gather(own)
    guesses = {}
    for c in chosen:
        if all(c in theirs for theirs in by_worker):
            findings = [finding for theirs in by_worker for finding in theirs[c]]
            if joined := _joined(findings, source.typed, surveys[c]):
                guesses[c] = joined
    return guesses


def _own_findings(
    source: Source, chosen: Sequence[int], kept: np.ndarray | None
) -> tuple[dict[int, list[_Finding]], dict[int, list[bulk.Survey]]]:
    """Slice by slice, for the columns that are plain in all of this worker's rows."""
    own: dict[int, list[_Finding]] = {c: [] for c in chosen}
    surveys: dict[int, list[bulk.Survey]] = {c: [] for c in chosen}
    if not chosen:
        return own, surveys
    words = source.declared.missing_words()
    keeps_surveys = source.keeps_numbers and kept is None
    threads = Threads()
    first = 0
    for piece in source.slices(chosen):
        n_rows = len(piece[0])
        rows = None if kept is None else kept[first : first + n_rows]
        first += n_rows
        texts = {c: columns.text_of(one) for c, one in zip(chosen, piece, strict=True) if c in own}
        cost = 10 * n_rows if n_rows > _THREADED_ROWS else 0
        found = threads.spread(_findings, len(texts), cost, list(texts.values()), rows, words)
        for c, (finding, survey) in zip(texts, chain(*found), strict=True):
            if finding is None:
                del own[c], surveys[c]
                continue
            own[c].append(finding)
            if survey and keeps_surveys:
                surveys[c].append(survey)
    return own, surveys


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
    by_column: list, rows: np.ndarray | None, words: tuple[str, ...], begin: int, end: int
) -> list[tuple[_Finding | None, bulk.Survey | None]]:
    found: list[tuple[_Finding | None, bulk.Survey | None]] = []
    for texts in by_column[begin:end]:
        if texts is None:
            found.append((None, None))
        else:
            survey = bulk.survey(texts if rows is None else texts.filter(rows))
            found.append((_plain(survey, words), survey))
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
            rivals = [form for form in forms if form != best and 2 * hits[form] >= len(probes)]
            if found := _as_kind(dictionary, source, kind, [best, *rivals]):
                return found
    return Guess("category", [])


def _count_fitting(texts: list[str], kind: Kind, form: str) -> int:
    """Text that is like no time is asked only whether it is a number, as true or inf."""
    asked = texts if kind == "number" else [text for text in texts if _TIME_LIKE.search(text)]
    return sum(spellings.parse(text, kind, form) is not None for text in asked)


def _as_kind(dictionary: Dictionary, source: Source, kind: Kind, forms: list[str]) -> Guess | None:
    survey = bulk.survey(dictionary.texts)
    words = source.declared.missing_words()
    is_plain = survey.is_plain if kind == "number" else np.zeros(len(survey.shapes), bool)
    evidence = [*survey.witnesses] if kind == "number" else []
    strays = []
    n_rows = int(dictionary.counts[dictionary.texts.null_count :].sum())
    n_values = int(is_plain.sum())
    n_missing = n_words = n_stray_rows = 0
    for text, count in _entries(dictionary, np.flatnonzero(~is_plain)):
        if spellings.is_missing(text, words):
            n_missing += 1
        elif any(spellings.parse(text, kind, form) is not None for form in forms):
            n_values += 1
            evidence.append(text)
        else:
            strays.append(text)
            if not _BOUND.fullmatch(text):
                n_words += 1
                n_stray_rows += count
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
        texts = dictionary.texts.take(some).to_pylist()
        for text, count in zip(texts, dictionary.counts[some].tolist(), strict=True):
            if text is not None:
                yield text, count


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
