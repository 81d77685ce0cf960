"""The part of an ONNX graph that turns input columns into the bins of a model's features.

Every tensor has the shape (rows, 1) or (rows, features).
"""

from functools import cache

import numpy as np

from gpuboost.export.onnx_graph import Graph
from gpuboost.model import features as parts
from gpuboost.runtime import notices
from gpuboost.tables.bins import PADDED, padded
from gpuboost.tables.encoding import Batch
from gpuboost.tables.fields import OTHER, UNSEEN, Field
from gpuboost.tables.schema import Schema
from gpuboost.tables.sources import Cells
from gpuboost.tables.wide.entries import stacked

_PLAIN_NUMBER = r"[+-]?(\d{1,99}\.?\d*|\.\d{1,99})([eE][+-]?\d\d?)?"


def missing_token(field: Field) -> str:
    """The string that stands for a missing value: the empty one, unless that is a level."""
    token = ""
    while token in field.codes:
        token = f"<{token or 'missing'}>"
    return token


def _other_spellings(field: Field) -> dict[str, int]:
    """The commonest texts that are no level, but are read as one."""
    words = field.reading.missing_words()
    texts = [case(word) for word in words for case in (str.lower, str.upper, str.title)]
    texts += ["NaN", *filter(None, field.respelled)]
    codes = {text: field.code_like(text) for text in texts}
    return {text: code for text, code in codes.items() if code != UNSEEN}


class FeatureGraph:
    def __init__(self, graph: Graph, schema: Schema, features: tuple[parts.Feature, ...]) -> None:
        self.graph, self.schema = graph, schema
        self.codes = cache(self._codes)
        self._levels = cache(self._encoded_levels)
        self._inputs = cache(self._numeric_inputs)
        self.of: dict[parts.Part, str] = {}  # a feature's bins, or a table's entries
        ordered = parts.in_dependency_order(features)
        ingredients = dict.fromkeys(one for part in ordered for one in parts.ingredients(part))
        self._binned = [one for one in ingredients if isinstance(one, parts.Numeric)]
        self._bins = self._bin(self._binned) if self._binned else ""
        for part in ordered:
            if isinstance(part, parts.Combination) and isinstance(part.factor, parts.Numeric):
                self.of[part.factor] = graph.columns(self._bins, [self._binned.index(part.factor)])
            if isinstance(part, parts.Category | parts.Combination | parts.Lookup):
                self.of[part] = self._looked_up(part)

    def matrix(self, features: tuple[parts.Feature, ...]) -> tuple[str, np.ndarray]:
        """What trees compare, and each feature's column in it: a numeric or a rotated feature's
        value, and a lookup's bin. Bin 0 is NaN."""
        g = self.graph
        numeric = [one for one in features if isinstance(one, parts.Numeric)]
        rotated = [one for one in features if isinstance(one, parts.Rotated)]
        lookups = [one for one in features if isinstance(one, parts.Lookup)]
        projections = [one for one in features if isinstance(one, parts.Projection)]
        pieces = [self._number(one.input) for one in numeric]
        pieces += map(self._projected, projections)
        if rotated:
            pieces.append(self._rotated(rotated))
        if lookups:
            bins = g("Concat", *(self.of[one] for one in lookups), axis=1)
            pieces.append(g("Where", g("Equal", bins, 0), np.nan, g.cast(bins, np.float64)))
        in_order: list[parts.Feature] = [*numeric, *projections, *rotated, *lookups]
        places = {one: c for c, one in enumerate(in_order)}
        return g("Concat", *pieces, axis=1), np.array([places[one] for one in features])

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

    def _encoded_levels(self, column: int) -> Batch:
        """Return the inputs that each of a column's levels gives, and last a missing value's."""
        field = self.schema.fields[column]
        texts = [None if level == OTHER else level for level in field.levels]
        with notices.collecting():  # they were met in training
            batches = list(Schema((field,), named=False).batches(Cells([[*texts, None]])))
        numbers, codes, terms = zip(*batches, strict=True)
        by_input = zip(*terms, strict=True)
        return Batch(np.vstack(numbers), np.hstack(codes), tuple(map(stacked, by_input)))

    def _by_level(self, column: int, table: np.ndarray) -> str:
        """Look up a number for each row's level. The code of a new level takes the last."""
        codes = self.codes(self.schema.category_columns.index(column))
        return self.graph("Gather", table.astype(np.float64), codes)

    def _projected(self, projection: parts.Projection) -> str:
        column = self.schema.term_columns[projection.input]
        terms = self._levels(column).terms[
            projection.input - self.schema.term_columns.index(column)
        ]
        return self._by_level(column, terms @ projection.weights)

    def _looked_up(self, part: parts.Part) -> str:
        g = self.graph
        if isinstance(part, parts.Category):
            codes = self.codes(part.input)
            return g("Where", g("Less", codes, part.size), codes, -1)
        if isinstance(part, parts.Combination):  # a -1 on either side makes a key that is absent
            codes = self.of[part.factor]
            if part.missing_is_lowest:
                codes = g("Where", g("Equal", codes, 0), 1, codes)
            keys = g("Add", g("Mul", self.of[part.parent], 1 << 32), codes)
            return g(
                "LabelEncoder",
                keys,
                keys_tensor=part.keys,
                values_tensor=np.arange(part.size),
                default_tensor=np.array([-1]),
            )
        assert isinstance(part, parts.Lookup)
        return g.cast(g("Gather", part.bins, self.of[part.table]), np.int64)

    def _rotated(self, rotated: list[parts.Rotated]) -> str:
        """Each distinct row of coordinates is looked up once."""
        g = self.graph
        axes, pairs = parts.distinct_axes(rotated)
        table = np.concatenate([axis.coordinates for axis in axes])
        bins = g.columns(self._bins, [self._binned.index(axis.numeric) for axis in axes])
        coordinates = g("Gather", table, g("Add", bins, np.arange(len(axes)) * PADDED))
        return g("Add", g.columns(coordinates, pairs[:, 0]), g.columns(coordinates, pairs[:, 1]))

    def _bin(self, numeric: list[parts.Numeric]) -> str:
        """One binary search for all of them at once."""
        g = self.graph
        firsts = np.arange(len(numeric)) * PADDED
        matrix = g("Concat", *(self._number(one.input) for one in numeric), axis=1)
        table = g.constant(padded([one.borders for one in numeric]).ravel())
        at = g.constant(firsts - 1)  # the last border known to be below the value
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            probe = g("Add", at, step)
            at = g("Where", g("Less", g("Gather", table, probe), matrix), probe, at)
        return g("Where", g("IsNaN", matrix), 0, g("Sub", at, firsts - 2))

    def _number(self, number: int) -> str:
        column = self.schema.number_columns[number]
        return self._inputs(column)[self.schema.number_parts[number][1]]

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
    """`values.calendar`. The Gregorian calendar repeats every 400 years, so a table holds it."""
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
