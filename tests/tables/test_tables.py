"""Containers, layouts and column names."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from gpuboost import GPUBoostRegressor, limits, load_model
from tests.tables import content, linear, mixed


def fitted(X, y, **parameters):
    return GPUBoostRegressor(n_estimators=8, learning_rate=0.3, **parameters).fit(X, y)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


LAYOUTS = {
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 2, 1)[::2, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "big-endian": lambda X: X.astype(">f8"),
    "float32": lambda X: X.astype(np.float32),
    "objects": lambda X: X.astype(object),
    "lists": np.ndarray.tolist,
    "sparse": sparse.csr_array,
    "a dictionary of keys": sparse.dok_array,
    "sparse rows": lambda X: [*map(sparse.csr_matrix, X)],
    "lists of entries": sparse.lil_matrix,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_acts_as_a_plain_copy(layout):
    X, y = linear()
    X = X.astype(np.float32).astype(np.float64)
    plain = fitted(X, y)
    assert content(fitted(layout(X), read_only(y))) == content(plain)
    assert np.array_equal(plain.predict(layout(X)), plain.predict(X))


def test_the_callers_data_and_flags_are_untouched():
    (X, y), weights = linear(), np.arange(400.0)
    X[::5, 0], X[1::5, 0] = np.nan, -0.0
    before = [(a.tobytes(), str(a.flags)) for a in (X, y, weights)]
    GPUBoostRegressor(n_estimators=3).fit(X, y, weights, eval_set=(X, y)).predict(X, offset=y)
    assert [(a.tobytes(), str(a.flags)) for a in (X, y, weights)] == before


def test_a_sliced_and_chunked_table_acts_as_a_plain_copy():
    X, y = mixed()
    table = pa.Table.from_pandas(X)
    chunked = pa.concat_tables([table[:7], table[:100], table[100:]])[7:]
    assert content(fitted(chunked, y)) == content(fitted(X, y))


def test_files_read_in_small_batches_give_the_model_of_memory(tmp_path, monkeypatch):
    (X, y), numbers = mixed(), linear(300)[0]
    expected = [content(fitted(X, pd.Series(y, name="y"))), content(fitted(numbers, y))]
    monkeypatch.setattr("gpuboost.tables.sources.BATCH_CELLS", 100)
    (tmp_path / "parts").mkdir()
    for n, rows in enumerate([slice(120), slice(120, None)]):
        X.assign(y=y)[rows].to_parquet(tmp_path / "parts" / f"{n}.parquet", row_group_size=50)
    np.save(tmp_path / "numbers.npy", numbers)
    mapped = np.load(tmp_path / "numbers.npy", mmap_mode="r")
    assert [content(fitted(tmp_path / "parts", "y")), content(fitted(mapped, y))] == expected


def test_a_frame_stored_by_column_is_sampled_as_rows_are(monkeypatch):
    monkeypatch.setattr("gpuboost.tables.sources.BATCH_CELLS", 100)
    monkeypatch.setattr("gpuboost.dataset.binning.SAMPLE_ROWS", 20)
    X, y = linear()
    rare = np.arange(len(y)) == 7  # which the sample misses
    X, y = np.column_stack([X, rare]), y + 100 * rare
    by_row = fitted(np.ascontiguousarray(X), y)
    by_column = fitted(pd.DataFrame({f"x{c}": column for c, column in enumerate(X.T)}), y)
    assert by_row.feature_importances_[-1] > 0
    assert np.array_equal(by_column.predict(X), by_row.predict(X))


def test_columns_are_matched_by_name():
    X, y = mixed()
    model = fitted(X, y)
    assert np.array_equal(model.predict(X.iloc[:, ::-1].assign(more=1)), model.predict(X))
    with pytest.raises(ValueError, match=r"'shop'.*'store'"):
        model.predict(X.rename(columns={"shop": "store"}))
    with pytest.raises(ValueError, match="'hour'"):
        model.predict(X.drop(columns="hour").iloc[0].to_dict())


def test_an_array_of_another_width_gets_both_counts():
    with pytest.raises(ValueError, match=r"4 features.*3 features"):
        fitted(*linear()).predict(np.zeros((2, 4)))


@pytest.mark.parametrize("names", [["w[kg]", "a:b", "x<3"], [2, 0, 1], ['"', "größe\n", ""]])
def test_any_names_work_and_survive_saving(tmp_path, names):
    X, y = linear()
    table = pd.DataFrame(X, columns=names)
    fitted(table, y).save_model(tmp_path / "model.gpb")
    loaded = load_model(tmp_path / "model.gpb")
    assert loaded.feature_names == [*map(str, names)]
    assert np.array_equal(loaded.predict(table.iloc[:, ::-1]), fitted(X, y).predict(X))


def test_no_rows_give_no_predictions():
    X, y = mixed()
    assert fitted(X, y).predict(X[:0]).shape == (0,)


@pytest.mark.parametrize(("limit", "words"), [("ROWS", "400 rows"), ("COLUMNS", "3 columns")])
def test_a_table_past_a_limit_is_refused(monkeypatch, limit, words):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(ValueError, match=f"{words}.*limit is 2"):
        fitted(*linear())


_MOMENTS = st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1))
_KINDS = [
    (pa.float64(), st.floats()),
    (pa.float32(), st.floats(width=32)),
    (pa.int64(), st.integers(-(2**62), 2**62)),
    (pa.uint8(), st.integers(0, 255)),
    (pa.bool_(), st.booleans()),
    (pa.string(), st.text(max_size=4)),
    (pa.string(), st.integers(0, 30).map(str) | st.sampled_from(["<1", "?", "unknown", "007"])),
    (pa.string(), st.dates().map(str) | st.just("pending")),
    (pa.decimal128(9, 2), st.decimals(-999, 999, places=2)),
    (pa.date32(), _MOMENTS.map(dt.datetime.date)),
    (pa.timestamp("us"), _MOMENTS),
    (pa.timestamp("us", "Asia/Tokyo"), _MOMENTS.map(lambda one: one.replace(tzinfo=dt.UTC))),
    (pa.time64("us"), st.times()),
    (pa.duration("us"), st.timedeltas(dt.timedelta(-999), dt.timedelta(999))),
]


@st.composite
def random_tables(draw):
    rng, columns = np.random.default_rng(draw(st.integers(0, 99))), {}
    for c, (kind, values) in enumerate(
        draw(st.lists(st.sampled_from(_KINDS), min_size=1, max_size=5))
    ):
        pool = [draw(values), *draw(st.lists(st.none() | values, max_size=6))]
        columns[f"c{c}"] = pa.array([pool[i % len(pool)] for i in rng.permutation(60)], kind)
    return pa.table(columns), rng.normal(size=60)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(random_tables())
def test_every_library_gives_the_same_model_and_predictions(tmp_path_factory, drawn):
    table, y = drawn
    forms = [table, table.to_pandas(), pl.from_arrow(table), table.to_pylist(), table.to_pydict()]
    forms.append(table.to_pandas(types_mapper=pd.ArrowDtype))
    model, path = fitted(table, y), tmp_path_factory.getbasetemp() / "random.gpb"
    model.save_model(path)
    loaded, expected = load_model(path), model.predict(table)
    for form in forms:
        assert content(fitted(form, y)) == content(model)
        assert np.array_equal(loaded.predict(form), expected)
    assert [loaded.predict(row)[0] for row in table.to_pylist()] == list(expected)
