"""Reads and checks a file's targets, weights, offsets and groups.

Each `source` here has one column, and each array has the shape (rows,).
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuboost.cli.header import NO_HEADER
from gpuboost.cluster.workers import ALONE
from gpuboost.runtime.notices import warn
from gpuboost.tables import columns, values
from gpuboost.tables.by_row import strict_numbers
from gpuboost.tables.fields import Field, Reading
from gpuboost.tables.parsing import spellings
from gpuboost.tables.parsing.column_kinds import KindDetector
from gpuboost.tables.parsing.dictionaries import FEW_LEVELS
from gpuboost.tables.parsing.guessing import Guess
from gpuboost.tables.reader import Reader
from gpuboost.tables.sources import Source

_SUMMARY_ROWS = 3  # at either end of a table
_LEAST_SUMMED = 9
_FEW_STRAYS = 3
_USUAL = Reading()


def name_of(source: Source) -> str:
    """Return the name of a source's one column."""
    return (source.names or ())[0]


def spells_numbers(source: Source, guess: Guess, may_be_classes: bool) -> bool:
    """Tell whether a target column is numeric.

    A few stray words among many numbers do not make it classes, so that they are reported as
    errors.
    """
    if guess.kind != "number" or not guess.strays:
        return guess.kind == "number" and not guess.may_be_codes
    n_levels = len(KindDetector(source, None, ALONE).levels(0, source.declared).texts)
    return not may_be_classes and len(guess.strays) <= _FEW_STRAYS and n_levels > FEW_LEVELS


def number_reading(source: Source, guess: Guess, table: Source) -> Reading:
    """Return how a column of numbers is read. The rest of its `table` may settle its form."""
    column = (table.names or ()).index(name_of(source))
    return KindDetector(table, None, ALONE).number(column, name_of(source), guess).reading


def guessed(source: Source) -> Guess:
    """Return what most of a column spells."""
    return KindDetector(source, None, ALONE).guess(0, name_of(source))


def numbers(source: Source, reading: Reading) -> np.ndarray:
    """Return a column as float64, and refuse any cell that is neither a number nor missing."""
    return strict_numbers(source, Field(name_of(source), "number", reading=reading))


def labels(source: Source, known: Reading = _USUAL) -> np.ndarray:
    """Return a column of labels.

    A typed column with none missing keeps its type, and any other becomes objects, with None for a
    missing label.
    """
    if source.typed:
        pieces = [piece for (piece,) in source.slices([0])]
        if all(isinstance(piece, list) or piece.null_count == 0 for piece in pieces):
            return np.concatenate([np.asarray(piece) for piece in pieces])
        return np.array([cell for piece in pieces for cell in piece.to_pylist()], object)
    found = KindDetector(source, None, ALONE).levels(0, _of_labels(source, known))
    return found.texts.to_numpy(zero_copy_only=False)[found.codes]


def booleans(source: Source) -> bool:
    """Tell whether a column that is read as numbers spells nothing but true and false."""
    words = source.declared.missing_words()
    for (piece,) in source.slices([0]):
        texts, _ = columns.levels(piece)
        if len(texts) > FEW_LEVELS:
            return False
        for text in texts.drop_null().to_pylist():
            is_boolean = text.strip().lower() in spellings.BOOLEANS
            if not is_boolean and not spellings.is_missing(text, words):
                return False
    return True


def class_numbers(source: Source, classes: np.ndarray, reading: Reading) -> np.ndarray:
    """Return each row's index among a model's classes, or NaN if it has no label."""
    known = tuple(map(values.level, classes.tolist()))
    field = Field(name_of(source), "category", known, _of_labels(source, reading))
    reader = Reader(source)
    found = []
    for (piece,) in source.slices([0]):
        texts, places = columns.levels(piece)
        codes = reader.codes_of(field, texts)[places]
        for place in np.unique(places[codes < 0]).tolist():
            label = texts[place].as_py()
            if label is not None and not spellings.is_missing(label, field.reading.missing_words()):
                raise ValueError(
                    f"The target has the label {label!r}; the classes are {list(known[:20])}."
                )
        found.append(np.where(codes < 0, np.nan, codes))
    return np.concatenate(found)


def _of_labels(source: Source, known: Reading) -> Reading:
    return Reading(missing=source.declared.missing or known.missing or spellings.MISSING_LABELS)


