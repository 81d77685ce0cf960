"""Encodes a table's columns as numbers, category codes and terms."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from gpuboost.runtime.cards import on_card, to_host
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import lazy
from gpuboost.tables import values, vectors
from gpuboost.tables.fields import Field, SharedFields
from gpuboost.tables.names import find_places
from gpuboost.tables.reader import Reader
from gpuboost.tables.sources import Source, on_device
from gpuboost.tables.sparse import CSR, as_csr, is_sparse, stacked

_TRANSPOSED_ROWS, _TRANSPOSED_CELLS = 512, 1 << 15
_TEXT_WIDTH = 2_000  # a text's words take about the memory of so many numbers
_LABEL_WIDTH = 50  # and those of a text that repeats, which is cut into words only once

Order = Literal["C", "K"]  # of a matrix in memory, as NumPy names it


class Batch(NamedTuple):
    """Consecutive rows of a table, encoded as the inputs that a model reads."""

    # (rows, numeric inputs) float32 or float64: C-ordered on the host or a GPU, or else sparse.
    numbers: "Array | CSR"
    codes: np.ndarray  # (categorical inputs, rows) int32
    terms: tuple[CSR, ...] = ()  # for each text or vector, (rows, terms) int8

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1]

    def number(self, input: int) -> np.ndarray:
        """Return one numeric input as a host array of shape (rows,)."""
        return dense(self.numbers[:, [input]])[:, 0]


@dataclass(frozen=True)
class Encoding:
    """Encodes columns that are already in the order of `fields`. `Schema` adds finding them.

    A column gives a categorical input if it is read as a category, the numeric inputs that
    `Field.input_names` lists, and the inputs with terms that `Field.term_sizes` counts.
    """

    fields: Sequence[Field]

    @lazy
    def names(self) -> list[str]:
        if isinstance(self.fields, SharedFields):
            return self.fields.names
        return [field.name for field in self.fields]

    def columns_of(self, count: Callable[[Field], int]) -> list[int]:
        """Return the columns' positions, each repeated `count(field)` times."""
        if isinstance(self.fields, SharedFields):
            counts = np.array([*map(count, self.fields.distinct)], int)[self.fields.places]
        else:
            counts = np.array([*map(count, self.fields)], int)
        return np.arange(len(counts)).repeat(counts).tolist()

    @lazy
    def category_columns(self) -> list[int]:
        """The column of each categorical input."""
        return self.columns_of(lambda field: field.is_category)

    @lazy
    def number_columns(self) -> list[int]:
        """The column of each numeric input."""
        return self.columns_of(lambda field: len(field.input_names))

    @lazy
    def term_columns(self) -> list[int]:
        """The column of each input with terms. A text has one such input for each vocabulary."""
        return self.columns_of(lambda field: len(field.term_sizes))

    @lazy
    def term_sizes(self) -> list[int]:
        """The number of terms in each input with terms."""
        columns = dict.fromkeys(self.term_columns)
        return [size for c in columns for size in self.fields[c].term_sizes]

    def _batches(
        self, source: Source, places: list[int], with_terms: bool, with_codes: bool, order: Order
    ) -> Iterator[Batch]:
        """Encode the columns at `places`. With the `order` "K", a host matrix keeps its layout."""
        reader = Reader(source)
        pieces = source.matrices(places) if self._only_numbers else None
        for piece in pieces or source.slices(places, self._width):
            with on_card(source.device):
                if isinstance(piece, list):
                    batch = self._from_columns(reader, piece, with_terms, with_codes)
                elif self._only_numbers or on_device(piece) or is_sparse(piece):
                    batch = self._from_matrix(reader, piece, "C" if on_device(piece) else order)
                else:
                    batch = self._from_columns(
                        reader, matrix_columns(piece), with_terms, with_codes
                    )
            reader.first_row += batch.n_rows
            yield batch

    @lazy
    def _width(self) -> int:
        """About how many numbers' worth of memory a row takes while it is encoded."""
        width = len(self.number_columns) + len(self.category_columns)
        for field in (self.fields[c] for c in self.term_columns):
            if field.vocabularies:
                width += _LABEL_WIDTH if field.kind == "category" else _TEXT_WIDTH
        return width

    def _from_columns(
        self, reader: Reader, piece: list, with_terms: bool, with_codes: bool
    ) -> Batch:
        n_rows = len(piece[0])
        valued = [c for c, field in enumerate(self.fields) if field.value_kind]
        read = reader.numbers([self.fields[c] for c in valued], [piece[c] for c in valued])
        numbers_of = dict(zip(valued, read, strict=True))
        inputs, terms = [], []
        for c, field in enumerate(self.fields):
            its_inputs, its_terms = _inputs(reader, field, piece[c], numbers_of.get(c), with_terms)
            inputs += its_inputs
            terms += its_terms
        codes = np.empty((0, n_rows), np.int32)
        if with_codes:
            codes = self._codes(reader, [piece[c] for c in self.category_columns], n_rows)
        return Batch(_by_row(inputs, n_rows), codes, tuple(terms))

    def _from_matrix(self, reader: Reader, matrix: "Array | CSR", order: Order) -> Batch:
        categories = []
        if not self._only_numbers:
            for c in self.columns_of(lambda one: not {*one.kinds} <= {"number", "category"}):
                raise ValueError(f"Column {self.names[c]!r} must hold a {self.fields[c].kind}.")
            categories = matrix_columns(matrix[:, self.category_columns])
            matrix = matrix[:, self.number_columns]  # a copy
        dtype = np.float32 if matrix.dtype == np.float32 else np.float64
        if is_sparse(matrix):
            numbers = as_csr(matrix).astype(dtype, copy=False)
        else:
            numbers = matrix.astype(dtype, order=order, copy=False)
        if not self._only_numbers:
            self._blank_missing(numbers)
        return Batch(numbers, self._codes(reader, categories, matrix.shape[0]))

    def _blank_missing(self, numbers: CSR) -> None:
        """Put NaN in the place of the numbers, such as -999, that were declared to be missing."""
        for column in self.columns_of(lambda one: bool(one.reading.missing and one.input_names)):
            number = self.number_columns.index(column)
            for missing in self.fields[column].reading.missing_numbers():
                if is_sparse(numbers):
                    numbers.data[(numbers.indices == number) & (numbers.data == missing)] = np.nan
                else:
                    numbers[numbers[:, number] == missing, number] = np.nan

    @lazy
    def _only_numbers(self) -> bool:
        """Whether all columns are plain numbers, so that a matrix can be taken as it is."""
        return not self.columns_of(lambda field: not field.is_plain_number)

    def _codes(self, reader: Reader, categories: list, n_rows: int) -> np.ndarray:
        codes = np.empty((len(categories), n_rows), np.int32)
        for out, column, cells in zip(codes, self.category_columns, categories, strict=True):
            out[:] = reader.codes(self.fields[column], cells)
        return codes

    def encode_rows(self, rows: Sequence[Mapping]) -> Batch:
        """Encode a few rows, without the cost of building columns."""
        reader = Reader(Source())
        numbers, codes, terms = zip(*[self._encoded(reader, row) for row in rows], strict=True)
        return Batch(
            np.array(numbers, np.float64),
            np.array(codes, np.int32).T.copy(),
            tuple(map(stacked, zip(*terms, strict=True))) if terms[0] else (),
        )

    @lazy
    def _row_plan(self) -> list[tuple[str, Field, bool, bool, dict | None]]:
        """For each column: its name, its field, whether it is a plain number, whether it is a
        category, and a cache of its levels' numeric inputs and terms, or None if it has neither."""
        return [
            (one.name, one, one.is_plain_number, one.is_category, {} if one.input_names else None)
            for one in self.fields
        ]

    def _encoded(self, reader: Reader, row: Mapping) -> tuple[list, list[int], list[CSR]]:
        """Return one row's numbers, codes and terms.

        Plain numbers and known levels are taken directly, and any other cell is read as a column of
        one row.
        """
        numbers: list[float] = []
        codes: list[int] = []
        terms: list[CSR] = []
        for name, field, is_plain_number, is_category, of_levels in self._row_plan:
            try:
                value = row[name]
            except KeyError:
                row = {str(key): cell for key, cell in row.items()}
                find_places(self.names, row, "X")
                value = row[name]
            if is_plain_number and (value is None or type(value) in (float, int, bool)):
                numbers.append(np.nan if value is None else value)
                continue
            if is_category:
                code = field.codes.get(value) if type(value) is str and not field.unused else None
                codes.append(reader.code_of_cell(field, value) if code is None else code)
            if of_levels is not None:
                is_level = type(value) is str and value in field.codes
                inputs = of_levels.get(value) if is_level else None
                if inputs is None:
                    inputs = _inputs_of_cell(reader, field, value)
                    if is_level:
                        of_levels[value] = inputs
                numbers += inputs[0]
                terms += inputs[1]
        reader.first_row += 1
        return numbers, codes, terms


