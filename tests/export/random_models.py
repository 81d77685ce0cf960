"""Random models over every kind of column, and rows that try each way to spell a cell.

No fit makes them, so that every input is split on often, and a misreading changes the prediction.
"""

import sys
import unicodedata
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from gpuboost import Model
from gpuboost.model import features as parts
from gpuboost.model.ensemble import Ensemble, UnseenShift
from gpuboost.model.links import CLASS_LINKS, Link
from gpuboost.model.rounding import rounded_coordinates, with_rounded_leaves
from gpuboost.tables.fields import NOT_SPLIT_ON, OTHER, Field, Reading
from gpuboost.tables.schema import Schema
from gpuboost.tables.tokens import RULE, RULE_OF_FORMAT_2, Vocabulary
from tests import forests

# What C could take for code: trigraphs, quotes, the end of a comment, escapes and a NUL.
HOSTILE = ["??/", "??=x", '"; abort(); "', "*/ #error", "/* TABLES */", "\\", "\\0", "a\0b", "%s\n"]
WORDS = [
    *["good", "not", "a", "Stra\xdfe", "caf\xe9", "\ufb01ne", "\uff21\uff22", "\u212b", "K", ":)"],
    *["\u039f\u0394\u039f\u03a3", "\u0130z", "\u1e69", "q\u0323\u0307", "\u1f82", "\u0958", "\xbd"],
    *[
        "\ud55c\uae00",
        "\uac00",
        "\u320e",
        "\u304c\u65e5\u672c",
        "\uff76\uff9e",
        "\u0e19\u0e49\u0e33",
    ],
    *[
        "\U0001f600",
        "\u2764\ufe0f",
        "\U0001d400",
        "\U0002f800",
        "\u0b4c",
        "\u0f73",
        "\ufdfa",
        "\xa8",
    ],
]
SPACES = [" ", " ", " ", "", "\xa0", "\r\n", "\n", "\t", "\u2003", "\u2000", "\u3000", "\x1c", ", "]
MARKS = "\u0301\u0307\u0323\u0328\u0345\u0344\u05b0\u0f71\u3099\u11a8\u1161\u0b57\u0338"
MISSING = [
    None,
    "",
    " ",
    "NA",
    " n/a ",
    "null",
    "None",
    "-",
    "?",
    "NaT",
    "\u212aA",
    "K\xd6",
    "k\xf6",
]
NUMBERS = [
    *[
        "9",
        "09",
        "009",
        "9.0",
        "+9",
        "9e0",
        "90E-1",
        " 9 ",
        "\u0669",
        "\uff19",
        "-0",
        "0",
        "00",
        "1",
    ],
    *[
        "true",
        "TRUE",
        "False",
        "0.1",
        ".10",
        "0.10000000149011612",
        "2.5",
        "25e-1",
        "7",
        "07",
        "7.",
    ],
    *["12345678901234567168", "12345678901234567169", "012345678901234567168", "1e300", "-3", "12"],
    *["1e-400", "9" * 400, "9" * 401, "1.2.3", "e5", "1e", "+", "9x", "-999", "\uff0b9"],
]
SHOWN = [
    *[
        "$12",
        "12 \u20ac",
        "-\xa33.5",
        "(4)",
        "($1,200.50)",
        "5%",
        "2.5 %",
        "\u22127",
        "inf",
        "-Inf",
    ],
    *["1,200,300", "12,34,567", "1 200", "1\u202f200", "1\u2019200", "\uff11\uff0e\uff15", "$$1"],
]
DATES = [
    *["2020-01-05", "2020-01-05 00:00", "2020-01-05T00:00:00.000000", "2020-01-05T01:00+01:00"],
    *["2020-02-29T13:30:15Z", "2020-02-29 13:30:15.25", "1969-12-31T23:59:59.5", "2021-02-29"],
    *["2019-12-31T20:00-05:30", "2020-03", "2020-13", "2020-01-05T25:00", "1900-03-01", "soon"],
]
_DATE_LEVELS = ("2020-01-05T00:00:00.000000", "2020-02-29 13:30:15", "2020-03", "soon")


def _vocabulary(rng, rule):
    words = sorted({word for text in WORDS + HOSTILE for word in rule.words(text)})
    pairs = {" ".join(pair) for text in WORDS for pair in pairwise(rule.words(text))}
    pairs |= {" ".join(rng.choice(np.array(words, object), 2)) for _ in range(400)}
    return Vocabulary(tuple(sorted({*words[::2], *words[1::3], *pairs})), rule)


