"""Opens a text or Parquet file, and gives its columns as sources for `tables/`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy
from pathlib import Path

import pyarrow as pa

from gpuboost.cli.names import find_all
from gpuboost.cli.options import Dialect
from gpuboost.cli.text_files import TextFile
from gpuboost.cli.text_stream import TextStream
from gpuboost.model.model import Model
from gpuboost.tables.fields import Field
from gpuboost.tables.frames import Arrow, Parquet
from gpuboost.tables.parsing.forms import Forms
from gpuboost.tables.sources import Origin, Source


class Table:
    """An open data file. There is a subclass for text, and one for Parquet."""

    def __init__(self, path: Path, names: list[str], dialect: Dialect, typed: bool) -> None:
        self.path, self.names = path, names  # a column may have an empty name
        self.numbered = not typed and not dialect.header
        self.origin = Origin(str(path), dialect.reading(), typed, Forms(), set())

    def find(self, wanted: Iterable[str]) -> list[int]:
        """Return the positions of columns that the user gave by name, or without a header by
        number."""
        return find_all(map(self._name, wanted), self.names, self.path)

    def _name(self, given: str) -> str:
        is_position = self.numbered and re.fullmatch(r"-?[0-9]{1,7}", given)
        if is_position and -len(self.names) <= int(given) < len(self.names):
            return self.names[int(given)]
        return given

    def stream(
        self, places: list[int], keep_empty: bool
    ) -> Iterator[tuple[list[pa.Array], Origin]]:
        """Yield some columns in batches, each with its place in the file.

        This can be done only once.

        With `keep_empty`, a row of empty cells between other rows is kept.
        """
        first_row = 0
        for columns in self._batches(places, keep_empty):
            yield columns, self.origin._replace(first_row=first_row)
            first_row += len(columns[0])
        if not first_row:
            raise self._no_rows()

    def whole(self, places: list[int], names: Sequence[str]) -> Source:
        """Return all rows of the columns at `places`, as a source that calls them `names`."""
        raise NotImplementedError

    def _batches(self, places: list[int], keep_empty: bool) -> Iterator[list[pa.Array]]:
        raise NotImplementedError

    def _no_rows(self) -> ValueError:
        return ValueError(f"{self.path} has no rows.")


class _ParquetTable(Table):
    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.source = Parquet(path)
        super().__init__(path, list(self.source.names or ()), dialect, typed=True)

    def whole(self, places: list[int], names: Sequence[str]) -> Source:
        """Return a source that reads the file batch by batch, and never holds it whole."""
        if not self.source.n_rows:
            raise self._no_rows()
        source = copy(self.source)
        source.keep([self.names[c] for c in places])
        source.names = tuple(names)
        source.origin = self.origin
        return source

    def _batches(self, places: list[int], keep_empty: bool) -> Iterator[list[pa.Array]]:
        return self.source.slices(places)


class _TextTable(Table):
    def __init__(self, file: TextFile, dialect: Dialect) -> None:
        super().__init__(file.path, file.header.names, dialect, typed=False)
        self.file = file
        self._cells: list[list[pa.Array]] = []

    def whole(self, places: list[int], names: Sequence[str]) -> Source:
        if not self._cells:
            self._cells = [batch.columns for batch in self.file.batches(keep_empty=False)]
        if not self._cells:
            raise self._no_rows()
        return Arrow([[batch[c] for c in places] for batch in self._cells], names, self.origin)

    def _batches(self, places: list[int], keep_empty: bool) -> Iterator[list[pa.Array]]:
        for batch in self.file.batches(keep_empty):
            yield [batch.column(c) for c in places]


def is_parquet(path: Path) -> bool:
    """Tell whether a path is a folder, or has a Parquet file's ending."""
    return path.is_dir() or path.suffix.lower() in (".parquet", ".pq", ".parq")


@contextmanager
def open_table(
    path: Path, dialect: Dialect, known: Sequence[str], layouts: Sequence[list[str]] = ()
) -> Iterator[Table]:
    """Open a data file for the length of a block. `known` holds names that it should have.

    A file without a header takes the names of the first of the `layouts` that is as wide.
    """
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if is_parquet(path):
        yield _ParquetTable(path, dialect)
        return
    with (
        closing(TextStream(path, dialect.encoding)) as stream,
        closing(TextFile(stream, dialect, known)) as file,
    ):
        table = _TextTable(file, dialect)
        if table.numbered and layouts:
            table.names = _fitting(layouts, table)
        yield table


def _fitting(layouts: Sequence[list[str]], table: Table) -> list[str]:
    for names in layouts:
        if len(names) == len(table.names):
            return names
    widths = " or ".join(map(str, sorted({len(names) for names in layouts})))
    raise ValueError(
        f"{table.path} has {len(table.names)} columns, and without a header it needs {widths}."
    )


def target_of(model: Model) -> Field:
    """Return the model's first target. Its name is empty if training had none."""
    return next(iter(model.ensemble.targets), Field("", "number"))


def layouts_of(model: Model) -> list[list[str]]:
    """Return the lists of columns that a file without a header may have: those of the training
    file, the same without the target, and the model's own."""
    info = model.ensemble.info
    trained = [f"x{c}" for c in range(info.get("numbered_columns", 0))]
    without_target = [name for name in trained if name != target_of(model).name]
    return [names for names in (trained, without_target, model.feature_names) if names]


def model_batches(
    table: Table, model: Model, extra: Sequence[str] = (), keep_empty: bool = False
) -> Iterator[tuple[Arrow, list[Arrow]]]:
    """Yield each batch as a source of the model's columns, and a source for each `extra` column."""
    names = model.feature_names
    for columns, origin in table.stream(table.find([*names, *extra]), keep_empty):
        others = zip(columns[len(names) :], extra, strict=True)
        X = Arrow([columns[: len(names)]], names, origin)
        yield X, [Arrow([[column]], [name], origin) for column, name in others]


def offset_column(option: str | None, model: Model, table: Table) -> str | None:
    """Return the column that `--offset` names, or None for an offset of 0."""
    if option is None and model.ensemble.needs_offset:
        raise ValueError(
            "This model was trained with an offset. Name its column with --offset, or give "
            "--offset 0 to predict without one."
        )
    return None if option == "0" and option not in table.names else option
