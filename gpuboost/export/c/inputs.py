"""Maps a model's columns to the `numbers` and `strings` arguments of the exported C function."""

from enum import IntEnum
from typing import NamedTuple

from gpuboost.export.c.code import CCode, GrowingArray, Range
from gpuboost.export.c.strings import Strings
from gpuboost.tables.fields import Field
from gpuboost.tables.schema import Schema
from gpuboost.tables.tokens import Vocabulary
from gpuboost.tables.vectors import STEPS_A_SPREAD


class _From(IntEnum):
    NUMBER = 0
    VALUE = 1
    LENGTH = 2


class NumericInput(NamedTuple):
    """Where a numeric step finds its value. It mirrors a struct in `evaluator.c`."""

    source: _From = _From.NUMBER
    place: int = 0
    calendar_part: int = 0
    missing: Range = Range()


class TermInput(NamedTuple):
    """How a text or a vector gives its terms. It mirrors a struct in `evaluator.c`."""

    is_text: bool = False
    place: int = 0
    projections: Range = Range()
    tokens: Range = Range()
    separators: Range = Range()
    singles: Range = Range()
    parts: Range = Range()


def _is_string(field: Field) -> bool:
    return field.is_category or field.kind in ("ordinal", "text") or bool(field.vocabularies)


def _n_numbers(field: Field) -> int:
    if field.kind == "vector":
        return len(field.scales)
    return 0 if _is_string(field) else 1


class EvaluatorInputs:
    """Collects the tables with which `evaluator.c` reads its arguments.

    Every column of the schema is an argument, but only those that a step reads get tables.
    """

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.number_names: list[str] = []
        self.string_names: list[str] = []
        self._places: dict[int, int] = {}  # by column: its first number, or its string
        vectors = {c for c in schema.term_columns if schema.fields[c].kind == "vector"}
        for place, column in enumerate(schema.columns_of(_n_numbers)):
            name, part = schema.names[column], place - self._places.setdefault(column, place)
            if column in vectors:
                name = f"{name} (part {part})"
            self.number_names.append(name)
        for place, column in enumerate(schema.columns_of(_is_string)):
            self._places[column] = place
            self.string_names.append(schema.names[column])
        self._strings = Strings()
        self._used_strings: dict[int, int] = {}  # by column
        self._numeric_inputs: list[NumericInput] = []
        self._term_inputs: list[TermInput] = []
        self._missing_numbers, self._scales = GrowingArray(), GrowingArray()

    def add_categorical(self, number: int) -> int:
        """Return the place among the used strings of one of the schema's categorical inputs."""
        return self._string(self.schema.category_columns[number])

    def add_numeric(self, number: int) -> int:
        """Return the place among the evaluator's numeric inputs of one of the schema's."""
        column = self.schema.number_columns[number]
        field = self.schema.fields[column]
        part = number - self.schema.first_inputs[field.name]
        if field.kind == "vector":
            found = NumericInput(_From.NUMBER, self._places[column] + part)
        elif field.vocabularies and part == len(field.input_names) - 1:
            found = NumericInput(_From.LENGTH, self._string(column))
        else:
            declared = [] if field.kind == "ordinal" else field.reading.missing_numbers()
            missing = self._missing_numbers.add(declared)
            if _is_string(field):
                found = NumericInput(_From.VALUE, self._string(column), part, missing)
            else:
                found = NumericInput(_From.NUMBER, self._places[column], part, missing)
        self._numeric_inputs.append(found)
        return len(self._numeric_inputs) - 1

    def add_terms(self, number: int, projections: Range) -> None:
        """Have the evaluator find some projections of one of the schema's inputs with terms."""
        column = self.schema.term_columns[number]
        field = self.schema.fields[column]
        if field.kind == "vector":
            parts = self._scales.add(field.scales)
            found = TermInput(False, self._places[column], projections, parts=parts)
        else:
            vocabulary = field.vocabularies[number - self.schema.term_columns.index(column)]
            found = TermInput(
                True,
                self._string(column),
                projections,
                self._strings.add_dictionary(_terms(vocabulary)),
                self._strings.characters.add_set(vocabulary.rule.separators),
                self._strings.characters.add_set(vocabulary.rule.singles),
            )
        self._term_inputs.append(found)

    def write(self, source: CCode) -> None:
        """Declare the tables of all inputs that were added in the C file."""
        texts = (self.schema.fields[column] for column in self._used_strings)
        source.constants(
            N_TERM_INPUTS=len(self._term_inputs),
            MOST_TOKENS=max((size for one in texts for size in one.term_sizes), default=0),
            STEPS_A_SPREAD=STEPS_A_SPREAD,
        )
        source.structs("NumericInput", "numeric_inputs", self._numeric_inputs, NumericInput())
        source.structs("TermInput", "term_inputs", self._term_inputs, TermInput())
        source.integers(string_places=[self._places[column] for column in self._used_strings])
        source.reals(
            missing_numbers=self._missing_numbers.values,
            part_centres=[centre for centre, _ in self._scales.values],
            part_spreads=[spread for _, spread in self._scales.values],
        )
        self._strings.write(source)

    def _string(self, column: int) -> int:
        if column not in self._used_strings:
            self._used_strings[column] = len(self._used_strings)
            self._strings.add_column(self.schema.fields[column])
        return self._used_strings[column]


def _terms(vocabulary: Vocabulary) -> dict[str, int]:
    """Return each token's term. A pair counts only if each of its words is a token too."""
    terms = {token: term for term, token in enumerate(vocabulary.tokens)}
    return {
        token: term
        for token, term in terms.items()
        if all(word in terms for word in token.split(" ", 1))
    }