def _inputs_of_cell(reader: Reader, field: Field, cell: object) -> tuple[list, list[CSR]]:
    numbers = reader.numbers([field], [[cell]])[0] if field.value_kind else None
    inputs, terms = _inputs(reader, field, [cell], numbers, with_terms=True)
    return [one.item() for one in inputs], terms


def _inputs(
    reader: Reader, field: Field, column: list, numbers: np.ndarray | None, with_terms: bool
) -> tuple[list[np.ndarray], list[CSR]]:
    """Return a column's numeric inputs and its terms, given the `numbers` that its cells are."""
    if field.kind == "vector":
        matrix = reader.vectors(field, column)
        return [*matrix.T], [vectors.terms(matrix, field.scale_table)] if with_terms else []
    inputs, terms = [], []
    if numbers is not None:
        inputs = values.calendar(numbers) if field.value_kind == "datetime" else [numbers]
    if field.vocabularies:
        texts, places = reader.texts(field, column)
        lengths = np.array([np.nan if text is None else len(text) for text in texts], np.float64)
        inputs.append(lengths[places])
        if with_terms:
            terms = [one.terms(texts) for one in field.vocabularies]
            if len(texts) < len(places):
                terms = [one[places] for one in terms]
    return inputs, terms


def _by_row(inputs: list[np.ndarray], n_rows: int) -> np.ndarray:
    """Stack inputs as a (rows, inputs) matrix, transposing in pieces that stay in the cache."""
    matrix = np.empty((n_rows, len(inputs)))
    if not inputs:
        return matrix
    step = max(_TRANSPOSED_ROWS, _TRANSPOSED_CELLS // len(inputs))
    for begin in range(0, n_rows, step):
        matrix[begin : begin + step] = np.array([one[begin : begin + step] for one in inputs]).T
    return matrix


def dense(matrix: CSR) -> np.ndarray:
    """Return a NumPy, CuPy or sparse matrix as a dense array on the host."""
    return matrix.toarray() if is_sparse(matrix) else to_host(matrix)


def matrix_columns(matrix: "Array | CSR") -> list:
    """Return the columns of any matrix as a list of Arrow arrays."""
    from gpuboost.tables.columns import as_column

    return [as_column(column) for column in dense(matrix).T]
