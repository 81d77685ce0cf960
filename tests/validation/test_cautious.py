"""Structure that nobody declared adds a trial, and costs no more than a peer's default."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from tests.shards import DIVISIONS, fit_on_shards
from tests.tables import content, customers, daily, linear, mixed, reviews

DISAGREEMENT = "The score depends on what new rows will be"


def fit_with_one_warning(model, X, y, advice):
    with pytest.warns(UserWarning, match=DISAGREEMENT) as caught:
        model.fit(X, y)
    (message,) = (str(one.message) for one in caught)
    assert "validation_split='random'" in message and advice in message
    report = model.validation_split_
    assert model.validation_scores_ == report["scores"][report["disagreeing"]]
    return model


def stores(ids, seed):
    """Each store has its own level and slope."""
    level, slope = np.random.default_rng(0).normal(0, [[2.5], [1.0]], (2, 200))
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"store": ids, "a": rng.normal(size=len(ids)), "b": rng.random(len(ids))})
    return X, level[ids] + slope[ids] * X["a"] + rng.normal(0, 0.5, len(ids))


def products(ids, seed=0):
    """A product's columns and price are the same in all its orders."""
    own = np.random.default_rng(0).normal(size=(800, 5))
    return pd.DataFrame(own[ids, :4]).add_prefix("x"), own[ids, 0] + 10 * own[ids, 4]


@pytest.mark.parametrize(
    ("table", "ids", "found"),
    [
        (stores, np.repeat(np.arange(0, 200, 2), 40), "adjacent"),
        (products, np.random.default_rng(1).integers(0, 400, 3_000) * 2, "entities"),
    ],
)
def test_known_and_new_entities_both_fare_about_as_with_a_peer(table, ids, found):
    X, y = table(ids, seed=1)
    model = fit_with_one_warning(GPUBoostRegressor(), X, y, "pass groups")
    peer = HistGradientBoostingRegressor().fit(X, y)
    assert model.validation_split_["disagreeing"] == found
    for tested in (ids, ids + 1):
        X_new, y_new = table(tested, seed=2)
        ours, theirs = (root_mean_squared_error(y_new, one.predict(X_new)) for one in (model, peer))
        assert ours < 1.1 * theirs
    assert model.validation_scores_["rmse"] == pytest.approx(ours, rel=0.3)


@pytest.mark.parametrize(("n_customers", "n_visits"), [(1_000, 4), (3_400, 3)])
def test_scattered_customers_are_memorised_no_more_than_by_a_peer(n_customers, n_visits):
    """With the larger table, random rows alone would choose deep trees."""
    X, y, _ = customers(n_customers, n_visits)
    order = np.random.default_rng(0).permutation(len(y))
    model = fit_with_one_warning(GPUBoostClassifier(), X.iloc[order], y[order], "pass groups")
    peer = HistGradientBoostingClassifier(early_stopping=False).fit(X, y)
    X_new, y_new, _ = customers(3_000, 1, seed=1)
    ours, theirs = (log_loss(y_new, one.predict_proba(X_new)) for one in (model, peer))
    assert ours < 1.1 * theirs
    assert model.validation_scores_["log_loss"] == pytest.approx(ours, rel=0.12)


@pytest.mark.parametrize(("n_levels", "numbered"), [(1_000, False), (1_000, True), (100, False)])
def test_an_oversampled_class_does_not_leak_through_a_category(n_levels, numbered):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=6_000), "c": rng.integers(0, n_levels, 6_000).astype(str)}
    )
    y = (2 * X["x"] + rng.logistic(size=6_000) > 3.7).to_numpy()
    rows = np.append(np.arange(3_000), rng.choice(np.flatnonzero(y[:3_000]), 2_500))
    train, new = X.iloc[rows], X[3_000:]
    if numbered:
        train, new = train.assign(row=rng.permutation(5_500)), new.assign(row=range(3_000))
    with warnings.catch_warnings(action="ignore"):
        model = GPUBoostClassifier().fit(train, y[rows])
    assert list(model.validation_split_["cautious"]) == ["copies"]
    best = roc_auc_score(y[3_000:], new["x"])
    assert roc_auc_score(y[3_000:], model.predict_proba(new)[:, 1]) > best - 0.03


