"""What text means in a frame or a dict, and what the model remembers of it."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gpuboost import GPUBoostRegressor, OrderedTargetEncoder
from tests.tables import content

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
DAYS = pd.date_range("2019-01-01", periods=400)
STEP = 9.0 * (np.arange(400) >= 200)


def fitted(X, y, **settings):
    settings = {"n_estimators": 60, "learning_rate": 0.3, "has_time": False} | settings
    return GPUBoostRegressor(device="cpu", **settings).fit(X, y)


def by_value(values, targets, dtype=None):
    column = pd.Series(list(values) * 100, dtype=dtype)
    return fitted(pd.DataFrame({"c": column}), list(targets) * 100)


DATES = {
    "ISO": DAYS.strftime("%Y-%m-%d"),
    "ISO with a clock": DAYS.strftime("%Y-%m-%d %H:%M:%S"),
    "day first": DAYS.strftime("%d/%m/%Y"),
    "month first, with a clock": DAYS.strftime("%m/%d/%Y %I:%M %p"),
    "month names": DAYS.strftime("%d %b %Y"),
    "periods": DAYS.to_period("D"),
    "Python dates": DAYS.date,
    "Arrow dates": pd.array(DAYS.date, pd.ArrowDtype(pa.date32())),
}


@pytest.mark.parametrize("column", DATES.values(), ids=DATES)
def test_dates_in_any_spelling_give_the_model_of_typed_ones(column):
    typed, X = pd.DataFrame({"day": DAYS}), pd.DataFrame({"day": column})
    model, expected = fitted(X, STEP), fitted(typed, STEP).predict(typed)
    assert model.columns_[0]["kind"] == "datetime"
    assert np.array_equal(model.predict(X), expected)
    assert np.array_equal(model.predict(typed), expected)
    assert model.predict({"day": X["day"].iloc[31]}) == expected[31]


def test_months_are_dates():
    months = pd.period_range("1749-01", periods=400, freq="M").astype(str)
    assert fitted({"month": months}, STEP).predict({"month": "1790-06"}) == pytest.approx(
        9, abs=0.1
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_whole_numbers_with_question_marks_are_numbers(frame):
    numbers = np.where(np.arange(400) % 20, np.arange(400), np.nan)
    texts = ["?" if np.isnan(number) else str(int(number)) for number in numbers]
    found = fitted(frame({"n": texts}), STEP).predict(frame({"n": texts}))
    assert np.array_equal(found, fitted({"n": numbers}, STEP).predict({"n": numbers}))


def test_the_order_of_day_and_month_is_not_guessed_anew():
    model = fitted({"day": DAYS.strftime("%d/%m/%Y")}, STEP)
    assert model.columns_[0]["date_format"] == "%d/%m/%Y"
    assert model.predict({"day": "01/12/2019"}) == pytest.approx(9, abs=0.1)
    with pytest.raises(ValueError, match=r"'day' holds '12/25/2019'"):
        model.predict({"day": "12/25/2019"})


@pytest.mark.parametrize("codes", [("250.0", "250.00"), ("3.1", "3.10"), ("007", "7")])
def test_codes_that_spell_one_number_are_two_levels(codes):
    others = [f"{n}.5" for n in range(20)]
    model = by_value([*codes, *others], [0, 9, *[3] * 20])
    assert model.predict({"c": list(codes)}) == pytest.approx([0, 9], abs=0.2)


SPELLINGS = {
    "float32": (np.float32([0.1, 0.2, 0.3]), 0.3),
    "float64": ([0.1, 0.2, 0.3], np.float32(0.3)),
    "padded digits": (["010", "015", "020"], 20),
    "booleans": (["maybe", "false", "true"], True),
    "padded text": (["a", "b", "WD "], "WD"),
    "None": (["a", "b", "None"], None),
    "missing": (["a", "b", None], "NA"),
    "days": (DAYS[:3], "2019-01-03"),
}


@pytest.mark.parametrize(("levels", "value"), SPELLINGS.values(), ids=SPELLINGS)
def test_a_level_is_found_in_any_type_that_spells_it(levels, value):
    X = pd.DataFrame({"c": np.tile(np.asarray(levels), 100)})
    model = fitted(X, [0, 0, 9] * 100, cat_features=["c"])
    for rows in ({"c": value}, pd.DataFrame({"c": [value]})):
        assert model.predict(rows) == pytest.approx(9, abs=0.1)


def test_levels_that_a_reader_has_merged_get_a_warning():
    model = by_value(["007", "7", "12"], [0, 9, 3])
    with pytest.warns(UserWarning, match=r"'c' had the levels \['7', '007'\]"):
        model.predict(pd.DataFrame({"c": [7, 7]}))


def test_intervals_are_categories():
    X = pd.DataFrame({"band": pd.cut(np.arange(400), 4)})
    assert fitted(X, STEP).predict(X) == pytest.approx(STEP, abs=0.1)


def test_each_column_that_a_rule_leaves_out_gets_one_warning_and_its_reason():
    ids = [f"person-{n}" for n in range(399)]
    X = pd.DataFrame({"x": np.arange(400), "id": [*ids, ids[0]], "same": 1, "void": np.nan})
    with pytest.warns(UserWarning) as warned:
        model = fitted(X, STEP, n_estimators="auto")
    reasons = {column["name"]: column["reason"] for column in model.columns_}
    assert reasons.pop("x") is None and model.columns_ == model.model_.columns
    expected = [f"Column {name!r} is left out: {reason}." for name, reason in reasons.items()]
    assert sorted(str(one.message) for one in warned) == expected
    assert [word in reasons[name] for name, word in (("id", "ids"), ("void", "empty"))] == [
        True
    ] * 2
    assert "person" not in str(model.model_.ensemble.schema)
    assert np.array_equal(model.predict(X.assign(void="text", same="more")), model.predict(X))


def test_a_batch_of_mostly_unseen_levels_gets_a_warning_if_training_had_few_rare_ones():
    batch = pd.DataFrame({"c": ["NORTH", "SOUTH"] * 10})
    with pytest.warns(UserWarning, match="Most of column 'c'"):
        by_value(["north", "south"], [0, 9]).predict(batch)
    users = [f"user {n}" for n in np.random.default_rng(0).zipf(1.2, 400)]
    model = fitted({"c": users}, [float(user == "user 1") for user in users])
    assert model.columns_[0]["used"] and np.ptp(model.predict(batch)) == 0


@pytest.mark.parametrize("spell", [lambda days: days, lambda days: days.astype(str)])
def test_times_that_lose_their_zone_get_a_warning(spell):
    model = fitted({"at": DAYS.tz_localize("Asia/Tokyo")}, STEP)
    model.predict(pd.DataFrame({"at": spell(DAYS.tz_localize("UTC"))}))
    with pytest.warns(UserWarning, match="'at' had a time zone"):
        model.predict(pd.DataFrame({"at": spell(DAYS)}))


def test_values_that_only_rounding_parts_share_a_bin():
    hours = np.arange(2400) % 24
    X = np.column_stack([np.sin(hours * np.pi / 12), np.cos(hours * np.pi / 12)])
    model = fitted(X, 3.0 * (hours % 5 == 1))
    through_json = np.array(json.loads(pd.DataFrame(X).to_json(orient="values")))
    for same in (X.astype(np.float32), through_json):
        assert np.array_equal(model.predict(same), model.predict(X))


def test_large_integers_that_lie_close_still_split():
    X = 1_700_000_000_000_000 + 30 * (STEP[:, None] > 0)
    assert fitted(X, STEP).predict(X) == pytest.approx(STEP, abs=0.01)


def test_flags_too_rare_for_the_border_sample_are_learnt(monkeypatch):
    monkeypatch.setattr("gpuboost.dataset.binning.SAMPLE_ROWS", 100)
    X = np.zeros((20_000, 4))
    for flag in range(4):
        X[flag * 7 + 1_000 * np.arange(5), flag] = 1
    found = fitted(X, 100 * X.sum(axis=1), n_estimators=100).predict(np.eye(4))
    assert found == pytest.approx([100] * 4, abs=1)


def test_a_target_of_many_whole_numbers_is_one_column_to_the_encoder():
    X = pd.DataFrame({"c": ["a", "b"] * 200})
    assert OrderedTargetEncoder().fit_transform(X, np.arange(400)).shape == (400, 1)


def parts(folder, change=lambda number, part: part):
    for number in range(12):
        rows = np.arange(30) + 30 * number
        part = pd.DataFrame({"x": rows, "z": rows % 7})
        change(number, part).to_parquet(folder / f"part-{number}.parquet")
    return folder


def test_parquet_parts_are_read_in_the_order_of_their_numbers(tmp_path):
    rows = np.arange(360)
    expected = fitted(pd.DataFrame({"x": rows, "z": rows % 7}), rows)
    assert content(fitted(parts(tmp_path), rows).model_) == content(expected.model_)


@pytest.mark.parametrize("odd", [0, 7])
@pytest.mark.parametrize(
    "change", [lambda part: part[["x"]], lambda part: part.rename(columns={"z": "Z"})]
)
def test_a_part_with_other_columns_is_named(tmp_path, odd, change):
    parts(tmp_path, lambda number, part: change(part) if number == odd else part)
    with pytest.raises(ValueError, match=rf"part-{odd}.parquet lacks \['z'\]"):
        fitted(tmp_path, np.arange(360))


def test_a_model_is_not_saved_under_the_name_of_an_export(tmp_path):
    with pytest.raises(ValueError, match="export_onnx"):
        fitted({"x": STEP}, STEP).save_model(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


PARTS = {
    "integers, then fractions": ([1, 2], [1.5, 2.5]),
    "nothing, then text": ([None, None], ["a", "b"]),
    "NaN, then text": ([np.nan, np.nan], ["a", "b"]),
    "2 levels, then 200": (pd.Categorical([*"ab"]), pd.Categorical(map("n{}".format, range(200)))),
    "levels, then text": (pd.Categorical([*"ab"]), ["b", "c"]),
    "narrow, then wide": (np.int8([1, 2]), np.int64([1_000, 2_000])),
    "seconds, then nanoseconds": (DAYS[:2].as_unit("s"), DAYS[2:4].as_unit("ns")),
}


@pytest.mark.parametrize("columns", PARTS.values(), ids=PARTS)
def test_parquet_parts_of_different_types_are_read_as_one_column(tmp_path, columns):
    frames = [pd.DataFrame({"c": pd.Series(one).repeat(400 // len(one))}) for one in columns]
    for number, frame in enumerate(frames):
        frame.to_parquet(tmp_path / f"{number}.parquet", index=False)
    whole = {"c": [cell for frame in frames for cell in frame.c]}
    y = pd.factorize(pd.Series(whole["c"]))[0] % 7
    assert content(fitted(tmp_path, y)) == content(fitted(whole, y))


def test_parquet_parts_that_no_type_can_join_are_named(tmp_path):
    parts(tmp_path, lambda number, part: part.assign(z="a") if number == 7 else part)
    with pytest.raises(ValueError, match=r"'z' holds int64 in .* and .*string in .*part-7"):
        fitted(tmp_path, np.arange(360))


def test_only_folders_inside_the_given_one_make_columns(tmp_path):
    for run in (3, 4):
        (folder := tmp_path / f"run={run}").mkdir()
        pd.DataFrame({"x": STEP, "y": STEP + run}).to_parquet(folder / "part.parquet")
    for path, names in (
        (folder / "part.parquet", ["x"]),
        (folder, ["x"]),
        (tmp_path, ["x", "run"]),
    ):
        assert fitted(path, "y").model_.feature_names == names