def are_missing(by_row: np.ndarray) -> np.ndarray:
    """Mark the entries that are None or NaN."""
    is_nan = by_row != by_row
    if by_row.dtype == object:
        return np.equal(by_row, np.array(None)) | is_nan
    return is_nan


def refuse_missing(missing: np.ndarray, source: Source, cure: str = "") -> None:
    """Raise a ValueError that names the first `missing` row. `cure` adds to its advice."""
    if missing.any():
        place = source.place(int(np.argmax(missing)))
        raise ValueError(
            f"Column {name_of(source)!r} is missing{place}. Fill or drop such rows{cure}."
        )


def kept_rows(y: np.ndarray, source: Source, drop_missing: bool, are_classes: bool) -> np.ndarray:
    """Mark the rows that have a target. Unless `drop_missing`, refuse any that has none."""
    missing = are_missing(y)
    word = _first_word(missing, source) if are_classes else None
    if word is not None:
        text, row = word
        message = (
            f"Column {name_of(source)!r} holds {text!r}{source.place(row)}, which is read as a "
            "missing value. If it is a class, add --missing '' so that only empty cells are."
        )
        if not drop_missing:
            raise ValueError(f"{message} If not, add --drop-missing-target.")
        warn(message)
    if not drop_missing:
        refuse_missing(missing, source, ", or add --drop-missing-target")
    return ~missing


def _first_word(missing: np.ndarray, source: Source) -> tuple[str, int] | None:
    """Return the first usual word for a missing value among the marked rows, and its row."""
    if source.typed or source.declared.missing or not missing.any():
        return None
    first_row, words = 0, spellings.MISSING_LABELS
    for (piece,) in source.slices([0]):
        rows = np.flatnonzero(missing[first_row : first_row + len(piece)])
        for row, cell in zip(rows.tolist(), piece.take(rows).to_pylist(), strict=True):
            if isinstance(cell, str) and cell.strip() and spellings.is_missing(cell, words):
                return cell, first_row + row
        first_row += len(piece)
    return None


def refuse_lost_header(y: np.ndarray, source: Source) -> None:
    """Refuse a target whose name is also one of its labels, since the header was then data."""
    name = name_of(source)
    if not source.typed and y.dtype == object and np.count_nonzero(y == name) > 1:
        raise ValueError(f"The target's name, {name!r}, is also one of its values. {NO_HEADER}")


def refuse_measures(y: np.ndarray, source: Source) -> None:
    """Refuse a text target that looks like measurements, such as "12 kg", and not like classes."""
    texts = list(dict.fromkeys(y.tolist())) if y.dtype == object else []
    if len(texts) > FEW_LEVELS:
        with_unit = [text for text in texts if isinstance(text, str) and spellings.has_unit(text)]
        if 2 * len(with_unit) > len(texts) or 2 * len(texts) > len(y):
            raise ValueError(
                f"The target {name_of(source)!r} has {len(texts):,} different texts, such as "
                f"{(with_unit or texts)[0]!r}. Make them plain numbers, or if they are classes, "
                "add --task classification."
            )


def refuse_totals(y: np.ndarray, source: Source) -> None:
    """Refuse a target whose first or last rows hold the sum of the rest, as in a spreadsheet."""
    y = np.nan_to_num(y)
    for above, below in _margins(len(y)):
        body = y[above : len(y) - below]
        rows = [*range(above), *range(len(y) - below, len(y))]
        total, largest = body.sum(), np.abs(body).max()
        for row in rows:
            if abs(y[row]) > largest and math.isclose(y[row], total, rel_tol=1e-4):
                raise ValueError(
                    f"The target{source.place(row)} is the total of the others. Remove that row."
                )


def _margins(n_rows: int) -> Iterator[tuple[int, int]]:
    for count in range(1, min(_SUMMARY_ROWS, n_rows - _LEAST_SUMMED) + 1):
        yield from ((count, 0), (0, count))


def remembered_numbers(source: Source, info: dict[str, Any]) -> np.ndarray:
    """Read a column of numbers as the model's training read the column of that name."""
    decimal, missing = info.get("readings", {}).get(name_of(source), (None, None))
    return numbers(source, Reading(decimal, None, missing and tuple(missing)))


def needed_numbers(source: Source, info: dict[str, Any]) -> np.ndarray:
    """Return what `remembered_numbers` does, and refuse a missing value."""
    found = remembered_numbers(source, info)
    refuse_missing(np.isnan(found), source)
    return found
