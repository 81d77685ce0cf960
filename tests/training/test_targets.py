"""Probabilities as labels, and several targets with gaps."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, xlogy
from sklearn import metrics as sk

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, load_model
from tests.tables import content, floats_with_nan, linear, mixed

QUICK = {"n_estimators": 100, "learning_rate": 0.2, "max_depth": 4}


@pytest.mark.parametrize("boosting_type", ["plain", "ordered"])
def test_probabilities_are_learnt_saved_and_scored_by_their_cross_entropy(tmp_path, boosting_type):
    (X, y), (X_new, y_new) = ((X, expit(y)) for X, y in (linear(2_000), linear(seed=1)))
    model = GPUBoostRegressor(**QUICK, loss="log_loss", boosting_type=boosting_type)
    model.fit(X, y, eval_set=(X_new, y_new)).save_model(tmp_path / "m.gpb")
    found = load_model(tmp_path / "m.gpb").predict(X_new)
    assert found.shape == (400,) and sk.r2_score(y_new, found) > 0.99
    entropy = -np.mean(xlogy(y_new, found) + xlogy(1 - y_new, 1 - found))
    assert model.validation_scores_["log_loss"] == pytest.approx(entropy)


def test_probabilities_of_0_and_1_give_the_classifiers_trees():
    X, y = linear()
    expected = GPUBoostClassifier(**QUICK).fit(X, y > 0).predict_proba(X)[:, 1]
    assert np.array_equal(
        GPUBoostRegressor(**QUICK, loss="log_loss").fit(X, y > 0).predict(X), expected
    )


def test_a_probability_over_1_is_refused():
    with pytest.raises(ValueError, match="from 0 to 1; y holds 2"):
        GPUBoostRegressor(loss="log_loss").fit([[0], [1]], [0.5, 2])


@pytest.mark.parametrize("boosting_type", ["plain", "ordered"])
@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "huber", "gamma", lambda y, raw: (raw - y, 1.0)]
)
def test_a_gap_pulls_no_prediction(loss, boosting_type):
    """Nearly all gaps are in one group, which a fill of any kind would drag."""
    group = np.arange(2_000) % 2
    y = np.column_stack([1 + 9 * group, 500 - 300 * group]) * 1.0
    y[(group == 1) & (np.arange(2_000) % 10 > 1), 0] = np.nan
    y[::7, 1] = np.nan
    model = GPUBoostRegressor(**QUICK, loss=loss, boosting_type=boosting_type).fit(
        group[:, None], y
    )
    assert model.predict([[0], [1]]) == pytest.approx(np.array([[1, 500], [10, 200]]), rel=0.02)


def test_metrics_and_the_score_leave_out_the_gaps():
    (X, y), (X_new, y_new) = floats_with_nan(mixed(1_500)), floats_with_nan(mixed(seed=1))
    weights = np.random.default_rng(0).exponential(size=300)
    metrics = {
        "rmse": sk.root_mean_squared_error,
        "mape": sk.mean_absolute_percentage_error,
        "r2": sk.r2_score,
    }
    model = GPUBoostRegressor(**QUICK, eval_metric=[*metrics])
    model.fit(X, y, eval_set=(X_new, y_new), sample_weight_eval_set=weights)
    columns = [*zip(y_new.T, model.predict(X_new).T, ~np.isnan(y_new.T), strict=True)]
    for name, metric in metrics.items():
        expected = np.mean(
            [metric(a[known], b[known], sample_weight=weights[known]) for a, b, known in columns]
        )
        assert model.validation_scores_[name] == pytest.approx(expected, rel=1e-5)
    assert model.score(X_new, y_new, weights) == pytest.approx(expected) and expected > 0.6


def test_any_librarys_missing_value_is_a_gap():
    X, y = floats_with_nan(linear())
    model = GPUBoostRegressor(n_estimators=3)
    assert content(model.fit(X, pd.DataFrame(y).convert_dtypes())) == content(
        model.fit(X, pd.DataFrame(y))
    )


def test_a_target_that_few_rows_have_does_not_upset_the_trials():
    X, y = linear()
    y = np.column_stack([y, np.where(np.arange(400) < 2, 5.0, np.nan)])
    model = GPUBoostRegressor().fit(X, y)
    assert model.predict(X)[:, 1] == pytest.approx(5) and 0 < model.validation_scores_["rmse"] < 0.5


def test_a_target_that_no_row_has_is_refused():
    with pytest.raises(ValueError, match="Column 1 of y is missing in every training row"):
        GPUBoostRegressor().fit([[0], [1]], [[1, np.nan], [2, np.nan]])


def test_several_labels_may_have_gaps():
    X = linear(1_000)[0]
    y = np.where(np.random.default_rng(0).random(X.shape) < 0.4, np.nan, X > 0.5)
    model = GPUBoostClassifier(
        n_estimators=5, max_depth=2, eval_metric=["auc", "f1", "accuracy"], learning_rate=0.5
    )
    model.fit(X, y, eval_set=(X, y))
    known = ~np.isnan(y)
    for name, metric, found in (
        ("auc", sk.roc_auc_score, model.predict_proba(X)),
        ("f1", sk.f1_score, model.predict(X)),
    ):
        expected = np.mean([metric(y[known[:, k], k], found[known[:, k], k]) for k in range(3)])
        assert model.validation_scores_[name] == pytest.approx(expected)
    assert model.validation_scores_["accuracy"] == pytest.approx(model.score(X, y))
    assert model.set_params(**QUICK).fit(X, y, eval_set=(X, y)).score(X, X > 0.5) > 0.95
