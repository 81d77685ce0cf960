"""Whatever has names is matched by name."""

import sqlite3
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, load_model
from tests.tables import content, linear, mixed

QUICK = {"n_estimators": 8, "learning_rate": 0.4, "device": "cpu"}


def regressor(**settings):
    return GPUBoostRegressor(**QUICK | settings)


def table():
    X, y = linear()
    return pd.DataFrame(X, columns=[*"abc"]), y


def from_database(frame):
    with sqlite3.connect(":memory:") as database:
        frame.to_sql("t", database, index=False)
        database.row_factory = sqlite3.Row
        return database.execute("select * from t").fetchall()


ROWS = {
    "Series": lambda frame: [row for _, row in frame.iterrows()],
    "named tuples": lambda frame: list(frame.itertuples(index=False)),
    "records": lambda frame: list(frame.to_records(index=False)),
    "rows of a database": from_database,
}


@pytest.mark.parametrize("rows", ROWS.values(), ids=ROWS)
def test_rows_are_matched_by_name(rows):
    X, y = table()
    model, turned = regressor().fit(X, y), rows(X.iloc[:, ::-1])
    assert np.array_equal(model.predict(turned), model.predict(X))
    assert np.array_equal(model.predict(turned[:2]), model.predict(X[:2]))
    assert rows is from_database or model.predict(turned[0]) == model.predict(X[:1])
    assert content(regressor().fit(rows(X)[:1] + turned[1:], y)) == content(model)


def test_rows_whose_labels_are_no_names_go_by_position():
    X, y = table()
    X = X.rename(columns={"b": "two words"})
    model = regressor().fit(X, y)
    for rows in ([*X.itertuples(index=False)], [*map(pd.Series, X.to_numpy())]):
        assert np.array_equal(model.predict(rows), model.predict(X))


def test_constraints_and_masks_as_series_are_matched_by_name():
    X, y = table()
    X["c"] = np.arange(400) % 5
    expected = regressor(monotone_constraints={"a": -1}, cat_features=["c"]).fit(X, y)
    directions = pd.Series({"c": 0, "b": 0, "a": -1})
    for mask in (directions.index.to_series() == "c", {"c": True, "a": False}, pd.Series(["c"])):
        found = regressor(monotone_constraints=directions, cat_features=mask).fit(X, y)
        assert content(found) == content(expected)
    by_position = regressor(monotone_constraints=directions[::-1], cat_features=X.dtypes == "int64")
    found = by_position.fit(X.to_numpy(), y).predict(X.to_numpy())
    assert np.array_equal(found, expected.predict(X))
    with pytest.raises(ValueError, match="'d', which X does not have"):
        regressor(monotone_constraints=directions.rename({"c": "d"})).fit(X, y)


def test_class_weights_as_a_series_go_by_label():
    X, y = table()
    models = [
        GPUBoostClassifier(**QUICK, class_weight=weights).fit(X, (y > 1) * 1)
        for weights in ({0: 1, 1: 5}, pd.Series({1: 5, 0: 1}))
    ]
    assert content(models[0]) == content(models[1])