def fields(rng, with_text):
    """Return each field with the strings from which its cells are made, if it takes strings."""
    numbered = ("9", "07", "7", "1", "False", "0.1", "2.50", "12345678901234567168", "-3", "1e300")
    own_words = Reading(missing=("k\xf6", "ka", "-999"))
    found = [
        (Field("x", "number"), None),
        (Field('??/ "y" */', "number", reading=own_words), None),
        (Field("idle", "category", unused=NOT_SPLIT_ON), WORDS),
        (Field("when", "datetime"), None),
        (Field("span", "duration"), None),
        (Field("v\0\xe9", "vector", scales=((0.0, 1.0), (1.0, 0.5), (-2.0, 40.0))), None),
        (Field("word", "category", (*WORDS[::2], None, *HOSTILE, "a b", "a\nb")), WORDS + HOSTILE),
        (Field("untidy", "category", (" a", "cafe\u0301", "NA", "", "K ", "K\t")), WORDS),
        (Field("own", "category", ("good", None, "K", OTHER), own_words), WORDS),
        (Field("format 1", "category", ("9", "", "caf\xe9", None), exact=True), WORDS + NUMBERS),
        (Field("rank", "ordinal", ("good", "9", "\u1e69", "a")), WORDS + NUMBERS),
        (Field("numbered", "category", numbered), NUMBERS),
        (Field("dated", "category", _DATE_LEVELS), DATES),
        (Field("code", "category", numbered, also=("number",)), NUMBERS + SHOWN),
        (Field("season", "category", _DATE_LEVELS, also=("datetime",)), DATES),
        (Field("day", "datetime", ("soon", None, OTHER), also=("category",)), DATES),
    ]
    comma = Field("comma", "category", ("1,5", "2"), Reading(","), also=("number",))
    found.append((comma, ["1,5", "2,25", "1.200", "1.200,5", "3 \u20ac", "2", "-7,5%"]))
    if with_text:
        new, old = (_vocabulary(rng, rule) for rule in (RULE, RULE_OF_FORMAT_2))
        text = Field("text", "text", vocabularies=(old, new))
        label = Field("label", "category", ("good", "a not"), own_words, also=("text",))
        price = Field("price", "number", ("good", OTHER), also=("category", "text"))
        found += [
            (text, WORDS + HOSTILE),
            (replace(label, vocabularies=(new,)), WORDS),
            (replace(price, vocabularies=(new,)), NUMBERS + SHOWN + WORDS[:4]),
        ]
    return found


@cache
def _changing_characters():
    """Return all that normalisation or case folding may touch."""
    every = map(chr, range(min(0x30000, sys.maxunicode)))
    return [
        c
        for c in every
        if unicodedata.decomposition(c) or unicodedata.combining(c) or c.casefold() != c
    ]


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _respelled(rng, text):
    form = _pick(rng, [None, None, "NFC", "NFD", "NFKD"])
    text = unicodedata.normalize(form, text) if form else text
    if rng.random() < 0.15:
        text += "".join(_pick(rng, MARKS) for _ in range(rng.integers(1, 5)))
    return text.upper() if rng.random() < 0.1 else text


def _string(rng, field, pool):
    if rng.random() < 0.12:
        return _pick(rng, MISSING)
    if field.value_kind:
        return _pick(rng, ["", "", "\t"]) + _pick(rng, pool)
    text = _pick(rng, SPACES) * (rng.random() < 0.2) + _respelled(rng, _pick(rng, pool))
    for _ in range(rng.integers(12) if field.vocabularies else rng.random() < 0.2):
        more = _pick(rng, [pool, pool, ["b"], _changing_characters()])
        text += _pick(rng, SPACES) + _respelled(rng, _pick(rng, more))
    return text + _pick(rng, SPACES) * (rng.random() < 0.2)


