"""One column, each value repeated 100 times with its target: the model must tell them apart."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from gpuboost import GPUBoostRegressor

SETTINGS = {"n_estimators": 60, "learning_rate": 0.3}


def frame(values, dtype=None):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def fitted(values, targets, table=frame, **parameters):
    return GPUBoostRegressor(**SETTINGS | parameters).fit(table(values * 100), targets * 100)


def close(expected):
    return pytest.approx(expected, abs=0.02)


def categorical(values):
    return frame(values, "category")


def test_values_count_and_not_their_codes():
    model = fitted(["ash", "elm", "oak"], [0, 0, 9], categorical)
    assert model.predict(categorical(["oak"])) == close([9])


@pytest.mark.parametrize("targets", [[0, 0, 9], [9, 0, 0], [0, 9, 0]])
def test_an_unseen_level_gets_the_prior(targets):
    assert fitted(["ash", "elm", "oak"], targets).predict(frame(["yew"])) == close([3])


def test_close_means_are_told_apart_beside_a_huge_one():
    assert fitted([*"pqrs"], [1, 2, 50, 900]).predict(frame([*"pqrs"])) == close([1, 2, 50, 900])


MISSING_LEVEL = {
    "None": lambda v: frame(v, object),
    "NaN": lambda v: frame([np.nan if one is None else one for one in v], object),
    "NA": lambda v: frame(v, "string"),
    "categorical": categorical,
    "Arrow": lambda v: pa.table({"x": v}),
    "Enum": lambda v: pl.DataFrame({"x": v}, {"x": pl.Enum(["b", "a"])}),
}


@pytest.mark.parametrize("table", MISSING_LEVEL.values(), ids=MISSING_LEVEL)
def test_missing_is_a_level(table):
    model = fitted(["a", "b", None], [0, 0, 9], table)
    assert model.predict(table(["a", "b", None])) == close([0, 0, 9])
    assert model.predict({"x": None}) == close([9])


def test_a_numeric_level_is_found_however_it_is_spelled():
    model = fitted([7, 8, 9], [0, 0, 9], categorical)
    for X in (frame([9.0]), frame(["9"]), np.array([[9]]), {"x": 9}):
        assert model.predict(X) == close([9])


NOON = dt.datetime(2024, 3, 1, 12)
ORDERED = {
    "large integers": [1_800_000_000, 1_800_000_030],
    "booleans": [False, True],
    "decimals": [Decimal("1.10"), Decimal("1.11")],
    "dates": [dt.date(1960, 1, 1), dt.date(2260, 1, 2)],
    "instants": [NOON, NOON + dt.timedelta(milliseconds=1)],
    "times": [dt.time(9), dt.time(9, 0, 1)],
    "durations": [dt.timedelta(hours=-1), dt.timedelta(days=400)],
}
TABLES = {
    "pandas": frame,
    "nullable": lambda v: frame(v).convert_dtypes(),
    "Arrow-backed": lambda v: pa.table({"x": v}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda v: pl.DataFrame({"x": v}),
    "Arrow": lambda v: pa.table({"x": v}),
    "dicts": lambda v: [{"x": one} for one in v],
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("values", ORDERED.values(), ids=ORDERED)
def test_each_type_fits_as_it_is(values, table):
    model = fitted([*values, None], [0, 9, 4], table)
    for other in TABLES.values():
        assert model.predict(other([*values, None])) == close([0, 9, 4])


def test_one_instant_in_two_zones_is_one_value():
    instants = pd.date_range("2024-03-01 22:00", periods=4, freq="h", tz="UTC")
    model = fitted([*instants], [0, 9, 0, 4])
    assert model.predict(frame(instants.tz_convert("Asia/Tokyo"))) == close([0, 9, 0, 4])


def test_a_date_gives_its_weekday_to_dates_never_seen():
    days = pd.date_range("2020-01-01", periods=1400)
    y = 9.0 * (days.day_of_week == 5)
    model = GPUBoostRegressor(**SETTINGS).fit(frame(days[:700]), y[:700])
    assert model.predict(frame(days[700:])) == close(y[700:])


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_an_absent_entry_of_a_sparse_matrix_is_zero(kind):
    model = fitted([-1, 0, 1], [0, 5, 9])
    assert model.predict(kind(np.array([[-1.0], [0], [1]]))) == close([0, 5, 9])


@pytest.mark.parametrize("infinity", [-np.inf, np.inf])
@pytest.mark.parametrize("targets", [[0, 0, 9], [9, 0, 0]])
def test_infinity_is_a_value_and_not_missing(infinity, targets):
    values = [infinity, 2, np.nan]
    assert fitted(values, targets).predict(frame(values)) == close(targets)


@pytest.mark.parametrize("targets", [[0, 0, 9, 9], [0, 9, 9, 0]])
def test_one_split_learns_the_side_of_missing_values(targets):
    values, one_split = [1, 2, 3, np.nan], {"n_estimators": 1, "max_depth": 1, "learning_rate": 1}
    model = fitted(values, targets, reg_lambda=0, **one_split)
    assert model.predict(frame(values)) == pytest.approx(targets, abs=1e-5)


def test_a_missing_value_first_met_at_prediction_goes_with_the_lowest():
    assert fitted([1, 2, 3], [4, 0, 9]).predict(frame([np.nan])) == close([4])


def test_numbers_held_as_text_with_blanks_are_numbers():
    values = [f"{n}.5" for n in range(40)]
    model = fitted([*values, " "], [0] * 20 + [9] * 20 + [4])
    assert model.predict(frame([3.25, 30.25, None])) == close([0, 9, 4])