def test_arguments_with_the_labels_of_the_rows_go_by_them():
    X, y = table()
    X.index = [f"row {n}" for n in range(400)]
    given = {"y": y, "sample_weight": 1.0 + (y > 0), "offset": y / 3, "groups": np.arange(400) // 4}
    turned = {name: pd.Series(one, X.index)[::-1] for name, one in given.items()}
    model, offset = regressor().fit(X, **turned), given["offset"]
    assert content(model) == content(regressor().fit(X, **given))
    assert model.score(X, turned["y"], offset=turned["offset"]) == model.score(X, y, offset=offset)
    columns = {"a": X.a, "b": X.b[::-1], "c": X.c}
    assert np.array_equal(model.predict(columns, offset=0), model.predict(X, offset=0))


def test_an_index_that_only_counts_leaves_rows_paired_by_position():
    X, y = table()
    expected = content(regressor().fit(X, y))
    with pytest.warns(UserWarning, match="paired by position"):
        assert content(regressor().fit(X.set_axis(X.index[::-1]), pd.Series(y))) == expected
    with warnings.catch_warnings(action="error"):
        assert content(regressor().fit(X.set_axis(X.index + 7), pd.Series(y))) == expected


FRAMES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "Arrow": pa.table,
    "dict": dict,
    "records": lambda columns: np.rec.fromarrays(list(columns.values()), names=list(columns)),
    "dicts": lambda columns: pd.DataFrame(columns).to_dict("records"),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_targets_are_matched_by_name_in_evaluation_scoring_and_a_continued_fit(frame, tmp_path):
    X, y = table()
    usual, turned = frame({"u": y, "v": 100 - y}), frame({"v": 100 - y, "u": y})
    first = regressor().fit(
        X, usual, eval_set=(X[::-1], pd.DataFrame({"v": 100 - y, "u": y})[::-1])
    )
    assert first.validation_scores_["rmse"] < 1 and first.score(X, turned) > 0.9
    first.save_model(path := tmp_path / "m.gpb")
    assert load_model(path).target_names == ["u", "v"]
    expected = regressor().fit(X, usual, init_model=path)
    assert content(regressor().fit(X, turned, init_model=path)) == content(expected)
    assert content(regressor().fit(X, np.c_[y, 100 - y], init_model=path)) == content(expected)
    with pytest.raises(ValueError, match=r"y of eval_set 0 lacks .*\['v'\].*\['w'\]"):
        regressor().fit(X, usual, eval_set=(X, frame({"u": y, "w": y})))


def test_names_that_only_count_are_matched_where_both_sides_have_them():
    X, y = table()
    targets = pd.DataFrame({0: y, 1: 100 - y})
    model = regressor().fit(X, targets)
    assert model.score(X, targets[[1, 0]]) == model.score(X, targets.add_prefix("y")) > 0.9
    X.columns = [2, 1, 0]
    expected = regressor(monotone_constraints={2: -1}).fit(X, y)
    assert content(regressor(monotone_constraints=pd.Series([0, 0, -1])).fit(X, y)) == content(
        expected
    )


def test_labels_and_offsets_of_several_outputs_are_matched_by_name():
    X, y = table()
    flags = pd.DataFrame({"high": y > 0, "odd": X.c > 1})
    offset = pd.DataFrame({"odd": X.a, "high": X.b})
    model = GPUBoostClassifier(**QUICK).fit(X, flags, offset=offset)
    assert content(model) == content(
        GPUBoostClassifier(**QUICK).fit(X, flags, offset=X[["b", "a"]])
    )
    assert np.array_equal(
        model.predict_raw(X, offset=offset), model.predict_raw(X, offset=np.c_[X.b, X.a])
    )
    assert model.score(X, flags.iloc[:, ::-1], offset=offset) > 0.8


def test_a_target_that_text_spells_is_read_and_its_reading_remembered():
    X, y = table()
    y = np.round(1_000 * y + 9_000)
    expected = regressor().fit(X, y).predict(X)
    dollars = [f"${one:,.2f}" for one in y]
    assert np.array_equal(regressor().fit(X, dollars).predict(X), expected)
    german = [one.translate(str.maketrans(",.$", ".,€")) for one in dollars]
    model = regressor().fit(X, pd.Series(german, name="price"))
    assert model.score(X, [one.removesuffix(",00") for one in german]) == model.score(X, y) > 0.9
    with pytest.raises(ValueError, match="'price' holds 'sold' in row 399"):
        regressor().fit(X, pd.Series([*dollars[1:], "sold"], name="price"))


@pytest.mark.parametrize("event", [[True, False], [1, 0], [2, 1], [1, 1]])
@pytest.mark.parametrize("order", [["event", "time"], ["time", "event"]])
def test_events_and_times_are_not_taken_for_bounds(event, order):
    X, y = table()
    survival = pd.DataFrame({"event": event * 200, "time": 145 * np.exp(y / 4)})
    with pytest.raises(ValueError, match=r"np.where\(event, time, np.inf\)"):
        regressor(loss="aft").fit(X, survival[order])


@pytest.mark.parametrize(
    "bounds",
    [
        [[0, 1], [1, 2], [2, 3], [1, 1]],
        [[0, 1], [1, np.inf], [0, 5.5], [2, 7]],
        [[0.1, 1], [0.2, 1], [0.3, 1], [0.4, 1]],
    ],
)
def test_small_whole_bounds_are_not_taken_for_events(bounds):
    X, _ = table()
    model = regressor(loss="aft", aft_loss_distribution_scale=1).fit(X, np.tile(bounds, (100, 1)))
    assert 0.1 < np.median(model.predict(X)) < 3


SIZES = ["small", "medium", "large", "huge"]


@pytest.mark.parametrize("kind", ["pandas", "polars", "Arrow", "Parquet"])
def test_an_ordered_category_is_constrained_in_its_order(kind, tmp_path):
    codes = np.arange(400)[::-1] % 4
    X = pd.DataFrame({"size": pd.Categorical.from_codes(codes, SIZES, ordered=True)})
    X.to_parquet(tmp_path / "t.parquet")
    given = {
        "pandas": X,
        "polars": pl.DataFrame({"size": X["size"].tolist()}, {"size": pl.Enum(SIZES)}),
        "Arrow": pa.table(X),
        "Parquet": tmp_path / "t.parquet",
    }[kind]
    y = np.array([0, 5, 3, 9.0])[codes]
    regressor(n_estimators=30, monotone_constraints=[1]).fit(given, y).save_model(
        tmp_path / "m.gpb"
    )
    model = load_model(tmp_path / "m.gpb")
    found = model.predict({"size": SIZES})
    assert found == pytest.approx([0, 4, 4, 9], abs=0.2) and np.diff(found).min() >= 0
    model.export_onnx(tmp_path / "m.onnx")
    inputs = {"size": np.array(SIZES, object)[:, None]}
    assert onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)[0] == pytest.approx(
        found
    )
    assert regressor().fit(given, y).columns_[0]["kind"] == "category"


def test_a_category_without_an_order_takes_no_monotone_constraint():
    X, y = mixed()
    with pytest.raises(ValueError, match="'shop', whose values have no order"):
        regressor(monotone_constraints={"shop": 1}).fit(X.astype({"shop": "category"}), y)
