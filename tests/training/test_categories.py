import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, r2_score

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, OrderedTargetEncoder
from gpuboost.model.features import Combination, in_dependency_order
from tests.tables import classes_of, content, linear, mixed

QUICK = {"n_estimators": 100, "learning_rate": 0.1}


def text(codes):
    return [f"level {code}" for code in codes]


def noisy(n, rng):
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=[*"abcd"])
    return X, (X.a + X.b + rng.logistic(size=n) > 0).to_numpy()


@pytest.mark.parametrize(("n_levels", "each"), [(257, 20), (2_000, 20), (70_000, 4)])
def test_a_lone_column_of_many_levels_is_learned(n_levels, each):
    effect, codes = np.random.default_rng(0).normal(size=n_levels), np.tile(range(n_levels), each)
    model = GPUBoostRegressor(**QUICK).fit({"x": text(codes)}, effect[codes])
    assert r2_score(effect, model.predict({"x": text(range(n_levels))})) > 0.9


def test_an_id_column_is_neither_used_nor_stored(tmp_path):
    X, y = mixed()
    model = GPUBoostRegressor(**QUICK).fit(X.assign(id=[f"secret{n}" for n in range(300)]), y)
    model.save_model(tmp_path / "model.gpb")
    assert model.feature_importances_[-1] == 0
    assert b"secret" not in zipfile.ZipFile(tmp_path / "model.gpb").read("document.json")


def test_rows_sorted_by_label_are_as_good_as_shuffled_and_has_time_warns():
    rng = np.random.default_rng(0)
    X, y = noisy(6_000, rng)
    X["noise"] = text(rng.integers(0, 100, 6_000))

    def loss(rows, **parameters):
        model = GPUBoostClassifier(**QUICK, **parameters).fit(X.iloc[rows], y[rows])
        return log_loss(y[2_000:], model.predict_proba(X[2_000:]))

    by_label = np.argsort(y[:2_000], kind="stable")
    with warnings.catch_warnings(action="error"):
        assert loss(by_label) == pytest.approx(loss(np.arange(2_000)), rel=0.02)
    with pytest.warns(UserWarning, match="sorted by the target"):
        loss(by_label, has_time=True)


def test_copies_in_one_group_do_not_leak_their_label_to_each_other():
    rng = np.random.default_rng(0)
    (X, y), (X_test, y_test) = noisy(1_500, rng), noisy(1_500, rng)
    X["id"] = X_test["id"] = text(range(1_500))
    losses = []
    for rows in (np.arange(1_500), np.tile(np.arange(1_500), 4)):
        model = GPUBoostClassifier().fit(X.iloc[rows], y[rows], groups=rows)
        losses.append(log_loss(y_test, model.predict_proba(X_test)))
    assert losses[1] < 1.04 * losses[0]


@pytest.mark.parametrize("boosting_type", ["plain", "ordered"])
def test_rows_of_weight_zero_leave_no_trace(boosting_type):
    X, signal = mixed()
    y, junk = classes_of(signal, 2), X[:100].assign(a=1e9)
    junk.loc[:30, "shop"] = "closed"
    model = GPUBoostClassifier(n_estimators=30, boosting_type=boosting_type)
    both = pd.concat([junk, X]), np.append(1 - y[:100], y), [0] * 100 + [1] * 300
    assert content(model.fit(*both)) == content(model.fit(X, y))


def test_evaluation_rows_have_no_effect_on_the_model():
    (X, y), other = mixed(), mixed(seed=1)
    model = GPUBoostRegressor(n_estimators=60)
    assert content(model.fit(X, y, eval_set=other)) == content(model.fit(X, y))


def paired(second):
    """The target depends on a pair alone, and neither member says anything."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 30, (2, 20_000))
    X = pd.DataFrame({"a": text(a), "b": second(b), "noise": text(rng.integers(0, 9, 20_000))})
    return X, rng.normal(size=(30, 30))[a, b] + rng.normal(0, 0.3, 20_000)


@pytest.mark.parametrize("second", [text, np.asarray], ids=["category", "few-valued number"])
def test_a_combination_finds_what_no_single_column_shows(second):
    X, y = paired(second)
    alone, combined = (
        GPUBoostRegressor(**QUICK, max_depth=3, max_ctr_complexity=n)
        .fit(X[5_000:], y[5_000:])
        .score(X[:5_000], y[:5_000])
        for n in (1, 2)
    )
    assert alone < 0.4 and combined > 0.85


def test_tables_stay_within_their_budget(monkeypatch):
    def keys():
        features = GPUBoostRegressor(**QUICK).fit(*paired(text)).model_.ensemble.features
        return sum(p.size for p in in_dependency_order(features) if isinstance(p, Combination))

    assert keys() > 1_500
    monkeypatch.setattr("gpuboost.features.combination.TABLE_KEYS", 1_500)
    assert 0 < keys() <= 1_500


def test_the_large_levels_of_a_skewed_column_are_predicted_at_their_means():
    rng = np.random.default_rng(0)
    codes = np.where(
        rng.random(20_000) < 0.8, rng.integers(0, 4, 20_000), rng.integers(4, 999, 20_000)
    )
    effect = np.append([0, 0.5, 1, 9], rng.normal(0, 3, 995))
    model = GPUBoostRegressor(**QUICK).fit(
        {"x": text(codes)}, effect[codes] + rng.normal(size=20_000)
    )
    assert model.predict({"x": text(range(4))}) == pytest.approx(effect[:4], abs=0.1)


def test_the_encoder_sums_over_earlier_rows_and_then_over_all():
    X, y, weights = {"x": [*"abaab"]}, np.array([1.0, 2, 3, 4, 10]), np.array([1, 1, 2, 0.5, 0.5])
    prior = np.average(y, weights=weights)

    def statistic(rows):
        return (weights[rows] @ y[rows] + 2 * prior) / (weights[rows].sum() + 2)

    encoder = OrderedTargetEncoder(smooth=2, has_time=True)
    earlier = [statistic(rows) for rows in ([], [], [0], [0, 2], [1])]
    assert encoder.fit_transform(X, y, sample_weight=weights)[:, 0] == pytest.approx(earlier)
    full = [statistic([0, 2, 3]), statistic([1, 4]), prior]
    assert encoder.transform({"x": [*"abc"]})[:, 0] == pytest.approx(full)


def test_the_encoder_gives_a_share_for_each_class(gpu):
    X, signal = mixed()
    X, y = X[["shop"]], np.array([*"lmh"])[classes_of(signal, 3)]
    encoder = OrderedTargetEncoder(device="cuda")
    encoded = encoder.fit_transform(X, y)
    assert list(encoder.get_feature_names_out()) == ["shop_h", "shop_l", "shop_m"]
    assert encoded.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(encoded, OrderedTargetEncoder(device="cpu").fit_transform(X, y))


def test_cat_features_must_name_a_column():
    with pytest.raises(ValueError, match="'town'"):
        GPUBoostRegressor(cat_features=["town"]).fit(*linear())
