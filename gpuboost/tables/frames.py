"""Sources that read data frames of any library, Arrow batches and Parquet files."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from gpuboost.runtime.threads import lazy
from gpuboost.tables import values
from gpuboost.tables.columns import Column, as_column
from gpuboost.tables.sources import Origin, Source, text_names

if TYPE_CHECKING:
    from pyarrow.dataset import ParquetFileFragment

# A frame's numbers are copied and transposed, which is quickest in pieces that stay in the cache.
_MATRIX_CELLS, _MATRIX_ROWS = 1 << 20, 8_192


class Frame(Source):
    """A data frame of any library that Narwhals supports, such as pandas, Polars or Arrow."""

    def __init__(self, frame: nw.DataFrame) -> None:
        self.frame = frame
        self._labels = frame.columns
        self.names = text_names(self._labels)
        self.n_rows, self.n_columns = frame.shape
        self._series = cache(frame.get_column)

    @lazy
    def declared_categories(self) -> frozenset[int]:
        dtypes = self.frame.schema.dtypes()
        return frozenset(c for c, dtype in enumerate(dtypes) if dtype in (nw.Categorical, nw.Enum))

    @lazy
    def declared_numbers(self) -> frozenset[int]:
        dtypes = enumerate(self.frame.schema.dtypes())
        return frozenset(c for c, dtype in dtypes if dtype.is_integer() or dtype.is_float())

    @lazy
    def level_orders(self) -> Mapping[int, tuple[str | None, ...]]:
        orders = {}
        for c in self.declared_categories:
            series = self._series(self._labels[c])
            if isinstance(series.dtype, nw.Enum):  # as an ordered Categorical of pandas' is too
                orders[c] = tuple(map(values.level, series.dtype.categories))
            elif self.frame.implementation.is_pyarrow() and series.to_native().type.ordered:
                orders[c] = _in_dictionaries(series.to_native())
        return orders

    def _read(self, columns: Sequence[int], begin: int, end: int) -> list[Column]:
        series = (self._series(self._labels[c]) for c in columns)
        return [_column(one if end - begin == self.n_rows else one[begin:end]) for one in series]

    def matrices(self, columns: Sequence[int]) -> Iterator[np.ndarray] | None:
        """Read pandas' numeric columns as matrices, which is how pandas stores them."""
        if not self.frame.implementation.is_pandas():
            return None
        native = self.frame.to_native()
        if list(columns) != list(range(self.n_columns)):
            native = native.iloc[:, list(columns)]
        dtypes = set(native.dtypes.tolist())
        if not all(isinstance(one, np.dtype) and one.kind in "biuf" for one in dtypes):
            return None
        dtype = np.float32 if dtypes == {np.dtype(np.float32)} else np.float64
        step = min(
            self.rows_a_slice(len(columns)),
            max(_MATRIX_ROWS, _MATRIX_CELLS // max(1, len(columns))),
        )
        if 0 < self.n_rows <= step:
            return iter([native.to_numpy(dtype)])
        return (
            native.iloc[begin : begin + step].to_numpy(dtype)
            for begin in range(0, self.n_rows, step)
        )


def _in_dictionaries(column: pa.ChunkedArray) -> tuple[str | None, ...]:
    """Return the levels of an ordered column. A chunk may lack some, so the longest leads."""
    dictionaries = sorted((chunk.dictionary for chunk in column.chunks), key=len, reverse=True)
    return tuple(
        dict.fromkeys(values.level(one) for its in dictionaries for one in its.to_pylist())
    )


def _column(series: nw.Series) -> Column:
    if series.dtype not in (nw.Object, nw.Unknown):
        try:
            cells = series.to_arrow()
            held = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
            if not isinstance(held, pa.BaseExtensionType):  # as pandas' periods and intervals are
                return as_column(cells)
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # pandas lets a column mix text and numbers
            pass
    return as_column(series.to_list())


def open_frame(X: Any) -> Frame | None:
    """Return X as a source if it is a data frame, or else None. A lazy frame is collected."""
    if isinstance(X, pa.RecordBatch):
        X = pa.Table.from_batches([X])
    try:
        frame = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"X repeats a column name; rename one. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    return Frame(frame) if isinstance(frame, nw.DataFrame) else None


class Arrow(Source):
    """Batches of Arrow columns, which the command line has read from a file."""

    keeps_numbers = True

    def __init__(
        self, batches: Sequence[Sequence[pa.Array]], names: Sequence[str], origin: Origin
    ) -> None:
        self.batches = [list(batch) for batch in batches]
        self.names = tuple(names)
        self.origin = origin
        self.n_rows = sum(len(batch[0]) for batch in batches)
        self.n_columns = len(names)

    def slices(self, columns: Sequence[int], width: int = 0) -> Iterator[list[Column]]:
        step = self.rows_a_slice(width or len(columns))
        for batch in self.batches:
            n_rows = len(batch[0])
            for begin in range(0, n_rows, step):
                cells = [batch[c] for c in columns]
                if step < n_rows:
                    cells = [column[begin : begin + step] for column in cells]
                yield [as_column(column) for column in cells]

    def divided(self) -> list[Source]:
        assert self.names is not None and self.origin is not None
        return [Arrow([batch], self.names, self.origin) for batch in self.batches]

    def keep_numbers(self, column: int, pieces: list[np.ndarray]) -> None:
        if len(pieces) == len(self.batches):
            for batch, numbers in zip(self.batches, pieces, strict=True):
                buffers = [None, pa.py_buffer(numbers)]
                batch[column] = pa.Array.from_buffers(pa.float64(), len(numbers), buffers)


class Parquet(Source):
    """A Parquet file, or a folder of them in the order of their names: part-2 before part-10."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        import pyarrow.dataset as ds

        path = os.path.abspath(path)
        if not os.path.exists(path):
            raise FileNotFoundError(f"X names the Parquet file or folder {path}, which is absent.")
        # Folders such as run=3 make columns only if they are inside the given one.
        partitioning = "hive" if os.path.isdir(path) else None
        dataset = ds.dataset(path, format="parquet", partitioning=partitioning)
        self.files = sorted(dataset.get_fragments(), key=lambda file: _in_order(file.path))
        self._check_columns()
        self.schema = _unified(dataset.schema, self.files)
        self.n_rows = dataset.count_rows()
        wanted = _data_columns(self.schema)
        self.keep([name for name in self.schema.names if name in wanted])

    def _check_columns(self) -> None:
        held = [_data_columns(file.physical_schema) for file in self.files]
        usual = Counter(held).most_common(1)[0][0] if held else frozenset()
        for file, names in zip(self.files, held, strict=True):
            if names != usual:
                faults = {"lacks": sorted(usual - names), "also has": sorted(names - usual)}
                said = " and ".join(f"{verb} {its[:10]}" for verb, its in faults.items() if its)
                raise ValueError(f"Unlike the other files, {file.path} {said}.")

    def keep(self, names: list[str]) -> None:
        """Restrict the table to the named columns."""
        self._stored = names  # which stay if `names` are changed
        self.names = text_names(names)
        self.n_columns = len(names)
        types = [self.schema.field(name).type for name in names]
        self.declared_categories = _places(types, pa.types.is_dictionary)
        self.declared_numbers = _places(types, pa.types.is_integer) | _places(
            types, pa.types.is_floating
        )

    @lazy
    def level_orders(self) -> Mapping[int, tuple[str | None, ...]]:
        orders = {}
        for c in self.declared_categories:
            name = self._stored[c]
            if self.schema.field(name).type.ordered:
                heads = (next(one.to_batches(self.schema, [name]), None) for one in self.files)
                chunks = [batch.column(0) for batch in heads if batch is not None]
                orders[c] = _in_dictionaries(pa.chunked_array(chunks, self.schema.field(name).type))
        return orders

    def pop(self, name: str) -> pa.ChunkedArray:
        """Read one column whole, and leave it out of the table."""
        names = list(self.names or ())
        if name not in names:
            raise ValueError(f"The Parquet data has no column {name!r}; it has {names}.")
        self.keep([other for other in names if other != name])
        pieces = (file.to_table(self.schema, [name]).column(0) for file in self.files)
        chunks = [chunk for piece in pieces for chunk in piece.chunks]
        return pa.chunked_array(chunks, self.schema.field(name).type)

    def _row_groups(self) -> Iterator["ParquetFileFragment"]:
        for file in self.files:
            yield from file.split_by_row_group()

    def divided(self) -> list[Source]:
        pieces: list[Source] = []
        for group in self._row_groups():
            piece = copy(self)
            piece.files = [group]
            piece.n_rows = group.count_rows()
            pieces.append(piece)
        return pieces

    def slices(self, columns: Sequence[int], width: int = 0) -> Iterator[list[Column]]:
        import pyarrow.dataset as ds

        names = [self._stored[c] for c in columns]
        step = self.rows_a_slice(width or len(columns))
        options = ds.ParquetFragmentScanOptions(pre_buffer=False, use_buffered_stream=True)
        # One row group at a time: a scan of the whole data set reads ahead without bound.
        for group in self._row_groups():
            batches = group.to_batches(
                self.schema, names, batch_size=step, fragment_scan_options=options
            )
            for batch in batches:
                yield [as_column(column) for column in batch.columns]


def _places(types: list[pa.DataType], is_kind: Callable[[pa.DataType], bool]) -> frozenset[int]:
    return frozenset(c for c, dtype in enumerate(types) if is_kind(dtype))


def _unified(schema: pa.Schema, files: list["ParquetFileFragment"]) -> pa.Schema:
    """Return the schema of the first file, with types that hold the values of all files."""
    schemas = [file.physical_schema for file in files]
    if all(one.equals(schemas[0]) for one in schemas):
        return schema
    for place, name in enumerate(schema.names):
        pieces = zip(files, schemas, strict=True)
        held = [(file, one.field(name).type) for file, one in pieces if name in one.names]
        if held:  # a column that the folders make is in no file
            schema = schema.set(place, pa.field(name, _common_type(name, held)))
    return schema


def _common_type(name: str, held: list[tuple["ParquetFileFragment", pa.DataType]]) -> pa.DataType:
    def unified(types: Iterable[pa.DataType]) -> pa.DataType:
        schemas = [pa.schema({name: one}) for one in dict.fromkeys(types)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type

    with suppress(pa.ArrowException):
        return unified(dtype for _, dtype in held)
    # pandas writes a column without values as floats, and may have encoded only some files.
    examples = {}
    for file, dtype in held:
        column = file.to_table(columns=[name]).column(0)
        if column.null_count < len(column):
            examples[dtype.value_type if pa.types.is_dictionary(dtype) else dtype] = file.path
    try:
        return unified(examples or [pa.float64()])
    except pa.ArrowException:
        found = " and ".join(f"{dtype} in {path}" for dtype, path in examples.items())
        raise ValueError(f"Column {name!r} holds {found}. Give it one type in all files.") from None


def _in_order(path: str) -> list[str | int]:
    return [int(piece) if n % 2 else piece for n, piece in enumerate(re.split(r"(\d+)", path))]


def _data_columns(schema: pa.Schema) -> frozenset[str]:
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return frozenset(name for name in schema.names if name not in index)
