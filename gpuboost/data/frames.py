"""Data frames of any library, and Parquet files, as sources."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import narwhals as nw
import pyarrow as pa

from gpuboost.data import sources
from gpuboost.data.columns import as_column
from gpuboost.data.sources import Source, text_names


class Frame(Source):
    def __init__(self, frame: nw.DataFrame) -> None:
        self.names = text_names(frame.columns)
        self.series = [frame.get_column(name) for name in frame.columns]
        self.n_rows, self.n_columns = frame.shape
        self.declared_categories = frozenset(
            c for c, series in enumerate(self.series) if series.dtype in (nw.Categorical, nw.Enum)
        )

    def _read(self, columns: Sequence[int], begin: int, end: int) -> Any:
        whole = end - begin == self.n_rows
        return [_column(self.series[c] if whole else self.series[c][begin:end]) for c in columns]


def _column(series: nw.Series) -> Any:
    if series.dtype not in (nw.Object, nw.Unknown):
        try:
            return as_column(series.to_arrow())
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # pandas lets a column mix text and numbers
            pass
    return as_column(series.to_list())


def open_frame(X: Any) -> Frame | None:
    if isinstance(X, pa.RecordBatch):
        X = pa.Table.from_batches([X])
    try:
        frame = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"X repeats a column name; rename one. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    return Frame(frame) if isinstance(frame, nw.DataFrame) else None


class Parquet(Source):
    """A Parquet file, or a folder of them in the order of their names."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        import pyarrow.dataset as ds

        path = os.path.abspath(path)
        if not os.path.exists(path):
            raise FileNotFoundError(f"X names the Parquet file or folder {path}, which is absent.")
        self.dataset = ds.dataset(path, format="parquet", partitioning="hive")
        index = (self.dataset.schema.pandas_metadata or {}).get("index_columns", [])
        self.n_rows = self.dataset.count_rows()
        self.keep([name for name in self.dataset.schema.names if name not in index])

    def keep(self, names: list[str]) -> None:
        self.names, self.n_columns = text_names(names), len(names)
        self.declared_categories = frozenset(
            c
            for c, name in enumerate(names)
            if pa.types.is_dictionary(self.dataset.schema.field(name).type)
        )

    def pop(self, name: str) -> pa.ChunkedArray:
        """Read one column whole, and leave it out of the table."""
        names = list(self.names or ())
        if name not in names:
            raise ValueError(f"The Parquet data has no column {name!r}; it has {names}.")
        self.keep([other for other in names if other != name])
        return self.dataset.to_table([name]).column(0)

    def slices(self, columns: Sequence[int]) -> Iterator[Any]:
        import pyarrow.dataset as ds

        names = [(self.names or ())[c] for c in columns]
        step = max(1, sources.BATCH_CELLS // max(1, len(columns)))
        options = ds.ParquetFragmentScanOptions(pre_buffer=False, use_buffered_stream=True)
        # One row group at a time: a scan of the whole data set reads ahead without bound.
        for file in sorted(self.dataset.get_fragments(), key=lambda file: file.path):
            for group in file.split_by_row_group():
                for batch in group.to_batches(
                    self.dataset.schema, names, batch_size=step, fragment_scan_options=options
                ):
                    yield [as_column(column) for column in batch.columns]
