"""Keeps a fit's rows on the workers' disks, from which they can be read as often as needed.

Each partition is computed once, and written in *pieces* by whichever worker has it. Then pieces are
copied, so that the workers have consecutive ranges of the rows.
"""

import pickle
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from distributed import Worker, get_worker

from gpuboost.cluster.workers import Workers
from gpuboost.tables.by_row import off_device
from gpuboost.tables.names import NamedColumns, with_column_names
from gpuboost.tables.opening import TableLike, open_source
from gpuboost.tables.sources import Matrix, Origin, Source

_PIECES_A_BATCH = 4  # so that a piece in transit takes little memory
_removed: set[Path] = set()  # the folders of the fits that have ended


class SourceLayout(NamedTuple):
    """The attributes of a `Source`, apart from its rows."""

    names: tuple[str, ...] | None
    n_columns: int
    declared_categories: frozenset[int]
    is_matrix: bool
    origin: Origin | None
    level_orders: Mapping[int, tuple[str | None, ...]]


class ByRowLayout(NamedTuple):
    """The type of a by-row argument, and the names of its columns if it has any."""

    dtype: np.dtype
    names: Sequence[str]


class Piece(NamedTuple):
    """A file of pickles: one for each column, or one for a matrix or a by-row argument."""

    holder: str
    name: str
    n_rows: int
    offsets: list[int]


class Span(NamedTuple):
    """Some rows of one piece."""

    piece: Piece
    begin: int
    end: int


@dataclass(frozen=True)
class RowRange:
    """One worker's rows of an argument, as spans of pieces."""

    spans: list[Span]
    form: SourceLayout | ByRowLayout
    first_row: int


def folder_of(fit: str, worker: Worker) -> Path:
    """Return the folder in which a worker keeps the pieces of a fit."""
    return Path(worker.local_directory, f"gpuboost-{fit}")


def stage_table(fit: str, partition: TableLike) -> tuple[list[Piece], SourceLayout]:
    """Write a partition of X to this worker's disk, and return its pieces and its layout."""
    source = open_source(partition)
    columns = range(source.n_columns)
    pieces = []
    for piece in source.slices(columns, _PIECES_A_BATCH * len(columns)):
        if source.is_matrix:
            pieces.append(_written(fit, [off_device(piece)], piece.shape[0]))
        else:  # a slice of Arrow's would be pickled with all that it was cut from
            own = (one if isinstance(one, list) else pa.concat_arrays([one]) for one in piece)
            pieces.append(_written(fit, own, len(piece[0])))
    form = source.names, len(columns), source.declared_categories, source.is_matrix, source.origin
    return pieces, SourceLayout(*form, source.level_orders)


def stage_by_row(fit: str, partition: object) -> tuple[list[Piece], ByRowLayout]:
    """Do as `stage_table` does for a partition of y, or of another argument by row."""
    named = with_column_names(off_device(partition))
    array = np.asarray(named)
    pieces = [_written(fit, [array], len(array))] if len(array) else []
    return pieces, ByRowLayout(array.dtype, named.names if isinstance(named, NamedColumns) else ())


def _written(fit: str, values: Iterable[object], n_rows: int) -> Piece:
    worker = get_worker()
    folder = folder_of(fit, worker)
    name = uuid.uuid4().hex
    offsets = []
    with _writing_in(folder, worker.address), (folder / name).open("wb") as file:
        for value in values:
            offsets.append(file.tell())
            pickle.dump(value, file, protocol=5)
    return Piece(worker.address, name, n_rows, offsets)


@contextmanager
def _writing_in(folder: Path, address: str) -> Iterator[None]:
    """Make a worker's folder, and say whose and which it is if a write there fails."""
    if folder in _removed:
        raise CancelledError("The fit has ended.")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"The worker {address} cannot keep its rows in {folder.parent}: {error.strerror}. Make "
            "room there, or give the worker another local_directory.",
        ) from None
    finally:
        if folder in _removed:
            remove(folder)


def remove(folder: Path) -> None:
    """Remove a fit's folder for good, though tasks of a failed fit may still be writing to it."""
    _removed.add(folder)
    shutil.rmtree(folder, ignore_errors=True)


def row_range(
    pieces: list[Piece], form: SourceLayout | ByRowLayout, begin: int, end: int
) -> RowRange:
    """Return the rows from `begin` to `end` of an argument that consists of these pieces."""
    spans = []
    first = 0
    for piece in pieces:
        if max(begin, first) < min(end, first + piece.n_rows):
            spans.append(Span(piece, max(0, begin - first), min(piece.n_rows, end - first)))
        first += piece.n_rows
    return RowRange(spans or [Span(pieces[0], 0, 0)], form, begin)


def fetch(ranges: list[RowRange], folder: Path, addresses: list[str], workers: Workers) -> None:
    """Copy the pieces that the ranges need to this worker. All workers call this together.

    To bound memory, a worker sends at most one piece in a round, and gets at most one.
    """
    pieces = (span.piece for rows in ranges for span in rows.spans)
    wanted = [(one.name, addresses.index(one.holder)) for one in pieces]
    waiting = workers.gather([(name, holder) for name, holder in wanted if holder != workers.rank])
    waiting = [list(theirs) for theirs in waiting]
    while any(waiting):
        parcels: list[tuple[str, bytes] | None] = [None] * workers.count
        busy = set()
        for receiver, requests in enumerate(waiting):
            if request := next((one for one in requests if one[1] not in busy), None):
                requests.remove(request)
                name, holder = request
                busy.add(holder)
                if holder == workers.rank:
                    parcels[receiver] = name, (folder / name).read_bytes()
        for name, content in filter(None, workers.exchange(parcels)):
            with _writing_in(folder, addresses[workers.rank]):
                (folder / name).write_bytes(content)


def opened(rows: RowRange, folder: Path) -> Source | NamedColumns | np.ndarray:
    """Return fetched rows: X as a `Source` that reads the disk, and any other argument in
    memory."""
    if isinstance(rows.form, SourceLayout):
        return _Staged(rows.spans, rows.form, rows.first_row, folder)
    arrays = [_read(folder, span, [0])[0] for span in rows.spans]
    array = np.concatenate(arrays, dtype=rows.form.dtype)
    return NamedColumns(array, rows.form.names) if rows.form.names else array


def _read(folder: Path, span: Span, places: Sequence[int]) -> list:
    found = []
    with (folder / span.piece.name).open("rb") as file:
        for place in places:
            file.seek(span.piece.offsets[place])
            found.append(pickle.load(file)[span.begin : span.end])
    return found


class _Staged(Source):
    def __init__(
        self, spans: list[Span], layout: SourceLayout, first_row: int, folder: Path
    ) -> None:
        vars(self).update(layout._asdict())
        self.spans, self.first_row, self.folder = spans, first_row, folder
        self.n_rows = sum(span.end - span.begin for span in spans)

    def place(self, row: int) -> str:
        return super().place(self.first_row + row)

    def slices(self, columns: Sequence[int], width: int = 0) -> Iterator[Any]:
        step = self.rows_a_slice(width or len(columns))
        for span in self.spans:
            if self.is_matrix:
                yield from Matrix(*_read(self.folder, span, [0])).slices(columns, width)
                continue
            whole = _read(self.folder, span, columns)
            for begin in range(0, span.end - span.begin, step):
                yield [column[begin : begin + step] for column in whole]
