"""Writes a table of predictions as CSV, TSV or Parquet, whole or not at all."""

import shutil
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gpuboost.cli.tables import is_parquet
from gpuboost.runtime.files import replacing
from gpuboost.tables import columns
from gpuboost.tables.names import printable

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?[0-9.]+$"


def write_tables(tables: Iterator[pa.Table], path: Path | None) -> None:
    """Write batches of rows in the format that `path` ends in, or as CSV on standard output."""
    if path is None:
        with TemporaryDirectory(prefix="gpuboost-") as folder:
            write_tables(tables, Path(folder, "out.csv"))
            with Path(folder, "out.csv").open("rb") as written:
                if sys.stdout.isatty():  # which would obey the escape characters in a cell
                    for line in written:
                        print(printable(line.decode().removesuffix("\n")))
                else:
                    shutil.copyfileobj(written, sys.stdout.buffer)
        return
    if path.suffix.lower() in (".xz", ".zip", ".xlsx"):
        raise ValueError(f"Cannot write {path}: use .csv, .tsv, .parquet, .gz, .bz2 or .zst.")
    tables = tables if is_parquet(path) else map(_without_formulas, tables)
    first = next(tables)
    with replacing(path) as scratch, pa.output_stream(scratch) as stream:
        if is_parquet(path):
            writer = pyarrow.parquet.ParquetWriter(stream, first.schema)
        else:
            options = pyarrow.csv.WriteOptions(delimiter="\t" if ".tsv" in path.suffixes else ",")
            writer = pyarrow.csv.CSVWriter(stream, first.schema, write_options=options)
        with writer:
            for table in chain([first], tables):
                writer.write_table(table)


def _without_formulas(table: pa.Table) -> pa.Table:
    names = _as_text(pa.array(table.column_names)).to_pylist()
    return pa.table([*map(_as_text, table.columns)], names)


def _as_text(column: pa.Array) -> pa.Array:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""
    kinds = pa.types
    harmless = kinds.is_integer, kinds.is_floating, kinds.is_decimal, kinds.is_boolean
    if kinds.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if kinds.is_temporal(column.type) or any(is_kind(column.type) for is_kind in harmless):
        return column
    texts, places = columns.levels(columns.as_column(column))  # bytes are written as text too
    column = texts.take(places)
    is_formula = pc.match_substring_regex(column, _FORMULA)
    risky = pc.and_not(is_formula, pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(column, 0, 0, "'"), column)
