"""A delimited text file, loaded into DuckDB as a table of text."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import shutil
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from gpuboost.cli.names import find, folded
from gpuboost.cli.options import Dialect

_DELIMITERS = "\t;,|"
_HEADER_LINES = 100  # the header must be among the first so many


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def load(
    db: duckdb.DuckDBPyConnection, path: Path, dialect: Dialect, known: Sequence[str], scratch: Path
) -> list[str]:
    """Fill the table `cells`, whose columns are c0, c1, ..., and return the header.

    The header is the row that holds the `known` names, so a title above it needs no guess.
    """
    copy = scratch / "table.csv"  # DuckDB reads few encodings and few kinds of compression
    try:
        with _open(path, dialect.encoding) as text, copy.open("w", encoding="utf-8") as out:
            head = list(islice(text, _HEADER_LINES))
            names, delimiter, n_lines = _header(head, dialect.delimiter, known, path)
            out.writelines(["\n" * n_lines, *head[n_lines:]])  # lines keep their numbers
            shutil.copyfileobj(text, out)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {dialect.encoding} text. Give its encoding, such as --encoding cp1252 "
            "or --encoding utf-16; save a workbook as CSV first."
        ) from None
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, csv.Error) as error:
        raise ValueError(f"{path} is damaged: {error}.") from None
    _read(db, copy, delimiter, len(names), path)
    copy.unlink()
    return names


def _open(path: Path, encoding: str) -> io.TextIOWrapper:
    try:
        codec = codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not an encoding that Python knows.") from None
    openers: dict[str, Any] = {
        ".gz": gzip.open,
        ".bz2": bz2.open,
        ".xz": lzma.open,
        ".zip": _only_member,
        ".zst": lambda path, _: pa.input_stream(path, "zstd"),
    }
    raw = openers.get(path.suffix.lower(), open)(path, "rb")
    return io.TextIOWrapper(raw, "utf-8-sig" if codec == "utf-8" else codec)


def _only_member(path: Path, _mode: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
        if len(files) != 1:
            raise ValueError(f"{path} holds {len(files)} files. Unpack the one that is wanted.")
        return archive.open(files[0])


def _header(
    lines: list[str], given: str | None, known: Sequence[str], path: Path
) -> tuple[list[str], str, int]:
    """The names, the delimiter, and the number of lines up to the header's end."""
    given = "\t" if given in ("\\t", "tab") else given
    if given is not None and len(given) != 1:
        raise ValueError(f"--delimiter must be one character; got {given!r}.")
    if any("\0" in line for line in lines):
        raise UnicodeError
    wanted, rows = set(map(folded, known)), []
    for delimiter in given or _DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for row in reader:
            names = [cell.replace("\xa0", " ").strip() for cell in row]
            found, named = len(wanted & set(map(folded, names))), sum(map(bool, names))
            if named:
                rank = found, named > 1, -reader.line_num, named
                rows.append((rank, names, delimiter, reader.line_num))
    if not rows:
        raise ValueError(f"{path} is empty.")
    rank, names, delimiter, n_lines = max(rows, key=lambda row: row[0])
    if not rank[0]:
        find(known[0], names, f"{path}, split at {delimiter!r} (see --delimiter),")
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise ValueError(f"{path} has more than one column named {repeated[0]!r}; rename one.")
    return names, delimiter, n_lines


def _read(
    db: duckdb.DuckDBPyConnection, copy: Path, delimiter: str, width: int, path: Path
) -> None:
    """Cells are trimmed, and empty rows dropped. Only a cell that a short row lacks is NULL."""
    columns = [f"c{c}" for c in range(width)]
    try:
        db.execute(
            f"""CREATE TABLE cells AS FROM (
                SELECT trim(COLUMNS(*), ' ' || chr(9) || chr(160)) AS '\\0' FROM read_csv(
                    $file, columns = $columns, delim = $delimiter, quote = '"', escape = '"',
                    header = false, auto_detect = false, nullstr = chr(1), null_padding = true,
                    parallel = false)
            ) WHERE concat({", ".join(columns)}) <> ''""",
            {
                "file": str(copy),
                "columns": dict.fromkeys(columns, "VARCHAR"),
                "delimiter": delimiter,
            },
        )
    except duckdb.InvalidInputException as error:
        cause = str(error).partition("Possible fixes")[0].removeprefix("Invalid Input Error: ")
        raise ValueError(f"{path}: {cause[:400]}") from None
    short = f"SELECT rowid + 1, c0 FROM cells WHERE {columns[-1]} IS NULL LIMIT 1"
    for row, start in db.sql(short).fetchall():
        raise ValueError(
            f"{path}: data row {row}, which begins {start[:40]!r}, has fewer cells than the "
            f"header's {width}. Complete or remove it."
        )
