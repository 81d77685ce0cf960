"""The columns that a model expects, and their encoding as numbers and category codes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuboost.data import values
from gpuboost.data.fields import UNSEEN, Field
from gpuboost.data.reader import Reader
from gpuboost.data.sources import Source, on_device
from gpuboost.runtime.cards import on_card, to_host
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import lazy

_ONE_ROW = Source()


class Batch(NamedTuple):
    numbers: Array  # (rows, numeric inputs), C-ordered float32 or float64, on the host or a GPU
    codes: np.ndarray  # (categorical inputs, rows) int32


@dataclass(frozen=True)
class Schema:
    """A categorical column is one categorical input, a datetime five numeric inputs (see
    `values.CALENDAR`), and any other column one numeric input."""

    fields: tuple[Field, ...]
    named: bool  # False if training had an array, whose columns are called x0, x1, ...

    @lazy
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @lazy
    def category_columns(self) -> list[int]:
        """The column of each categorical input."""
        return [c for c, field in enumerate(self.fields) if field.kind == "category"]

    @lazy
    def date_columns(self) -> list[int]:
        return [c for c, field in enumerate(self.fields) if field.kind == "datetime"]

    @lazy
    def number_columns(self) -> list[int]:
        """The column of each numeric input."""
        widths = {"category": 0, "datetime": len(values.CALENDAR)}
        return [c for c, field in enumerate(self.fields) for _ in range(widths.get(field.kind, 1))]

    @lazy
    def number_names(self) -> list[str]:
        names: list[str] = []
        for field in self.fields:
            if field.kind == "datetime":
                names += [f"{field.name} ({part})" for part in values.CALENDAR]
            elif field.kind != "category":
                names.append(field.name)
        return names

    @lazy
    def first_inputs(self) -> dict[str, int]:
        """By name, a column's categorical input or its first numeric one."""
        found: dict[str, int] = {}
        for columns in (self.category_columns, self.number_columns):
            for number, column in enumerate(columns):
                found.setdefault(self.names[column], number)
        return found

    @lazy
    def number_parts(self) -> list[tuple[str, int]]:
        """For each numeric input, its column's name and its place among that column's inputs."""
        names = [self.names[column] for column in self.number_columns]
        return [(name, number - self.first_inputs[name]) for number, name in enumerate(names)]

    def position(self, column: str | int, parameter: str) -> int:
        return find_column(self.names, column, parameter)

    def locate(self, source: Source) -> list[int]:
        """Where each field is in `source`: by name if both have names, else by position."""
        if self.named and source.names is not None:
            places = {name: c for c, name in enumerate(source.names)}
            self._require(places)
            return [places[name] for name in self.names]
        if source.n_columns != len(self.fields):
            raise ValueError(
                f"X has {source.n_columns} features, but gpuboost is expecting "
                f"{len(self.fields)} features as input."
            )
        if source.names is not None and set(source.names) == set(self.names):
            return [source.names.index(name) for name in self.names]
        return list(range(source.n_columns))

    def _require(self, present: Mapping[str, object]) -> None:
        absent = [name for name in self.names if name not in present]
        if absent:
            others = [name for name in present if name not in self.names]
            also = f" It has {others[:10]}, which training did not." if others else ""
            raise ValueError(f"X lacks the training column(s) {absent[:10]}.{also}")

    def with_unused(self, reasons: Mapping[int, str | None]) -> "Schema":
        """With the reason why each of some columns is not read, or None if it is."""
        fields = list(self.fields)
        for column, reason in reasons.items():
            fields[column] = replace(fields[column], unused=reason)
        return replace(self, fields=tuple(fields))

    def batches(self, source: Source) -> Iterator[Batch]:
        return self._batches(source, self.locate(source))

    def number_batches(self, source: Source) -> Iterator[Array]:
        """`Batch.numbers`, without reading the other columns."""
        chosen = sorted(set(self.number_columns))
        return (batch.numbers for batch in self._restricted(source, chosen))

    def first_numbers(self, source: Source, column: int) -> np.ndarray:
        """A column's first numeric input: of a date, its seconds since 1970."""
        found = (
            to_host(batch.numbers)[:, 0].copy() for batch in self._restricted(source, [column])
        )
        return np.concatenate([np.zeros(0), *found])

    def all_codes(self, source: Source) -> list[np.ndarray]:
        """For each categorical input, the codes of all rows."""
        none = np.zeros((len(self.category_columns), 0), np.int32)
        batches = self._restricted(source, self.category_columns)
        return [*np.hstack([none, *(batch.codes for batch in batches)])]

    def _restricted(self, source: Source, chosen: list[int]) -> Iterator[Batch]:
        part, places = (
            Schema(tuple(self.fields[c] for c in chosen), self.named),
            self.locate(source),
        )
        return part._batches(source, [places[c] for c in chosen]) if chosen else iter(())

    def _batches(self, source: Source, places: list[int]) -> Iterator[Batch]:
        reader = Reader(source)
        for piece in source.slices(places):
            with on_card(source.device):
                read = self._from_columns if isinstance(piece, list) else self._from_matrix
                batch = read(reader, piece)
            reader.first_row += len(batch.numbers)
            yield batch

    def _from_columns(self, reader: Reader, piece: list) -> Batch:
        chosen, inputs = sorted(set(self.number_columns)), []
        fields = [self.fields[c] for c in chosen]
        for field, numbers in zip(
            fields, reader.numbers(fields, [piece[c] for c in chosen]), strict=True
        ):
            inputs += values.calendar(numbers) if field.kind == "datetime" else [numbers]
        matrix = np.array(inputs, np.float64).reshape(len(inputs), len(piece[0]))
        codes = self._codes(reader, [piece[c] for c in self.category_columns], len(piece[0]))
        return Batch(np.ascontiguousarray(matrix.T), codes)

    def _from_matrix(self, reader: Reader, matrix: Array) -> Batch:
        if not self._only_numbers and not on_device(matrix):
            return self._from_columns(reader, matrix_columns(matrix))
        categories = []
        if not self._only_numbers:
            for field in self.fields:
                if field.kind not in ("number", "category"):
                    raise ValueError(f"Column {field.name!r} must hold a {field.kind}.")
            categories = matrix_columns(matrix[:, self.category_columns])
            matrix = matrix[:, self.number_columns]  # a copy
        dtype = np.float32 if matrix.dtype == np.float32 else np.float64
        numbers = matrix.astype(dtype, order="C", copy=False)
        for number, column in enumerate(() if self._only_numbers else self.number_columns):
            for missing in self.fields[column].reading.missing_numbers():
                numbers[numbers[:, number] == missing, number] = np.nan
        return Batch(numbers, self._codes(reader, categories, len(matrix)))

    @lazy
    def _only_numbers(self) -> bool:
        """Whether a matrix can be taken as it is."""
        return all(one.kind == "number" and not one.reading.missing for one in self.fields)

    def _codes(self, reader: Reader, categories: list, n_rows: int) -> np.ndarray:
        codes = np.empty((len(categories), n_rows), np.int32)
        for out, column, cells in zip(codes, self.category_columns, categories, strict=True):
            out[:] = reader.codes(self.fields[column], cells)
        return codes

    def encode_row(self, row: Mapping) -> Batch:
        """One row, without the cost of building columns."""
        numbers: list[float] = []
        codes, reader = [], Reader(_ONE_ROW)
        for field in self.fields:
            try:
                value = row[field.name]
            except KeyError:
                row = {str(name): value for name, value in row.items()}
                self._require(row)
                value = row[field.name]
            if field.kind == "category":
                codes.append(UNSEEN if field.unused else reader.code(field, values.level(value)))
            elif (
                field.kind == "number" and type(value) in (float, int) and not field.reading.missing
            ):
                numbers.append(value)
            else:
                (read,) = reader.numbers([field], [[value]])
                inputs = values.calendar(read) if field.kind == "datetime" else [read]
                numbers += [one.item() for one in inputs]
        return Batch(np.array([numbers], np.float64), np.array(codes, np.int32).reshape(-1, 1))


def matrix_columns(matrix: Array) -> list:
    from gpuboost.data.columns import as_column

    return [as_column(column) for column in to_host(matrix).T]


def find_column(names: Sequence[str], column: str | int, parameter: str) -> int:
    """The position of a column that a parameter gives by name or by position."""
    if str(column) in names:
        return names.index(str(column))
    if isinstance(column, int | np.integer) and 0 <= column < len(names):
        return int(column)
    raise ValueError(f"{parameter} names the column {column!r}, which X does not have.")
