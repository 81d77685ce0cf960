"""Builds the ONNX nodes that turn input columns into the values that trees compare.

Every tensor has the shape (rows, 1) or (rows, features).
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from gpuboost.export.known_levels import encoded_levels
from gpuboost.export.onnx_graph import Graph
from gpuboost.model.program import COMBINING, Operation, Program, Step
from gpuboost.tables.bins import PADDED
from gpuboost.tables.fields import OTHER, UNSEEN, Field

_PLAIN_NUMBER = r"[+-]?(\d{1,99}\.?\d*|\.\d{1,99})([eE][+-]?\d\d?)?"
_COMPARED = Operation.NUMERIC, Operation.PROJECTION, Operation.ROTATED, Operation.LOOKUP


class Compared(NamedTuple):
    """The tensor that the trees split on, with each feature's column and thresholds in it."""

    matrix: str
    columns: np.ndarray  # by feature
    thresholds: np.ndarray  # (features, bins): the largest value of each bin


def missing_token(field: Field) -> str:
    """Return the string that stands for a missing value: the empty one, unless that is a level."""
    token = ""
    while token in field.codes:
        token = f"<{token or 'missing'}>"
    return token


def _other_spellings(field: Field) -> dict[str, int]:
    """Return the codes of the commonest texts that are not a level, but are read as one."""
    words = field.reading.missing_words()
    texts = [case(word) for word in words for case in (str.lower, str.upper, str.title)]
    texts += ["NaN", *filter(None, field.respelled)]
    codes = {text: field.code_like(text) for text in texts}
    return {text: code for text, code in codes.items() if code != UNSEEN}


