"""Finds the delimiter and the header among the first lines of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gpuboost import limits
from gpuboost.cli.names import find_all, folded
from gpuboost.tables.parsing import spellings

LINES = 100  # the header must be among the first so many
_QUICK_ROWS = 3  # which show the header of most files
_DELIMITERS = "\t;,|"
_LIBSVM = re.compile(r"[-+\d.,eE]+( +qid:\d+)?( +\d+:[-+\d.eE]+)+ *(#.*)?\s*")
NO_HEADER = "If the file has no header, add --no-header and give columns by position."


class Header(NamedTuple):
    """A text file's column names and delimiter, and the number of lines before its data."""

    names: list[str]  # one for each cell of a row; empty for a column without a name
    delimiter: str
    n_lines: int  # up to its end


class _Row(NamedTuple):
    cells: list[str]
    n_lines: int  # up to its end
    n_filled: int


class _Rank(NamedTuple):
    """How much a row looks like the header. Earlier fields count for more."""

    n_found: int  # of the known names
    has_several: bool  # filled cells
    is_full: bool  # compared with the row below
    earliness: int
    n_filled: int


def find_header(
    lines: list[str], delimiter: str | None, known: Sequence[str], path: Path
) -> Header:
    """Return the header, which is the row that holds the `known` names.

    A title above it then needs no guess.
    """
    delimiters = _delimiters(lines, delimiter, path)
    wanted = set(map(folded, known))
    for n_rows in (_QUICK_ROWS, LINES):
        ranked = [one for mark in delimiters for one in _ranked(lines, mark, n_rows, wanted)]
        rank, header = max(ranked, key=lambda pair: pair[0])
        is_likely = rank.n_found == len(wanted) and rank.has_several and rank.is_full
        if is_likely and header.n_lines == 1:
            break
    parsed = (spellings.parse(name, "number", ".") for name in header.names)
    numbers = [number for number in parsed if number is not None]
    try:
        if not rank.n_found:
            file = f"{path}, split at {header.delimiter!r} (see --delimiter),"
            find_all(known, header.names, file)
        _check_names(header.names, numbers, path)
    except ValueError as error:
        raise ValueError(f"{error} {NO_HEADER}" if numbers else error) from None
    return _with_width_of_rows(header, lines)


def numbered_header(lines: list[str], delimiter: str | None, path: Path) -> Header:
    """Return the names x0, x1 and so on for a file without a header, as an array's would be."""
    headers = []
    for mark in _delimiters(lines, delimiter, path):
        rows = list(islice(_rows(lines, mark), _QUICK_ROWS))
        widths = {len(row.cells) for row in rows}
        if rows:
            is_likely = len(widths) == 1 and min(widths) > 1
            names = [f"x{c}" for c in range(len(rows[0].cells))]
            headers.append((is_likely, Header(names, mark, 0)))
    return max(headers, key=lambda pair: pair[0])[1]


def _delimiters(lines: list[str], given: str | None, path: Path) -> str:
    """Return the delimiters to try, and refuse a file that is empty or in the libsvm format."""
    given = "\t" if given in ("\\t", "tab") else given
    if given is not None and (len(given) != 1 or not given.isascii() or given in '"\r\n'):
        raise ValueError(f"--delimiter takes one ASCII character, not a quote; got {given!r}.")
    delimiters = given or _DELIMITERS
    if not any(next(_rows(lines, mark), None) for mark in delimiters):
        raise ValueError(f"{path} is empty.")
    if _LIBSVM.fullmatch(lines[0]):
        raise ValueError(
            f"{path} is in the libsvm format. Read it with scikit-learn's load_svmlight_file, and "
            "give the matrix to gpuboost in Python."
        )
    return delimiters


def _rows(lines: list[str], delimiter: str) -> Iterator[_Row]:
    """Yield the rows that are not empty."""
    csv.field_size_limit(LINES * limits.ROW_BYTES)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    for row in reader:
        cells = [cell.replace("\xa0", " ").strip() for cell in row]
        if n_filled := len(cells) - cells.count(""):
            yield _Row(cells, reader.line_num, n_filled)


def _ranked(
    lines: list[str], delimiter: str, n_rows: int, wanted: set[str]
) -> Iterator[tuple[_Rank, Header]]:
    rows = list(islice(_rows(lines, delimiter), n_rows))
    for row, following in zip(rows, rows[1:] + rows[-1:], strict=True):
        rank = _Rank(
            n_found=len(wanted.intersection(map(folded, row.cells))),
            has_several=row.n_filled > 1,
            is_full=2 * row.n_filled > following.n_filled,
            earliness=-row.n_lines,
            n_filled=row.n_filled,
        )
        yield rank, Header(row.cells, delimiter, row.n_lines)


def _check_names(names: list[str], numbers: list[float], path: Path) -> None:
    """Refuse a header that repeats a name, or that is mostly numbers in no order.

    Numbers that are real names, such as years, stand in order.
    """
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise ValueError(f"{path} has more than one column named {repeated[0]!r}; rename one.")
    is_ordered = sorted(numbers) in (numbers, numbers[::-1])
    if 2 * len(numbers) > len(names) and not is_ordered:
        raise ValueError(f"The header of {path} looks like data: {names[:5]}.")


def _with_width_of_rows(header: Header, lines: list[str]) -> Header:
    """Return the header with as many cells as the rows have.

    Some programs end every row with a delimiter, and some only the header.
    """
    rows = list(islice(_rows(lines[header.n_lines :], header.delimiter), _QUICK_ROWS))
    widths = {len(row.cells) for row in rows}
    if len(widths) != 1:
        return header
    (width,) = widths
    names = header.names
    if any(names[width:]) or any(any(row.cells[len(names) :]) for row in rows):
        return header
    return header._replace(names=names[:width] + [""] * (width - len(names)))
