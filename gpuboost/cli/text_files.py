"""Splits a delimited file into cells of text, by Arrow's streaming reader.

`tables/` parses them.
"""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpuboost import limits
from gpuboost.cli import header
from gpuboost.cli.options import Dialect
from gpuboost.cli.text_stream import TextStream

BATCH_BYTES = 8 << 20
_COMPARED_NAMES = 8  # the last so many show a row to be the header
_PADDING_SAMPLE = 1 << 15  # characters that show whether a space stands before quoted cells
_LARGEST_BLOCK = 1 << 30  # of what `_Feed` may return


class TextFile:
    """A delimited file, which can be read once. `known` holds names that its header should have."""

    def __init__(self, stream: TextStream, dialect: Dialect, known: Sequence[str]) -> None:
        self.stream, self.path = stream, stream.path
        lines = list(islice(iter(stream.line, ""), header.LINES))
        if any("\0" in line for line in lines):
            raise stream.wrong_encoding()
        if dialect.header:
            self.header = header.find_header(lines, dialect.delimiter, known, self.path)
        else:
            self.header = header.numbered_header(lines, dialect.delimiter, self.path)
        limits.check("columns", len(self.header.names), limits.COLUMNS)
        self._start = "".join(lines[self.header.n_lines :])
        self._feed = _Feed(self._blocks())
        self._reader: Iterator[pa.RecordBatch] = iter(())
        self._misfit: csv.InvalidRow | None = None

    def batches(self, keep_empty: bool) -> Iterator[pa.RecordBatch]:
        """Yield batches with a column of text for each of the header's, and null for an empty cell.

        Rows of empty cells are left out, but with `keep_empty` only those at the end.
        """
        n_rows = 0
        n_waiting = 0  # empty rows wait for a filled one
        for batch in self._joined():
            self._refuse_repeated_header(batch, n_rows + (n_waiting if keep_empty else 0))
            filled = _filled_rows(batch)
            if not len(filled):
                n_waiting += len(batch)
                continue
            kept = batch[: filled[-1] + 1]
            n_trailing = len(batch) - len(kept)
            if keep_empty and n_waiting:
                empty = [pa.nulls(n_waiting, pa.large_string())] * batch.num_columns
                kept = pa.concat_batches([pa.record_batch(empty, schema=batch.schema), kept])
            elif not keep_empty and len(filled) < len(kept):
                kept = batch.take(filled)
            n_rows += len(kept)
            n_waiting = n_trailing
            yield kept
        if not n_waiting:  # so the row that `_blocks` adds has become part of a cell
            raise ValueError(f"{self.path}: a quote in data row {n_rows} is never closed.")

    def _joined(self) -> Iterator[pa.RecordBatch]:
        waiting, size = [], 0
        for batch in self._parsed():
            waiting.append(batch)
            size += batch.get_total_buffer_size()
            if size >= BATCH_BYTES:
                yield pa.concat_batches(waiting)
                waiting, size = [], 0
        if size:
            yield pa.concat_batches(waiting)

    def _parsed(self) -> Iterator[pa.RecordBatch]:
        names = [str(c) for c in range(len(self.header.names))]
        reading = csv.ReadOptions(use_threads=False, block_size=_LARGEST_BLOCK, column_names=names)
        parsing = csv.ParseOptions(
            delimiter=self.header.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=len(names) > 1,
            invalid_row_handler=self._on_misfit,
        )
        converting = csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        try:
            self._reader = csv.open_csv(self._feed, reading, parsing, converting)
            while (batch := next(self._reader, None)) is not None:
                yield batch
        except pa.ArrowInvalid as error:
            raise self._explained(error) from None

    def close(self) -> None:
        """Let Arrow's thread finish before the stream is closed."""
        self._feed.close()
        with suppress(ValueError):
            for _ in self._reader:
                pass

    def _blocks(self) -> Iterator[bytes]:
        """Yield the text after the header, and then one row of empty cells, which shows whether the
        last quote was closed."""
        delimiter = self.header.delimiter
        padded_quote = re.compile(rf'(?<={re.escape(delimiter)}) +(?=")')
        cells = self._start[:_PADDING_SAMPLE].split(delimiter)
        is_padded = any(re.match(r' +"[^"\r\n]', cell) for cell in cells)
        for block in self.stream.blocks(self._start):
            block = padded_quote.sub("", block) if is_padded else block
            end = _runaway_quote(block, delimiter, len(self.header.names))
            yield block[:end].encode()
            if end is not None:  # so the quote stays open, and `batches` names its row
                break
        yield f'\n""{delimiter * (len(self.header.names) - 1)}\n'.encode()

    def _on_misfit(self, row: csv.InvalidRow) -> str:
        if not row.text.replace(self.header.delimiter, "").strip():
            return "skip"
        self._misfit = row
        return "error"

    def _explained(self, error: pa.ArrowInvalid) -> ValueError:
        row = self._misfit
        if row is None:
            return ValueError(
                f"{self.path} has a quote that is never closed, or a row past the limit of "
                f"{limits.ROW_BYTES:,} bytes. ({error})"
            )
        found = f"{self.path}: data row {row.number}, which begins {row.text[:40]!r}, has"
        if row.text.count('"') % 2 and "\n" in row.text:
            return ValueError(f"{found} a quote that is never closed.")
        than = "fewer" if row.actual_columns < row.expected_columns else "more"
        return ValueError(
            f"{found} {than} cells than the header's {row.expected_columns}. Correct or remove it."
        )

    def _refuse_repeated_header(self, batch: pa.RecordBatch, first_row: int) -> None:
        if not self.header.n_lines:
            return
        named = [(c, name) for c, name in enumerate(self.header.names) if name]
        repeats = pa.scalar(True)
        for c, name in reversed(named[-_COMPARED_NAMES:]):
            cells = pc.utf8_lower(pc.utf8_trim(batch.column(c), " \t\ufeff"))
            repeats = pc.and_(repeats, pc.equal(cells, name.lower()))
            if name[0].isdigit() or not pc.any(repeats).as_py():
                return
        row = first_row + pc.index(repeats, True).as_py() + 1
        raise ValueError(
            f"{self.path}: data row {row} repeats the header, as happens when files are joined. "
            "Remove it."
        )