def rows(rng, columns, n_rows):
    """Return a table as a dict of columns."""
    table = {}
    for field, pool in columns:
        numbers = rng.normal(size=(n_rows, max(1, len(field.scales)))).round(2)
        odd = rng.random(numbers.shape) < 0.15
        if pool:
            table[field.name] = [_string(rng, field, pool) for _ in range(n_rows)]
        elif field.kind in ("datetime", "duration"):
            unit = "datetime64[ms]" if field.kind == "datetime" else "timedelta64[ms]"
            table[field.name] = rng.integers(-(10**13), 10**13, n_rows).astype(unit)
            table[field.name][odd[:, 0]] = "NaT"
        else:
            numbers[odd] = rng.choice([np.nan, np.nan, np.inf, -np.inf, -999, 1e308], odd.sum())
            table[field.name] = [*numbers] if field.kind == "vector" else numbers[:, 0]
    return table


def _borders(rng, values):
    """Many of the values themselves, so that rows lie on borders."""
    distinct = np.unique(values[np.isfinite(values)])
    return np.sort(rng.permutation(distinct)[:254]).astype(np.float64)


def _features(rng, schema, batch):
    numerics = [parts.Numeric(i, _borders(rng, its)) for i, its in enumerate(batch.numbers.T)]
    categories = [
        parts.Category(i, len(schema.fields[c].levels) - rng.integers(2))
        for i, c in enumerate(schema.category_columns)
        if not schema.fields[c].unused
    ]
    tables = [*categories]
    for _ in range(12):
        parent, factor = _pick(rng, tables), _pick(rng, categories + numerics)
        by_bin = isinstance(factor, parts.Numeric)
        n_codes = len(factor.borders) + 2 if by_bin else factor.size
        density = _pick(rng, [0.8, 0.8, 0.004])  # the CPU searches a sparse table, and masks others
        entries, codes = np.nonzero(rng.random((min(parent.size, 200), n_codes)) < density)
        keys, is_lowest = entries << 32 | codes, by_bin and bool(rng.integers(2))
        tables.append(parts.Combination(parent, factor, keys, is_lowest))
    found = [*numerics]
    for table in tables:
        found.append(parts.Lookup(table, rng.integers(0, 256, table.size + 1, np.uint8), "mean"))
    for rounding in (rounded_coordinates, np.asarray):
        coordinates = rounding(rng.normal(size=(2, 256)))
        coordinates[0, 0] = np.nan
        borders = _borders(rng, rng.choice(coordinates[0], 300) + rng.choice(coordinates[1], 300))
        found.append(parts.Rotated(_pick(rng, numerics), numerics[0], coordinates, borders))
    for number, terms in [*enumerate(batch.terms)] * 2:
        weights = rng.integers(-(2**15), 2**15, terms.shape[1])
        found.append(parts.Projection(number, weights, _borders(rng, terms @ weights)))
    return tuple(found), categories


def model(rng, columns, link, shape, has_offset=False):
    """`shape` is the depth of symmetric trees, or "nodes"."""
    schema = Schema(tuple(field for field, _ in columns), named=True)
    (batch,), _ = Model(_constant(schema))._inputs.on_host(rows(rng, columns, 300))
    features, categories = _features(rng, schema, batch)
    n_bins = [256 if isinstance(one, parts.Lookup) else len(one.borders) + 2 for one in features]
    n_outputs = {Link.GAUSSIAN: 2, Link.SORTED: 4, Link.SOFTMAX: 3, Link.MULTILABEL: 2}.get(link, 1)
    if shape == "nodes":
        trees = forests.node_trees(rng, n_bins, 300, 20, n_outputs)
    else:
        n_trees = 1500 // shape if shape <= 6 else 30
        trees = forests.symmetric_trees(rng, n_bins, n_trees, shape, n_outputs)
    shifts = tuple(UnseenShift(c.input, c.size, rng.normal(size=n_outputs)) for c in categories)
    labels = np.array(HOSTILE[: max(2, n_outputs)]) if link != Link.MULTILABEL else np.arange(2)
    ensemble = replace(
        _constant(schema),
        features=features,
        trees=trees,
        bias=rng.normal(size=n_outputs),
        shifts=shifts,
        link=link,
        classes=labels if link in CLASS_LINKS else None,
        info={"offset": has_offset, "quantile": [0.2, 0.4, 0.6, 0.8]},
    )
    return Model(with_rounded_leaves(ensemble) if rng.random() < 0.7 else ensemble)


def _constant(schema):
    stump = forests.node_tree(np.random.default_rng(0), [2], [])
    return Ensemble(schema, (), stump, np.zeros(1), (), Link.IDENTITY, None, {})
