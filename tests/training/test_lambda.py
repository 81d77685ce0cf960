"""The automatic `reg_lambda`."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import r2_score

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from tests.tables import daily, linear

BRIEF = {"n_estimators": 30, "learning_rate": 0.3}


def chosen_lambda(estimator, y, loss):
    return estimator(loss=loss, **BRIEF).fit(linear()[0], y).params_["reg_lambda"]


@pytest.mark.parametrize("size", [1e-2, 1e-5, 1e-8])
def test_small_probabilities_are_learnt_as_well_as_large_ones(size):
    X = np.random.default_rng(0).normal(size=(3_000, 3))
    y = size * np.exp(X[:, 0] / 2 + np.sin(X[:, 1]))
    model = GPUBoostRegressor(loss="log_loss").fit(X[:2_000], y[:2_000])
    assert r2_score(y[2_000:], model.predict(X[2_000:])) > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_flag_of_large_effect_is_learnt_whole(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(8_000, 5)), rng.random(8_000) < 0.05])
    y = 100 * X[:, 5] + X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.3, 8_000)
    errors = GPUBoostRegressor().fit(X[:3_000], y[:3_000]).predict(X[3_000:]) - y[3_000:]
    assert errors.std() < 0.45 and abs(errors).max() < 10


def test_a_table_with_dates_pulls_its_leaves_toward_0():
    assert not GPUBoostRegressor(**BRIEF).fit(*daily(200)).params_["shrink_to_parent"]


def test_a_pull_toward_0_gets_a_smaller_lambda():
    X, y = linear()
    fits = [
        GPUBoostRegressor(**BRIEF, **one).fit(X, y) for one in ({}, {"shrink_to_parent": False})
    ]
    assert fits[0].params_["shrink_to_parent"]
    assert fits[1].params_["reg_lambda"] < fits[0].params_["reg_lambda"]


@pytest.mark.parametrize("share", [0.5, 0.02])
def test_labels_of_0_and_1_keep_the_usual_lambda_however_rare(share):
    y = linear()[1]
    labels = 1.0 * (y > np.quantile(y, 1 - share))
    usual = chosen_lambda(GPUBoostRegressor, y, "squared_error")
    assert chosen_lambda(GPUBoostRegressor, labels, "log_loss") == usual
    assert chosen_lambda(GPUBoostClassifier, labels, "log_loss") == usual


def test_probabilities_that_hardly_vary_keep_a_lambda_of_the_usual_number_of_rows():
    y = linear()[1]
    usual = chosen_lambda(GPUBoostRegressor, y, "squared_error")
    assert chosen_lambda(GPUBoostRegressor, 0.5 + 1e-4 * y, "log_loss") == usual / 4


@pytest.mark.parametrize("size", [1e-6, 1.0, 1e4])
def test_a_multiple_of_a_loss_gives_the_model_of_that_loss(size):
    X, y = linear()

    def squared(y, raw):
        return size * (raw - y), size

    def logistic(y, raw):
        return size * (expit(raw) - y), size * expit(raw) * expit(-raw)

    own, usual = (GPUBoostRegressor(**BRIEF, **one).fit(X, y) for one in ({"loss": squared}, {}))
    assert own.params_["reg_lambda"] == pytest.approx(size * usual.params_["reg_lambda"])
    assert r2_score(usual.predict(X), own.predict(X)) > 0.99
    found = chosen_lambda(GPUBoostClassifier, y > 1, logistic)
    assert found == pytest.approx(size * chosen_lambda(GPUBoostClassifier, y > 1, "log_loss"))


def test_a_robust_loss_whose_hessians_vanish_keeps_the_usual_lambda():
    def pseudo_huber(y, raw):
        root = np.hypot(1, raw - y)
        return (raw - y) / root, root**-3

    y = 1e5 * linear()[1]
    usual = chosen_lambda(GPUBoostRegressor, y, "squared_error")
    assert chosen_lambda(GPUBoostRegressor, y, pseudo_huber) == usual
