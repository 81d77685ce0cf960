"""A data file of any supported kind, read by column names."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from gpuboost.cli.names import find
from gpuboost.cli.options import Dialect
from gpuboost.data.frames import Parquet
from gpuboost.data.schema import Field, Schema
from gpuboost.model.model import Model

Wanted = Sequence[tuple[str, Field | str]]


class Table(Protocol):
    path: Path
    names: list[str]

    def batches(self, wanted: Wanted) -> Iterator[list[pa.Array]]: ...


class ParquetTable:
    """Its columns have their types already."""

    def __init__(self, path: Path) -> None:
        self.path, self.source = path, Parquet(path)
        self.names = list(self.source.names or ())

    def batches(self, wanted: Wanted) -> Iterator[list[pa.Array]]:
        return self.source.slices([self.names.index(name) for name, _ in wanted])


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".parquet", ".pq", ".parq")


def open_table(path: Path, dialect: Dialect, known: Sequence[str]) -> AbstractContextManager[Table]:
    """`known` holds names that the table should have."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if is_parquet(path):
        return nullcontext(ParquetTable(path))
    from gpuboost.cli.text_table import open_text

    return open_text(path, dialect, known)


def model_batches(
    table: Table, schema: Schema, extra: Wanted = ()
) -> Iterator[tuple[pa.Table, list[pa.Array]]]:
    """The model's columns under the model's names, and the `extra` columns beside them."""
    wanted = [*((field.name, field) for field in schema.fields), *extra]
    n = len(schema.fields)
    for columns in table.batches(
        [(find(name, table.names, table.path), how) for name, how in wanted]
    ):
        yield pa.table(columns[:n], schema.names), columns[n:]


def whole(table: Table, wanted: Wanted) -> list[pa.ChunkedArray]:
    batches = list(table.batches(wanted))
    if not batches:
        raise ValueError(f"{table.path} has no rows.")
    return [pa.chunked_array(pieces) for pieces in zip(*batches, strict=True)]


def offset_column(option: str | None, model: Model, table: Table) -> str | None:
    """The column that `--offset` names. None stands for an offset of 0."""
    if option is None and model.ensemble.needs_offset:
        raise ValueError(
            "This model was trained with an offset. Name its column with --offset, or give "
            "--offset 0 for the rate."
        )
    return None if option == "0" and option not in table.names else option
