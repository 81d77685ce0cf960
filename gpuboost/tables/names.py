"""Matches columns, rows and parameters by name where they have names, and else by position."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from gpuboost.runtime.notices import warn

# Control characters, the marks that reverse a line's direction, and what XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Labelled(dict):
    """A pandas Series as a dict by label. Its order counts only if X has no column names."""


@dataclass(frozen=True)
class NamedColumns:
    """An array of one or several columns, with the names that they had in a table."""

    array: np.ndarray
    names: Sequence[str]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.array, dtype)

    def __len__(self) -> int:
        return len(self.array)


def printable(text: object) -> str:
    """Return a user's text with escapes for what a terminal would obey or a picture cannot hold."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def find_column(names: Sequence[str], column: str | int, parameter: str) -> int:
    """Return the position of a column that a parameter gives by name or by position."""
    if str(column) in names:
        return names.index(str(column))
    if isinstance(column, int | np.integer) and 0 <= column < len(names):
        return int(column)
    raise ValueError(f"{parameter} names the column {column!r}, which X does not have.")


def find_places(wanted: Sequence[str], present: Iterable[str], holder: str) -> list[int]:
    """Return the position of each wanted name among those that are present in `holder`."""
    places = {name: place for place, name in enumerate(present)}
    absent = [name for name in wanted if name not in places]
    if absent:
        known = set(wanted)
        others = [name for name in places if name not in known]
        also = f" It has {others[:10]}, which training did not." if others else ""
        raise ValueError(f"{holder} lacks the training column(s) {absent[:10]}.{also}")
    return [places[name] for name in wanted]


def is_pandas(given: object, *kinds: str) -> bool:
    """Tell whether an object is of one of pandas' classes, without importing pandas."""
    return any(
        one.__name__ in kinds and one.__module__.partition(".")[0] == "pandas"
        for one in type(given).__mro__
    )


def _counts_from_zero(labels: Any) -> bool:
    """Tell whether a pandas index is the one that unlabelled data gets."""
    return labels.dtype.kind in "iu" and np.array_equal(labels, np.arange(len(labels)))


def _only_count(names: Iterable[object]) -> bool:
    """Tell whether names are 0, 1, 2 and so on, which a frame may have got for lack of any."""
    return all(str(name) == str(place) for place, name in enumerate(names))


def with_labels(given: Any) -> Any:
    """Return a Series as a dict by label, or as a list if its labels repeat."""
    if not is_pandas(given, "Series"):
        return given
    if not given.index.is_unique:
        return given.tolist()
    return Labelled(zip(given.index.tolist(), given.tolist(), strict=True))


def by_column(given: Any, names: Sequence[str], named: bool, parameter: str) -> dict[int, Any]:
    """Return a parameter's entries by position, from a dict or from one entry for each column.

    `named` says whether X had names, or was an array whose columns are called x0, x1 and so on.
    """
    if isinstance(given, Labelled) and not set(map(str, given)) <= set(names):
        are_words = any(isinstance(label, str) for label in given)
        if _only_count(given) or (are_words and not named):
            given = list(given.values())
    if isinstance(given, Mapping):
        return {find_column(names, column, parameter): one for column, one in given.items()}
    if len(given) != len(names):
        raise ValueError(f"{parameter} has {len(given)} entries, and X {len(names)} columns.")
    return dict(enumerate(given))


def chosen_columns(given: Any, names: Sequence[str], named: bool, parameter: str) -> set[int]:
    """Return the columns that a parameter lists by name or position, or marks in a mask."""
    entries = list(given.values() if isinstance(given, Mapping) else given)
    is_flag = [isinstance(entry, bool | np.bool_) for entry in entries]
    if not any(is_flag):
        listed = entries if isinstance(given, Labelled) else given
        return {find_column(names, one, parameter) for one in listed}
    if not all(is_flag) or not (isinstance(given, Mapping) or len(entries) == len(names)):
        raise ValueError(
            f"As a mask, {parameter} needs True or False for each of the {len(names)} "
            f"columns of X; it has {sum(is_flag)}, among {len(entries)} entries."
        )
    # A mask by name may also say False of columns that X no longer has.
    if isinstance(given, Mapping) and named and not _only_count(given):
        return {find_column(names, one, parameter) for one in compress(given, entries)}
    return {c for c, marked in by_column(given, names, named, parameter).items() if marked}


