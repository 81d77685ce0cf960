"""From columns that are in order to numbers, category codes and terms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuboost.runtime.cards import on_card, to_host
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import lazy
from gpuboost.tables import values
from gpuboost.tables.fields import Field
from gpuboost.tables.reader import Reader
from gpuboost.tables.sources import Source, on_device
from gpuboost.tables.wide import vectors
from gpuboost.tables.wide.entries import Entries, as_entries, is_sparse, stacked

_NO_TABLE = Source()  # for rows that come one by one
_WITH_TERMS = ("text", "vector")
_NOT_PLAIN = ("category", *_WITH_TERMS)  # a cell of any other kind is one number
_TURNED_ROWS, _TURNED_CELLS = 512, 1 << 15
_TEXT_WIDTH = 2_000  # a text's words take about the memory of so many numbers


class Batch(NamedTuple):
    # (rows, numeric inputs) float32 or float64: C-ordered on the host or a GPU, or else sparse.
    numbers: "Array | Entries"
    codes: np.ndarray  # (categorical inputs, rows) int32
    terms: tuple[Entries, ...] = ()  # for each text or vector, (rows, terms) int8

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1]

    def number(self, input: int) -> np.ndarray:
        """One numeric input of a batch on the host."""
        return dense(self.numbers[:, [input]])[:, 0]


@dataclass(frozen=True)
class Encoding:
    """A categorical column is one categorical input, and any other the numeric inputs that
    `Field.parts` names. A text or a vector also has terms."""

    fields: tuple[Field, ...]

    @lazy
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @lazy
    def category_columns(self) -> list[int]:
        """The column of each categorical input."""
        return [c for c, field in enumerate(self.fields) if field.kind == "category"]

    @lazy
    def number_columns(self) -> list[int]:
        """The column of each numeric input."""
        return [c for c, field in enumerate(self.fields) for _ in field.parts]

    @lazy
    def term_columns(self) -> list[int]:
        return [c for c, field in enumerate(self.fields) if field.kind in _WITH_TERMS]

    def _require(self, present: Mapping[str, object]) -> None:
        absent = [name for name in self.names if name not in present]
        if absent:
            others = [name for name in present if name not in self.names]
            also = f" It has {others[:10]}, which training did not." if others else ""
            raise ValueError(f"X lacks the training column(s) {absent[:10]}.{also}")

    def _batches(self, source: Source, places: list[int], with_terms: bool) -> Iterator[Batch]:
        reader = Reader(source)
        pieces = source.matrices(places) if self._only_numbers else None
        for piece in pieces or source.slices(places, self._width):
            with on_card(source.device):
                if isinstance(piece, list):
                    batch = self._from_columns(reader, piece, with_terms)
                elif self._only_numbers or on_device(piece) or is_sparse(piece):
                    batch = self._from_matrix(reader, piece)
                else:
                    batch = self._from_columns(reader, matrix_columns(piece), with_terms)
            reader.first_row += batch.n_rows
            yield batch

    @lazy
    def _width(self) -> int:
        n_texts = sum(field.kind == "text" for field in self.fields)
        return len(self.number_columns) + len(self.category_columns) + _TEXT_WIDTH * n_texts

    def _from_columns(self, reader: Reader, piece: list, with_terms: bool) -> Batch:
        n_rows = len(piece[0])
        plain = [c for c, one in enumerate(self.fields) if one.kind not in _NOT_PLAIN]
        read = reader.numbers([self.fields[c] for c in plain], [piece[c] for c in plain])
        numbers_of = dict(zip(plain, read, strict=True))
        inputs, terms = [], []
        for c, field in enumerate(self.fields):
            if field.kind in _WITH_TERMS:
                its_inputs, its_terms = _with_terms(reader, field, piece[c], with_terms)
                inputs += [*its_inputs.T]
                terms += its_terms
            elif field.kind != "category":
                inputs += _inputs_of(field, numbers_of[c])
        codes = self._codes(reader, [piece[c] for c in self.category_columns], n_rows)
        return Batch(_by_row(inputs, n_rows), codes, tuple(terms))

    def _from_matrix(self, reader: Reader, matrix: "Array | Entries") -> Batch:
        categories = []
        if not self._only_numbers:
            for field in self.fields:
                if field.kind not in ("number", "category"):
                    raise ValueError(f"Column {field.name!r} must hold a {field.kind}.")
            categories = matrix_columns(matrix[:, self.category_columns])
            matrix = matrix[:, self.number_columns]  # a copy
        dtype = np.float32 if matrix.dtype == np.float32 else np.float64
        if is_sparse(matrix):
            numbers = as_entries(matrix).astype(dtype, copy=False)
        else:
            numbers = matrix.astype(dtype, order="C", copy=False)
        if not self._only_numbers:
            self._blank_missing(numbers)
        return Batch(numbers, self._codes(reader, categories, matrix.shape[0]))

    def _blank_missing(self, numbers: Entries) -> None:
        """In any matrix, put NaN for the numbers that were declared to mean a missing value."""
        for number, column in enumerate(self.number_columns):
            for missing in self.fields[column].reading.missing_numbers():
                if is_sparse(numbers):
                    numbers.data[(numbers.indices == number) & (numbers.data == missing)] = np.nan
                else:
                    numbers[numbers[:, number] == missing, number] = np.nan

    @lazy
    def _only_numbers(self) -> bool:
        """Whether a matrix can be taken as it is."""
        return all(one.kind == "number" and not one.reading.missing for one in self.fields)

    def _codes(self, reader: Reader, categories: list, n_rows: int) -> np.ndarray:
        codes = np.empty((len(categories), n_rows), np.int32)
        for out, column, cells in zip(codes, self.category_columns, categories, strict=True):
            out[:] = reader.codes(self.fields[column], cells)
        return codes

    def encode_rows(self, rows: Sequence[Mapping]) -> Batch:
        """A few rows, without the cost of building columns."""
        reader = Reader(_NO_TABLE)
        numbers, codes, terms = zip(*(self._encoded(reader, row) for row in rows), strict=True)
        return Batch(
            np.array(numbers, np.float64),
            np.array(codes, np.int32).T.copy(),
            tuple(map(stacked, zip(*terms, strict=True))),
        )

    def _encoded(self, reader: Reader, row: Mapping) -> tuple[list, list[int], list[Entries]]:
        numbers: list[float] = []
        codes, terms = [], []
        for field in self.fields:
            try:
                value = row[field.name]
            except KeyError:
                row = {str(name): value for name, value in row.items()}
                self._require(row)
                value = row[field.name]
            if field.kind == "category":
                codes.append(reader.code_of_cell(field, value))
            elif (
                field.kind == "number"
                and type(value) in (float, int, bool)
                and not field.reading.missing
            ):
                numbers.append(value)
            elif value is None and field.kind == "number":
                numbers.append(np.nan)
            elif field.kind in _WITH_TERMS:
                its_inputs, its_terms = _with_terms(reader, field, [value], wanted=True)
                numbers += its_inputs[0].tolist()
                terms += its_terms
            else:
                (read,) = reader.numbers([field], [[value]])
                numbers += [one.item() for one in _inputs_of(field, read)]
        reader.first_row += 1
        return numbers, codes, terms


def _inputs_of(field: Field, numbers: np.ndarray) -> list[np.ndarray]:
    return values.calendar(numbers) if field.kind == "datetime" else [numbers]


def _by_row(inputs: list[np.ndarray], n_rows: int) -> np.ndarray:
    """Turned in pieces that stay in the cache."""
    matrix = np.empty((n_rows, len(inputs)))
    if not inputs:
        return matrix
    step = max(_TURNED_ROWS, _TURNED_CELLS // len(inputs))
    for begin in range(0, n_rows, step):
        matrix[begin : begin + step] = np.array([one[begin : begin + step] for one in inputs]).T
    return matrix


def _with_terms(
    reader: Reader, field: Field, column: list, wanted: bool
) -> tuple[np.ndarray, list[Entries]]:
    """A text's or a vector's numeric inputs, (rows, inputs), and its terms if they are `wanted`."""
    if field.kind == "vector":
        matrix = reader.vectors(field, column)
        return matrix, [vectors.terms(matrix, field.scale_table)] if wanted else []
    texts = reader.texts(field, column)
    lengths = np.array([np.nan if text is None else len(text) for text in texts], np.float64)
    return lengths[:, None], [field.vocabulary.terms(texts)] if wanted else []


def dense(matrix: Entries) -> np.ndarray:
    """Any matrix, as an array on the host."""
    return matrix.toarray() if is_sparse(matrix) else to_host(matrix)


def matrix_columns(matrix: "Array | Entries") -> list:
    from gpuboost.tables.columns import as_column

    return [as_column(column) for column in dense(matrix).T]
