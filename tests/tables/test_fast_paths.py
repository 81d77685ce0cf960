"""Numbers, guesses and rows are each read in a general way and in a faster one. They must agree."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from gpuboost import GPUBoostRegressor
from gpuboost.tables.fields import Field, Reading
from gpuboost.tables.frames import Arrow
from gpuboost.tables.inference import Declared, infer_schema
from gpuboost.tables.opening import open_source
from gpuboost.tables.parsing.forms import Forms
from gpuboost.tables.schema import Schema
from gpuboost.tables.sources import Origin

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PIECES = [*"0123456789" * 3, *".,-+/:eE %$T()'\xa0\u0663\xb2"]
PIECES += ["2021", "NA", "Jan", "pm", "days", "inf", "Z"]


def test_any_text_is_read_alike_in_bulk_and_alone_or_is_refused_by_name():
    def read(schema, rows):
        try:
            return next(schema.batches(open_source(rows))).numbers[0].tobytes()
        except ValueError as error:
            assert "Column 'c'" in str(error)

    rng, found = np.random.default_rng(0), set()
    readings = [("number", Reading(".")), ("number", Reading(",")), ("time", Reading())]
    readings += [("duration", Reading()), ("datetime", Reading(date_format="%d/%m/%Y"))]
    for _ in range(1_500):
        text = "".join(rng.choice(PIECES, rng.integers(1, 9)))
        for kind, reading in readings:
            schema = Schema((Field("c", kind, reading=reading),), True)
            in_bulk = read(schema, {"c": [text]})
            assert in_bulk == read(schema, {"c": [text, np.nan]}), text
            found.add(in_bulk)
    assert len(found) > 200


def test_numbers_in_bulk_are_rounded_as_python_rounds_them():
    rng = np.random.default_rng(0)
    schema = Schema((Field("c", "number"),), True)
    for digits in (3, 9, 15, 17):
        numbers = rng.normal(size=3_000) * 10.0 ** rng.integers(-7, 12, 3_000)
        texts = [f"{number:.{digits}g}" for number in numbers]
        for some in (texts, [text for text in texts if not text.lstrip("-").startswith("0")]):
            found = schema.first_numbers(open_source({"c": some}), 0)
            assert found.tolist() == [float(text) for text in some]


def test_a_column_of_any_text_trains_or_is_refused_by_name():
    rng, kinds = np.random.default_rng(0), set()
    for _ in range(150):
        shape = rng.choice(PIECES, rng.integers(1, 6))
        texts = [
            "".join(str(rng.integers(13)) if one.isdigit() else one for one in shape)
            for _ in range(60)
        ]
        try:
            model = GPUBoostRegressor(n_estimators=1, device="cpu").fit({"c": texts}, range(60))
        except ValueError as error:
            assert "Column 'c'" in str(error)
            continue
        kinds.add(model.columns_[0]["kind"])
        assert np.isfinite(model.predict({"c": texts})).all()
    assert kinds >= {"number", "category"}


_WHOLE = st.integers(-2_000, 2_000)
_SPELLINGS = [
    _WHOLE.map(str),
    _WHOLE.map("{:04}".format),
    _WHOLE.map(lambda n: str(n / 8)),
    _WHOLE.map(lambda n: f"{n / 8:.2f}".replace(".", ",")),
    _WHOLE.map(lambda n: f"{n}e-3"),
    _WHOLE.map("${:,}".format),
    st.dates().map(str),
    st.datetimes(timezones=st.none()).map(str),
    st.lists(st.sampled_from(["a", "b", "c", ":)"]), min_size=2, max_size=6).map(" ".join),
]
_ODD = st.sampled_from([None, "", "NA", "?", " 7 ", "pending", "<1"])


@st.composite
def text_columns(draw):
    cells = draw(st.sampled_from(_SPELLINGS))
    pool = draw(st.lists(cells, min_size=2, max_size=40)) + draw(st.lists(_ODD, max_size=2))
    return draw(st.permutations(pool * draw(st.integers(1, 3))))


def outcome(cells, typed):
    """The schema of a column and its encoded rows, or the error."""
    origin = Origin("t.csv", Reading(), typed, Forms(), set())
    source = Arrow([[pa.array(cells, pa.large_string())]], "c", origin)
    try:
        schema, codes = infer_schema(source, Declared(), None)
        numbers = [batch.tobytes() for batch in schema.number_batches(source)]
    except ValueError as error:
        return "refused" if "Column 'c'" in str(error) else error
    return schema, [one.tolist() for one in codes], numbers


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(text_columns(), st.booleans())
def test_a_column_is_judged_alike_with_and_without_the_scan_for_plain_ones(cells, typed):
    expected = outcome(cells, typed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gpuboost.tables.parsing.guessing.guess_plain", lambda *_: {})
        assert outcome(cells, typed) == expected


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(text_columns(), st.lists(_ODD | st.integers(0, 9).map(str) | st.just("b a"), max_size=3))
def test_rows_are_encoded_alike_one_by_one_and_by_column(cells, new):
    try:
        schema, _ = infer_schema(open_source({"c": cells}), Declared(), None)
        (batch,) = schema.batches(open_source({"c": cells + new}))
    except ValueError:
        reject()  # Hypothesis fails the test if most columns are refused
    for _ in range(2):  # the second time, what a level gives is remembered
        rows = schema.encode_rows([{"c": cell} for cell in cells + new])
        assert np.array_equal(rows.numbers, batch.numbers, equal_nan=True)
        assert np.array_equal(rows.codes, batch.codes)
        for one, other in zip(rows.terms, batch.terms, strict=True):
            assert np.array_equal(one.toarray(), other.toarray())