def named_row(row: Any) -> Mapping | None:
    """Return a row's cells by name, if it is a dict, a Series, a named tuple or a record."""
    if isinstance(row, Mapping):
        return row
    if is_pandas(row, "Series"):
        names = row.index.tolist()
        if len(set(names)) < len(names):
            raise ValueError("A row of X repeats a column name; rename one.")
        return dict(zip(names, row.tolist(), strict=True))
    if isinstance(row, np.void) and row.dtype.names:
        return {name: row[name] for name in row.dtype.names}
    names = getattr(row, "_fields", None) or getattr(row, "__fields__", None)
    if names is None and hasattr(row, "keys"):  # as the rows of databases have
        names = row.keys()
    # A named tuple has lost the names that are no identifiers: it calls them _1, _2 and so on.
    if not names or any(name == f"_{place}" for place, name in enumerate(names)):
        return None
    return dict(zip(names, row, strict=True))


def named_rows(rows: Sequence) -> list[Mapping] | None:
    """Return each row as a mapping by column name, or None if the first row has no names."""
    if not len(rows) or named_row(rows[0]) is None:
        return None
    if all(is_pandas(row, "Series") and _counts_from_zero(row.index) for row in rows):
        return None
    found = []
    for number, row in enumerate(rows):
        if (cells := named_row(row)) is None:
            raise ValueError(f"Row {number} has no names, unlike the first row.")
        found.append(cells)
    return found


def with_column_names(given: Any) -> Any:
    """Return targets or offsets as `NamedColumns` if their columns have names, or else
    unchanged."""
    if isinstance(given, NamedColumns):
        return given
    if isinstance(given, list) and (rows := named_rows(given)):
        keys = dict.fromkeys(name for row in rows for name in row)
        given = {name: [row.get(name) for row in rows] for name in keys}
    fields = given.dtype.names if isinstance(given, np.ndarray) else None
    if fields and not any(given.dtype[name].kind == "b" for name in fields):  # which marks events
        given = {name: given[name] for name in fields}
    if isinstance(given, Mapping) and not hasattr(given, "toarray"):
        columns = [np.asarray(one) for one in in_one_order(list(given.values()))]
        if len({one.dtype.kind for one in columns}) > 1:  # so that numbers do not become text
            columns = [one.astype(object) for one in columns]
        array = columns[0] if len(columns) == 1 else np.column_stack(columns)
        return NamedColumns(array, [*map(str, given)])
    if isinstance(getattr(given, "name", None), str) and given.name:  # a series
        return NamedColumns(np.asarray(given), [given.name])
    names = getattr(given, "column_names", None)  # of Arrow, whose `columns` are the arrays
    names = getattr(given, "columns", None) if names is None else names
    if names is None or (len(names) == 1 and _only_count(names)):
        return given
    return NamedColumns(np.asarray(given), [*map(str, names)])


def in_named_order(given: Any, wanted: Sequence[str], holder: str) -> Any:
    """Reorder `NamedColumns` to match the `wanted` names.

    Anything else is returned unchanged, as is a single column, which may have any name.
    """
    if not isinstance(given, NamedColumns) or not len(given.names) == len(wanted) > 1:
        return given
    if list(given.names) == list(wanted):
        return given
    if set(given.names) != set(wanted) and (_only_count(given.names) or _only_count(wanted)):
        return given
    return NamedColumns(given.array[:, find_places(wanted, given.names, holder)], wanted)


def in_row_order(given: Any, table: Any, name: str) -> Any:
    """Return a pandas argument in the order of a table's rows, if both have the same labels.

    An index that counts from 0 may be no label at all, so then the position decides.
    """
    kinds = "Series", "DataFrame"
    if not (is_pandas(given, *kinds) and is_pandas(table, *kinds)):
        return given
    own, wanted = given.index, table.index
    if len(own) != len(wanted) or own.equals(wanted) or not (own.is_unique and wanted.is_unique):
        return given
    places = own.get_indexer(wanted)
    if np.any(places < 0):
        return given
    if _counts_from_zero(own) or _counts_from_zero(wanted):
        warn(
            f"{name} has the index of X in another order. One of the two only counts from 0, so "
            "rows are paired by position. To pair them by label, use .loc[X.index]."
        )
        return given
    return given.iloc[places]


def in_one_order(columns: list) -> list:
    """Return a dict's columns, with its Series in the row order of the first of them."""
    first = next((one for one in columns if is_pandas(one, "Series")), None)
    return [in_row_order(one, first, "A column") for one in columns]
