"""Finds out whether most of a text column spells numbers, dates, times or durations."""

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
from gpuboost.tables.fields import Reading
from gpuboost.tables.parsing import bulk, spellings
from gpuboost.tables.parsing.dictionaries import FEW_LEVELS, Dictionary
from gpuboost.tables.sources import Source
from gpuboost.tables.values import Kind

_THREADED_ROWS = 2_000  # with fewer, threads would only wait for each other's Python
_PROBED = 40  # different texts that rule out most kinds and forms before all are tried
_VERSION_FORM = "%d.%m.%y"  # which 13.1.10 fits


class Guess(NamedTuple):
    """The kind of value that most of a text column spells, and the evidence for it."""

    kind: Kind  # "category" if most of the column spells no value
    evidence: list[str]  # texts that show all that the column can of its form
    surveys: Sequence[bulk.Survey] = ()  # of all its slices, if the source keeps numbers
    strays: Sequence[str] = ()  # the texts that spell no value, unless the column is mainly labels
    may_be_codes: bool = False  # whether the values may be labels, so that each deserves a level
    form: str = ""  # that fits most of them


class _Finding(NamedTuple):
    """What one slice of a plain column shows."""

    kind: Kind
    evidence: list[str]
    has_words: bool  # for missing values
    digits: bulk.Digits


def guess_plain(
    source: Source, chosen: Sequence[int], kept: np.ndarray | None, workers: Workers
) -> dict[int, Guess]:
    """Return guesses for those `chosen` columns that hold only plain numbers or only ISO dates.

    The result is that of `guess`, without the cost of listing the distinct texts.

    `benchmarks/reading.py` measures what this saves.
    """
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
    """Return a finding for each slice of the columns that are plain in all this worker's rows."""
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
    """Return the kind of value that most rows or most different texts spell, if there is one."""
    words = source.declared.missing_words()
    spread = spread_sample(0, len(dictionary.texts), _PROBED)
    ends = np.cumsum(dictionary.counts)
    of_rows = np.searchsorted(ends, spread_sample(0, int(ends[-1:].sum()), _PROBED), "right")
    samples = []
    for places in (spread, of_rows):
        texts = dictionary.texts.take(places).drop_null().to_pylist()
        samples.append([text for text in texts if not spellings.is_missing(text, words)])
    if not any(samples):
        has_words = dictionary.texts.null_count < len(dictionary.texts)
        return Guess("category" if has_words and source.typed else "number", [])
    best = Guess("category", [])
    for kind, forms in likely_forms(samples, source.declared).items():
        found = _as_kind(dictionary, source, kind, forms)
        if found and not found.strays:
            return found
        if found and (not best.strays or len(found.strays) < len(best.strays)):
            best = found
    return best


def likely_forms(samples: list[list[str]], declared: Reading) -> dict[Kind, list[str]]:
    """Return by kind the forms that fit a third of one of the samples, the likeliest first.

    A third leaves room for chance where a little over half of the column fits.
    """
    found = {}
    distinct = {text for sample in samples for text in sample}
    for kind, forms in spellings.FORMS.items():
        chosen = declared.form(kind)
        fractions = {}
        for form in forms if chosen is None else (chosen,):
            fitting = {text for text in distinct if spellings.fits(text, kind, [form])}
            fractions[form] = max(
                sum(text in fitting for text in sample) / max(1, len(sample)) for sample in samples
            )
        ranked = sorted(fractions, key=fractions.__getitem__, reverse=True)
        if likely := [form for form in ranked if 3 * fractions[form] >= 1]:
            found[kind] = likely
    return found


def _as_kind(dictionary: Dictionary, source: Source, kind: Kind, forms: list[str]) -> Guess | None:
    survey = bulk.survey(dictionary.texts)
    words = source.declared.missing_words()
    is_plain = survey.is_plain if kind == "number" else np.zeros(len(survey.shapes), bool)
    n_values, n_value_rows = int(is_plain.sum()), int(dictionary.counts[is_plain].sum())
    n_stray_rows, has_missing_words = 0, False
    spelled, strays = [], []  # of the texts that are no plain numbers
    all_forms = [*forms, *spellings.FORMS[kind]]
    for text, count in _entries(dictionary, np.flatnonzero(~is_plain)):
        if spellings.is_missing(text, words):
            has_missing_words = True
        elif spellings.fits(text, kind, all_forms):
            spelled.append(text)
            n_values, n_value_rows = n_values + 1, n_value_rows + count
        else:
            strays.append(text)
            n_stray_rows += count
    if strays and (n_values < 2 or (n_values <= len(strays) and n_value_rows <= n_stray_rows)):
        return None
    if kind != "number":
        bare = [text.strip() for text in spelled]
        if _are_seasons(bare):
            return None
        is_padded = (text.startswith("0") or ".0" in text[:-3] for text in bare)
        may_be_versions = forms[0] == _VERSION_FORM and not any(is_padded)
        may_be_codes = may_be_versions and source.declared.date_format is None
        return Guess(kind, spelled, (), () if may_be_codes else strays, may_be_codes, forms[0])
    is_marked = any(text.strip().lower() not in spellings.BOOLEANS for text in spelled)
    # Nothing shows why a frame's reader did not make numbers of it, so somebody chose text.
    is_text_by_choice = source.typed and not (has_missing_words or is_marked)
    is_in_doubt = bool(strays) or is_text_by_choice
    if is_in_doubt and not (survey.witnesses or is_marked):
        return None  # it spells only true and false
    is_measured = n_values > FEW_LEVELS and len(strays) <= FEW_LEVELS and _has_fractions(survey)
    may_be_codes = (is_in_doubt and not is_measured) or _numbers_lose_digits(dictionary, survey)
    witnesses = [text for text in survey.witnesses if not spellings.is_missing(text, words)]
    evidence = witnesses + spelled
    fit_a_form = (all(spellings.fits(one, kind, [form]) for one in evidence) for form in all_forms)
    # Sizes such as 6.5, 7,5 and XL fit no one form. They are labels, so none of them is a stray.
    if may_be_codes and strays and not any(fit_a_form):
        strays = []
    return Guess(kind, evidence, (), strays, may_be_codes, forms[0])


def _are_seasons(texts: list[str]) -> bool:
    """Tell whether all are like 2010-11, where the second number is the next year and no month."""
    return len(texts) > 1 and all(
        len(text) == len("2010-11") and text[:4].isdecimal() and text[4:] == _next_year(text[:4])
        for text in texts
    )


def _next_year(year: str) -> str:
    return f"-{(int(year) + 1) % 100:02}"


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


def _numbers_lose_digits(dictionary: Dictionary, survey: bulk.Survey) -> bool:
    """Tell whether digits hold what a number would lose, as 007 does, or 3.1 beside 3.10."""
    if not bulk.may_be_codes([survey.digits]):
        return False
    texts = survey.texts
    if _matching(texts, r"^0\d+$|^\d{17,}$|^9\d{15}$").any():  # a float64 holds up to 2**53
        return True
    repeated = texts.filter(_matching(texts, r"^-?\d+[.,]\d+$") & (dictionary.counts > 1))
    return len(pc.unique(pc.ascii_rtrim(repeated, "0"))) < len(repeated)


def are_serial_numbers(dictionary: Dictionary) -> bool:
    """Tell whether a column holds ids that zeros fill up to one length, such as 000123."""
    texts = dictionary.texts.drop_null()
    if not dictionary.is_of_ids or not texts[0].as_py().startswith("0"):
        return False
    return bool(_matching(texts, rf"^\d{{{min(len(texts[0].as_py()), 100)}}}$").all())