@pytest.mark.filterwarnings(f"ignore:{DISAGREEMENT}")
def test_oversampled_texts_do_not_leak_through_their_levels_or_words():
    rng = np.random.default_rng(0)
    X, signal = reviews(3_000)
    X, y = X[["review"]], signal + rng.logistic(size=3_000) > 2
    rows = np.append(np.arange(1_500), np.tile(np.flatnonzero(y[:1_500]), 4))
    plain, copied = (GPUBoostClassifier().fit(X.iloc[one], y[one]) for one in (rows[:1_500], rows))
    assert list(copied.validation_split_["cautious"]) == ["copies"]
    best, ours = (roc_auc_score(y[1_500:], one.predict_raw(X[1_500:])) for one in (plain, copied))
    assert ours > best - 0.04


def test_missing_dates_do_not_hide_the_order_of_the_others():
    X, y = daily(400)
    X["when"] = X["when"].where(np.random.default_rng(0).random(400) > 0.3)
    with warnings.catch_warnings(action="ignore"):
        assert "last" in GPUBoostRegressor().fit(X, y).validation_split_["cautious"]


def walk(n=1_200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 2)).cumsum(axis=0), columns=["a", "b"])
    return X, rng.normal(size=n).cumsum(), pd.date_range("2020", periods=n)


INDEXES = {
    "dates": lambda days: days,
    "with a zone": lambda days: days.tz_localize("UTC"),
    "periods": lambda days: days.to_period("D"),
    "a level": lambda days: pd.MultiIndex.from_arrays([["shop"] * len(days), days]),
}


@pytest.mark.parametrize("index", INDEXES)
def test_dates_in_the_index_validate_as_in_a_column_and_are_no_input(index):
    X, y, days = walk()
    X.index = INDEXES[index](days)
    model = fit_with_one_warning(GPUBoostRegressor(), X, y, "validation_split='last'")
    scores = model.validation_split_["scores"]
    assert scores["last"]["rmse"] > 2 * scores["random"]["rmse"] and model.n_features_in_ == 2


def test_a_forecast_claims_the_error_of_the_future_and_keeps_its_dates_exact():
    X, y = daily()
    model = fit_with_one_warning(GPUBoostRegressor(), X[:800], y[:800], "validation_split='last'")
    error = root_mean_squared_error(y[800:], model.predict(X[800:]))
    assert model.validation_scores_["rmse"] > 0.6 * error and model.params_["date_instants"]


@pytest.mark.parametrize("settings", [{"early_stopping_rounds": 20}, {"n_estimators": 300}])
def test_a_held_out_fraction_is_checked_too(settings):
    X, y, _ = customers(500)
    model = GPUBoostClassifier(validation_fraction=0.2, **settings)
    fit_with_one_warning(model, X, y, "pass groups")
    X_new, y_new, _ = customers(2_000, 1, seed=1)
    loss = log_loss(y_new, model.predict_proba(X_new))
    assert loss < 0.8 and model.validation_scores_["log_loss"] == pytest.approx(loss, rel=0.2)