class FeatureGraph:
    """Adds a program's steps to a graph.

    Trees compare values, so a feature is binned only if another is made from it.
    """

    def __init__(self, graph: Graph, program: Program) -> None:
        self.graph, self.program, self.schema = graph, program, program.schema
        self.codes = cache(self._codes)
        self._levels = cache(lambda column: encoded_levels(self.schema.fields[column]))
        self._inputs = cache(self._numeric_inputs)
        by_bin = self.program.steps_of(Operation.BY_BIN, Operation.BY_KNOWN_BIN)
        rotated = self.program.steps_of(Operation.ROTATED)
        needed = {step.b for step in by_bin + rotated} | {step.a for step in rotated}
        binned = [step for step in self.program.steps_of(Operation.NUMERIC) if step.out in needed]
        self._bins = self._bin(binned) if binned else ""
        self._column_of = {step.out: column for column, step in enumerate(binned)}  # in `_bins`
        self._entries: dict[int, str] = {}  # by table
        for step in self.program.steps_of(Operation.CATEGORY, *COMBINING):
            self._entries[step.out] = self._entry(step)

    def compared(self) -> Compared:
        """Return what trees compare: a lookup's bin, or another feature's value. Bin 0 is NaN."""
        g, reals = self.graph, self.program.tables.reals
        numeric, projections, rotated, lookups = (
            [
                step
                for step in self.program.steps_of(operation)
                if step.out < self.program.n_features
            ]
            for operation in _COMPARED
        )
        pieces = [self._number(step.a) for step in numeric]
        pieces += map(self._projected, projections)
        if rotated:
            pieces.append(self._rotated(rotated))
        if lookups:
            bins = g("Concat", *map(self._looked_up, lookups), axis=1)
            pieces.append(g("Where", g("Equal", bins, 0), np.nan, g.cast(bins, np.float64)))
        thresholds = np.tile(np.arange(PADDED, dtype=np.float64), (self.program.n_features, 1))
        for step in numeric + projections + rotated:
            borders = reals[step.c if step.operation == Operation.ROTATED else step.b]
            thresholds[step.out] = np.append(np.nan, borders[:-1])
        slots = [step.out for step in numeric + projections + rotated + lookups]
        return Compared(g("Concat", *pieces, axis=1), np.argsort(slots), thresholds)

    def _codes(self, number: int) -> str:
        return self._code_in(self.schema.fields[self.schema.category_columns[number]])

    def _code_in(self, field: Field) -> str:
        codes = {} if field.exact else _other_spellings(field)
        for level, code in field.codes.items():
            codes[missing_token(field) if level is None else level] = code
        return self.graph(
            "LabelEncoder",
            field.name,
            keys_strings=list(codes),
            values_int64s=list(codes.values()),
            default_int64=field.codes.get(OTHER, UNSEEN),
        )

    def _by_level(self, column: int, table: np.ndarray) -> str:
        """Look up a number for each row's level. The code of a new level takes the last."""
        codes = self.codes(self.schema.category_columns.index(column))
        return self.graph("Gather", table.astype(np.float64), codes)

    def _projected(self, projection: Step) -> str:
        _, _, number, _, start, n_terms = projection
        column = self.schema.term_columns[number]
        terms = self._levels(column).terms[number - self.schema.term_columns.index(column)]
        weights = self.program.tables.weights[start : start + n_terms].astype(np.int64)
        return self._by_level(column, terms @ weights)

    def _entry(self, step: Step) -> str:
        """Return each row's entry in a table, or -1 if it has none."""
        g, size = self.graph, int(self.program.tables.sizes[step.out])
        if step.operation == Operation.CATEGORY:
            codes = self.codes(step.a)
            return g("Where", g("Less", codes, size), codes, -1)
        if step.operation == Operation.BY_ENTRY:
            codes = self._entries[step.b]
        else:
            codes = g.columns(self._bins, [self._column_of[step.b]])
        if step.operation == Operation.BY_KNOWN_BIN:
            codes = g("Where", g("Equal", codes, 0), 1, codes)
        known_parents, known_codes = self.program.keys_of(step)
        return g(  # a -1 on either side makes a key that is absent
            "LabelEncoder",
            g("Add", g("Mul", self._entries[step.a], 1 << 32), codes),
            keys_tensor=known_parents << 32 | known_codes,
            values_tensor=np.arange(size),
            default_tensor=np.array([-1]),
        )

    def _looked_up(self, lookup: Step) -> str:
        g, tables = self.graph, self.program.tables
        bins = tables.bins[lookup.b :][: tables.sizes[lookup.a] + 1]
        return g.cast(g("Gather", bins, self._entries[lookup.a]), np.int64)

    def _rotated(self, rotated: list[Step]) -> str:
        """Return the values of rotated features. Each distinct axis is looked up once."""
        g = self.graph
        slots, table, pairs = self.program.axes_of(rotated)
        bins = g.columns(self._bins, [self._column_of[slot] for slot in slots])
        coordinates = g("Gather", table.ravel(), g("Add", bins, np.arange(len(slots)) * PADDED))
        return g("Add", g.columns(coordinates, pairs[:, 0]), g.columns(coordinates, pairs[:, 1]))

    def _bin(self, numeric: list[Step]) -> str:
        """Return the bins of numeric features, by one binary search for all of them at once."""
        g = self.graph
        firsts = np.arange(len(numeric)) * PADDED
        matrix = g("Concat", *(self._number(step.a) for step in numeric), axis=1)
        table = g.constant(self.program.tables.reals[[step.b for step in numeric]].ravel())
        at = g.constant(firsts - 1)  # the last border known to be below the value
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            probe = g("Add", at, step)
            at = g("Where", g("Less", g("Gather", table, probe), matrix), probe, at)
        return g("Where", g("IsNaN", matrix), 0, g("Sub", at, firsts - 2))

    def _number(self, number: int) -> str:
        column = self.schema.number_columns[number]
        return self._inputs(column)[self.schema.number_origins[number][1]]

    def _numeric_inputs(self, column: int) -> list[str]:
        g = self.graph
        field = self.schema.fields[column]
        numbers, inputs = field.name, []
        if field.kind == "ordinal":
            codes = self._code_in(field)
            return [g("Where", g("Less", codes, 0), np.nan, g.cast(codes, np.float64))]
        if field.is_category and field.value_kind:
            numbers = self._spelled(column)
        for missing in field.reading.missing_numbers():
            numbers = g("Where", g("Equal", numbers, missing), np.nan, numbers)
        if field.value_kind:
            inputs = _calendar(g, numbers) if field.value_kind == "datetime" else [numbers]
        if field.vocabularies:
            inputs.append(self._by_level(column, self._levels(column).numbers[:, -1]))
        return inputs

    def _spelled(self, column: int) -> str:
        """Return the values of a string input: a level's, or else that of a plain number."""
        g, name = self.graph, self.schema.names[column]
        of_level = self._by_level(column, self._levels(column).numbers[:, 0])
        is_plain = g("RegexFullMatch", name, pattern=_PLAIN_NUMBER)
        digits = g("Where", is_plain, name, np.array("0", object))
        plain = g("Where", is_plain, g.cast(digits, np.float64), np.nan)
        return g("Where", g("IsNaN", of_level), plain, of_level)


def _calendar(g: Graph, instants: str) -> list[str]:
    """Compute `values.calendar` in ONNX.

    The calendar repeats every 400 years, so a table holds it.
    """
    unknown = g("IsNaN", g("Sub", instants, instants))
    whole = g.cast(g("Floor", g("Where", unknown, 0.0, instants)), np.int64)
    second = g("Mod", whole, 86400)  # which takes the sign of the divisor
    cycle = np.arange(146_097).astype("datetime64[D]")
    day = g("Mod", g("Div", g("Sub", whole, second), 86400), len(cycle))
    months = cycle.astype("datetime64[M]")
    inputs = (
        g("Gather", (months.astype(int) % 12 + 1).astype(np.uint8), day),
        g("Gather", ((cycle - months).astype(int) + 1).astype(np.uint8), day),
        g("Mod", g("Add", day, 3), 7),
        g("Div", second, 3600),
    )
    return [instants, *(g("Where", unknown, np.nan, g.cast(one, np.float64)) for one in inputs)]
