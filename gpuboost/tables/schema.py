"""The columns that a model expects, and how to find and read them in a table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import lazy
from gpuboost.tables.encoding import Batch, Encoding, dense
from gpuboost.tables.fields import Field
from gpuboost.tables.names import find_column, find_places
from gpuboost.tables.sources import Source
from gpuboost.tables.sparse import CSR, empty_csr, stacked
from gpuboost.tables.values import Kind


@dataclass(frozen=True)
class Schema(Encoding):
    """A model's columns in order. It finds them in a table, and encodes them as batches."""

    named: bool  # False if training had an array, whose columns are called x0, x1, ...

    @lazy
    def date_columns(self) -> list[int]:
        """The columns that are read as dates."""
        return self.columns_of(lambda field: field.value_kind == "datetime")

    @lazy
    def mainly_categorical_columns(self) -> list[int]:
        """The columns that are mainly a category or a text, and also give numeric inputs.

        Trees may split on those inputs. In a combination or a rotation they would be noise.
        """
        return self.columns_of(lambda one: bool(one.also) and one.kind in ("category", "text"))

    @lazy
    def instant_inputs(self) -> list[int]:
        """The numeric input that holds each date's instant."""
        return [self.first_inputs[self.names[column]] for column in self.date_columns]

    @lazy
    def number_names(self) -> list[str]:
        """A name for people for each numeric input, such as "day (month)"."""
        return [
            f"{field.name} ({part})" if part else field.name
            for field in self.fields
            for part in field.input_names
        ]

    @lazy
    def first_inputs(self) -> dict[str, int]:
        """By a column's name, its first numeric input, or if it has none, its categorical one."""
        found: dict[str, int] = {}
        for columns in (self.number_columns, self.category_columns):
            for number, column in enumerate(columns):
                found.setdefault(self.names[column], number)
        return found

    @lazy
    def number_origins(self) -> list[tuple[str, int]]:
        """For each numeric input, its column's name and its place among that column's inputs."""
        names = [self.names[column] for column in self.number_columns]
        return [(name, number - self.first_inputs[name]) for number, name in enumerate(names)]

    def position(self, column: str | int, parameter: str) -> int:
        """Return the position of a column that `parameter` gives by name or by position."""
        return find_column(self.names, column, parameter)

    def locate(self, source: Source) -> list[int]:
        """Return each field's position in `source`, by name if both have names, else by order."""
        if self.named and source.names is not None:
            return find_places(self.names, source.names, "X")
        if source.n_columns != len(self.fields):
            raise ValueError(
                f"X has {source.n_columns} features, but gpuboost is expecting "
                f"{len(self.fields)} features as input."
            )
        if source.names is not None and set(source.names) == set(self.names):
            return find_places(self.names, source.names, "X")
        return list(range(source.n_columns))

    def with_unused(self, reasons: Mapping[int, str]) -> "Schema":
        """Return the schema with some columns marked unused, each for the given reason."""
        fields = list(self.fields)
        for column, reason in reasons.items():
            fields[column] = replace(fields[column], unused=fields[column].unused or reason)
        return replace(self, fields=tuple(fields))

    def batches(self, source: Source) -> Iterator[Batch]:
        """Encode all rows of a source, batch by batch."""
        return self._batches(
            source, self.locate(source), with_terms=True, with_codes=True, order="C"
        )

    def number_batches(self, source: Source) -> Iterator["Array | CSR"]:
        """Yield each batch's (rows, numeric inputs), without reading the other columns.

        A host batch may lie in memory by column, as a frame does. Most passes over a table need
        only a few of its rows or columns, and transposing all would take longer than they do.
        """
        chosen = sorted(set(self.number_columns))
        return (batch.numbers for batch in self._restricted(source, chosen))

    def first_numbers(self, source: Source, column: int) -> np.ndarray:
        """Return a column's first numeric input, (rows,). A date's is its seconds since 1970."""
        batches = self._restricted(source, [column])
        found = (dense(batch.numbers[:, :1])[:, 0].copy() for batch in batches)
        return np.concatenate([np.zeros(0), *found])

    def all_codes(self, source: Source) -> list[np.ndarray]:
        """Return for each categorical input the int32 codes of all rows."""
        none = np.zeros((len(self.category_columns), 0), np.int32)
        batches = self._restricted(source, self.category_columns, "category")
        return [*np.hstack([none, *(batch.codes for batch in batches)])]

    def all_terms(self, source: Source) -> list[CSR]:
        """Return for each input with terms a CSR matrix of shape (rows, terms)."""
        found = []
        for column in dict.fromkeys(self.term_columns):
            batches = self._restricted(source, [column], "text")
            pieces = [batch.terms for batch in batches]
            for number, size in enumerate(self.fields[column].term_sizes):
                its_pieces = [terms[number] for terms in pieces]
                found.append(stacked(its_pieces or [empty_csr(0, size, np.int8)]))
        return found

    def _restricted(
        self, source: Source, chosen: list[int], only: Kind | None = None
    ) -> Iterator[Batch]:
        """Read the chosen columns, either `only` for codes or for terms, or else for numbers."""
        places = self.locate(source)
        if not chosen:
            return iter(())
        schema = self
        if only or len(chosen) < len(self.fields):
            fields = [self.fields[c] for c in chosen]
            fields = [_read_only_as(only, one) if only and one.also else one for one in fields]
            schema = Schema(tuple(fields), self.named)
        its_places = [places[c] for c in chosen]
        return schema._batches(source, its_places, only == "text", only == "category", order="K")


def _read_only_as(kind: Kind, field: Field) -> Field:
    """Return a field with only one of its kinds.

    In a column of values, `closed` is about strays alone, so it is cleared: new levels there are no
    cause for a warning.
    """
    return replace(field.read_as([kind]), closed=field.closed and field.kind == kind)


def joined_schema(first: Schema, second: Schema) -> Schema:
    """Return the schema that serves both a model and the trees that continue it."""
    earlier = {field.name: field for field in first.fields if not field.unused}
    fields = (
        _joined(earlier[one.name], one) if one.name in earlier else one for one in second.fields
    )
    return replace(second, fields=tuple(fields))


def _joined(old: Field, new: Field) -> Field:
    """Merge two fields of a column.

    A term's value depends on its whole vocabulary, so earlier trees keep theirs.
    """
    if old == new:
        return new
    kind, *also = dict.fromkeys([*old.kinds, *new.kinds])
    vocabularies = tuple(dict.fromkeys([*old.vocabularies, *new.vocabularies]))
    return replace(new, kind=kind, also=tuple(also), vocabularies=vocabularies)
