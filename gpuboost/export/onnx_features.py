"""The part of an ONNX graph that turns input columns into the bins of a model's features.

Every tensor has the shape (rows, 1) or (rows, features).
"""

from functools import cache
from typing import Any

import numpy as np

from gpuboost.data.bins import PADDED, padded
from gpuboost.data.fields import UNSEEN, Field
from gpuboost.data.schema import Schema
from gpuboost.export.onnx_graph import Graph
from gpuboost.model import features as parts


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
        self.codes, self._inputs = cache(self._codes), cache(self._numeric_inputs)
        self.of: dict[parts.Part, str] = {}  # a feature's bins, or a table's entries
        ordered = parts.in_dependency_order(features)
        self._bin({p: self._number(p.input) for p in ordered if isinstance(p, parts.Numeric)})
        self._bin({p: self._rotated(p) for p in ordered if isinstance(p, parts.Rotated)})
        for part in ordered:
            if part not in self.of:
                self.of[part] = self._looked_up(part)

    def _codes(self, number: int) -> str:
        field = self.schema.fields[self.schema.category_columns[number]]
        codes = {} if field.exact else _other_spellings(field)
        for level, code in field.codes.items():
            codes[missing_token(field) if level is None else level] = code
        return self.graph(
            "LabelEncoder",
            field.name,
            keys_strings=list(codes),
            values_int64s=list(codes.values()),
            default_int64=-1,
        )

    def _looked_up(self, part: parts.Part) -> str:
        g = self.graph
        if isinstance(part, parts.Category):
            codes = self.codes(part.input)
            return g("Where", g("Less", codes, part.size), codes, -1)
        if isinstance(part, parts.Combination):  # a -1 on either side makes a key that is absent
            keys = g("Add", g("Mul", self.of[part.parent], 1 << 32), self.of[part.factor])
            return g(
                "LabelEncoder",
                keys,
                keys_tensor=part.keys,
                values_tensor=np.arange(part.size),
                default_tensor=np.array([-1]),
            )
        assert isinstance(part, parts.Lookup)
        return g.cast(g("Gather", part.bins, self.of[part.table]), np.int64)

    def _rotated(self, part: parts.Rotated) -> str:
        g, bins = self.graph, (self.of[part.first], self.of[part.second])
        return g("Add", *(g("Gather", *pair) for pair in zip(part.coordinates, bins, strict=True)))

    def _bin(self, values: dict[Any, str]) -> None:
        """One binary search for all of `values` at once."""
        if not values:
            return
        g, firsts = self.graph, np.arange(len(values)) * PADDED
        matrix = g("Concat", *values.values(), axis=1)
        table = g.constant(padded([part.borders for part in values]).ravel())
        at = g.constant(firsts - 1)  # the last border known to be below the value
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            probe = g("Add", at, step)
            at = g("Where", g("Less", g("Gather", table, probe), matrix), probe, at)
        bins = g("Where", g("IsNaN", matrix), 0, g("Sub", at, firsts - 2))
        for place, part in enumerate(values):
            self.of[part] = g.columns(bins, [place])

    def _number(self, number: int) -> str:
        column = self.schema.number_columns[number]
        return self._inputs(column)[self.schema.number_parts[number][1]]

    def _numeric_inputs(self, column: int) -> list[str]:
        field = self.schema.fields[column]
        g, numbers = self.graph, field.name
        for missing in field.reading.missing_numbers():
            numbers = g("Where", g("Equal", numbers, missing), np.nan, numbers)
        return _calendar(g, numbers) if field.kind == "datetime" else [numbers]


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