class _Feed:
    """Presents blocks of bytes as a file, for one of Arrow's threads to read."""

    closed = False

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._lock = threading.Lock()

    def read(self, _size: int) -> bytes:
        with self._lock:
            return next(self._blocks, b"")

    def close(self) -> None:
        with self._lock:
            self._blocks = iter(())


def _runaway_quote(block: str, delimiter: str, n_columns: int) -> int | None:
    """Return the end of the first line that opens a quote which only another row's would close.

    Such a quote ends in the middle of a cell. Programs that write tabs often quote nothing, so
    between tabs it also shows in that each line that it spans is a whole row.
    """
    mark = f"\\x{ord(delimiter):02x}"
    stays_open = rf'(?m)(^|[{mark}\r])"([^"\n]|"")*$'
    if '"' not in block or not pc.match_substring_regex(block, stays_open).as_py():
        return None
    for cell in re.finditer(rf'"(?<![^{mark}\r\n]")(?:[^"]++|"")*+" *', block):
        if "\n" not in cell[0]:
            continue
        begin, end = block.rfind("\n", 0, cell.start()) + 1, block.find("\n", cell.end())
        is_runaway = block[cell.end() : cell.end() + 1] not in (delimiter, "\r", "\n", "")
        if delimiter == "\t" and "\t" in cell[0]:
            lines = filter(str.strip, block[begin : None if end < 0 else end].split("\n"))
            is_runaway |= all(line.count("\t") == n_columns - 1 for line in lines)
        if is_runaway:
            return block.index("\n", cell.start())
    return None


def _filled_rows(batch: pa.RecordBatch) -> np.ndarray:
    """Return the numbers of the rows that have a cell that is not empty."""
    is_filled = np.zeros(len(batch), bool)
    for column in map(batch.column, range(batch.num_columns)):
        is_filled |= column.is_valid().to_numpy(zero_copy_only=False)
        if is_filled.all():
            break
    return np.flatnonzero(is_filled)