@pytest.mark.filterwarnings(f"error:{DISAGREEMENT}")
def test_where_the_splits_agree_nothing_changes():
    X, y = linear(1_500)
    X = np.column_stack([X, np.arange(1_500) // 30])
    y = y + np.random.default_rng(0).normal(size=1_500)
    model = GPUBoostRegressor().fit(X, y)
    assert list(model.validation_split_["scores"]) == ["random", "adjacent"]
    assert content(model) == content(GPUBoostRegressor(validation_split="random").fit(X, y))


def independent(kind, n=3_000):
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=n), rng.integers(0, 30, n)
    days = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, n), "D")
    columns = {
        "numbers and categories": mixed(n)[0],
        "one-hot columns": pd.get_dummies(level),
        "functions of one number": {"x": x, "exp": np.exp(x), "square": x * x},
        "correlated whole numbers": {k: (10 * x + rng.normal(size=n)).round() for k in "abcd"},
        "few possible rows": {k: rng.integers(0, 6, n) for k in "abc"},
        "a row number": {"row": np.arange(n), "x": x},
        "shuffled dates": {"when": days, "x": x},
        "shuffled dates and one far off": {"when": days.where(np.arange(n) != 5, "1900"), "x": x},
        "numbers as text": {"age": np.where(level, level.astype(str), "Unknown"), "x": x},
        "one class at zero": {"amount": np.maximum(x, 0)},
        "texts, many of them alike": reviews(n)[0]["review"].where(level > 15, "no comment"),
        "labels of many words": {"label": reviews(150)[0]["review"].to_numpy()[level * 5], "x": x},
    }[kind]
    return pd.DataFrame(columns), x + np.sin(level) + rng.normal(size=n) > 1


@pytest.mark.filterwarnings("ignore:.*Unknown")
@pytest.mark.parametrize(
    "kind",
    [
        "numbers and categories",
        "one-hot columns",
        "functions of one number",
        "correlated whole numbers",
        "few possible rows",
        "a row number",
        "shuffled dates",
        "shuffled dates and one far off",
        "numbers as text",
        "one class at zero",
        "texts, many of them alike",
        "labels of many words",
    ],
)
def test_independent_rows_get_no_further_trial(kind):
    X, y = independent(kind)
    if kind == "one class at zero":
        y &= X["amount"] > 0
    model = GPUBoostClassifier(n_estimators=2, validation_fraction=0.2).fit(X, y)
    assert model.validation_split_["cautious"] == {}


def test_one_hot_columns_are_learnt():
    rng = np.random.default_rng(0)
    level, chances = rng.integers(0, 30, 10_000), rng.uniform(0.1, 0.9, 30)
    X, y = np.eye(30)[level], rng.random(10_000) < chances[level]
    model = GPUBoostClassifier().fit(X[:5_000], y[:5_000])
    best = log_loss(y[5_000:], chances[level[5_000:]])
    assert log_loss(y[5_000:], model.predict_proba(X[5_000:])) < 1.02 * best


def test_people_sorted_by_birth_date_keep_the_steps_in_their_age():
    rng = np.random.default_rng(0)
    age = np.append(np.sort(rng.uniform(0, 90, 3_000))[::-1], rng.uniform(0, 90, 2_000))
    X = pd.DataFrame({"born": pd.Timestamp("2020") - pd.to_timedelta(age * 365, "D")})
    y = 5 * (age > 18) - 4 * (age > 65) + rng.normal(0, 0.5, 5_000)
    with warnings.catch_warnings(action="ignore"):
        model = GPUBoostRegressor().fit(X[:3_000], y[:3_000])
    assert root_mean_squared_error(y[3_000:], model.predict(X[3_000:])) < 0.6


@pytest.mark.filterwarnings(f"ignore:{DISAGREEMENT}")
@pytest.mark.parametrize("found", ["last", "adjacent", "entities", "copies"])
def test_any_number_of_workers_finds_the_same_structure(found):
    rows = np.append(np.arange(600), np.tile(np.flatnonzero(mixed(600)[1] > 2), 4))
    X, y = {
        "last": daily(700),
        "adjacent": stores(np.repeat(np.arange(50), 14), seed=1),
        "entities": products(np.arange(700) * 7 % 101),
        "copies": (mixed(600)[0].iloc[rows], mixed(600)[1][rows] > 2),
    }[found]
    kind = GPUBoostClassifier if found == "copies" else GPUBoostRegressor
    model = kind(n_estimators=8, learning_rate=0.5, max_depth=3, validation_fraction=0.2)
    sharded = fit_on_shards(model, X, np.asarray(y), {}, DIVISIONS[7])[-1]
    alone = model.fit(X, np.asarray(y))
    assert found in alone.validation_split_["cautious"]
    assert (content(sharded), sharded.validation_split_) == (
        content(alone),
        alone.validation_split_,
    )
