import numpy as np
import pytest
from sklearn.metrics import log_loss, mean_pinball_loss

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from gpuboost.backends.cpu import CpuBackend
from gpuboost.engine.run import Run
from gpuboost.training.tuning import search
from gpuboost.training.tuning.trials import Outcome
from gpuboost.validation import folds
from tests.tables import classes_of, content, linear, mixed


def total_step(model):
    return model.params_["n_estimators"] * model.params_["learning_rate"]


def test_pure_noise_is_not_learned():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5_400, 10)), rng.integers(0, 2, 5_400)
    model = GPUBoostClassifier().fit(X[:400], y[:400])
    assert log_loss(y[400:], model.predict_proba(X[400:])) < 1.01 * np.log(2)


@pytest.mark.parametrize("arguments", [{}, {"eval_set": mixed(seed=1)}], ids=["trials", "eval_set"])
@pytest.mark.parametrize("loss", [{}, {"loss": "quantile", "quantile": [0.2, 0.99]}])
def test_what_was_chosen_is_readable_and_gives_the_same_model_when_set(loss, arguments):
    model = GPUBoostRegressor(**loss).fit(*mixed(), **arguments)
    assert "auto" not in model.params_.values() and max(model.validation_scores_.values()) < 1
    assert content(GPUBoostRegressor(**loss, **model.params_).fit(*mixed())) == content(model)


@pytest.mark.parametrize("n_rows", [300, 5_000])
@pytest.mark.parametrize(
    "given",
    [
        {"n_estimators": 60, "learning_rate": 0.5},
        {"n_estimators": 500, "score_function": "cosine"},
        {"early_stopping_rounds": 1},
    ],
)
def test_setting_one_parameter_moves_no_unrelated_one(given, n_rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, 6)), rng.normal(size=n_rows)
    usual, changed = (GPUBoostRegressor(**one).fit(X, y).params_ for one in ({}, given))
    for name in ("reg_lambda", "colsample_bylevel", "random_strength", "subsample", "max_depth"):
        assert changed[name] == usual[name]


def test_a_change_must_win_by_more_than_the_folds_disagree():
    def outcome(*losses):
        return Outcome(np.array([np.mean(losses)]), np.array(losses), 0.01, False, {})

    usual = outcome(1.0, 2.0, 3.0)
    assert outcome(0.97, 1.97, 2.97).beats(usual, percents=1)
    assert not outcome(0.995, 1.995, 2.995).beats(usual, percents=1)
    assert not outcome(0.7, 2.05, 3.05).beats(usual, percents=1)


@pytest.mark.parametrize(
    "given",
    [
        {"learning_rate": 0.07, "max_depth": 2, "rotated_splits": True},
        {"n_estimators": 3, "reg_lambda": 9.0, "random_strength": 4.0, "boosting_type": "ordered"},
    ],
)
def test_a_value_that_the_user_sets_is_obeyed(given):
    assert given.items() <= GPUBoostRegressor(**given).fit(*linear()).params_.items()


def test_default_quantiles_cover_their_share_of_new_rows_and_log_what_they_predict():
    (X, y), (X_new, y_new) = mixed(1_500), mixed(5_000, seed=1)
    model = GPUBoostRegressor(loss="quantile", quantile=0.9).fit(X, y, eval_set=(X_new, y_new))
    assert np.mean(y_new < model.predict(X_new)) == pytest.approx(0.9, abs=0.02)
    loss = mean_pinball_loss(y_new, model.predict(X_new), alpha=0.9)
    assert model.validation_scores_["pinball"] == pytest.approx(loss)


def test_an_outer_quantile_of_few_rows_follows_the_shape_of_the_data():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 30, (11_000, 1))
    y = x[:, 0] * np.sin(x[:, 0]) + rng.normal(0, 2, 11_000)
    model = GPUBoostRegressor(loss="quantile", quantile=0.99).fit(x[:1_000], y[:1_000])
    loss = mean_pinball_loss(y[1_000:], model.predict(x[1_000:]), alpha=0.99)
    assert loss < 0.11  # the true quantile has 0.053
    assert model.validation_scores_["pinball"] == pytest.approx(loss, rel=0.3)


def test_trials_can_divide_rows_that_each_have_a_class_of_their_own():
    model = GPUBoostClassifier(max_depth=1).fit(linear(25)[0], np.arange(25))
    assert len(model.classes_) == 25 and model.validation_scores_["log_loss"] > np.log(24)


def test_trials_of_a_ranker_seek_the_highest_score():
    X, y = linear()
    model = GPUBoostRanker().fit(X, classes_of(y, 5), group_id=np.arange(400) // 10)
    assert model.validation_scores_["ndcg@10"] > 0.98


def test_the_gpu_makes_the_choices_of_the_cpu(gpu):
    model = GPUBoostRegressor(max_depth=1, learning_rate=0.9, has_time=True, rotated_splits=False)
    on_gpu, on_cpu = (content(model.set_params(device=d).fit(*linear(30))) for d in ("cuda", "cpu"))
    assert on_gpu == on_cpu


@pytest.fixture
def runs(monkeypatch):
    seen, batches = [], Run.batches
    monkeypatch.setattr(Run, "batches", lambda run: seen.append(run.dataset) or batches(run))
    return seen


def test_all_runs_of_a_fit_share_one_reading_of_the_table(runs, monkeypatch):
    binned, bin_rows = [], CpuBackend.bin_rows
    monkeypatch.setattr(
        CpuBackend,
        "bin_rows",
        lambda cpu, numbers, *rest: binned.append(len(numbers)) or bin_rows(cpu, numbers, *rest),
    )
    GPUBoostRegressor(device="cpu").fit(*mixed())
    assert binned == [300] and len(runs) >= 5


@pytest.mark.parametrize(("share", "expected"), [(0.5, 2_000), (0.02, 5_000), (0.001, 16_000)])
def test_trials_on_a_large_table_use_a_sample_that_grows_for_a_rare_class(
    runs, monkeypatch, share, expected
):
    monkeypatch.setattr(search, "MOST_ROWS", 2_000)
    monkeypatch.setattr(folds, "_ENOUGH", 100)
    X, y = linear(40_000)
    GPUBoostClassifier(learning_rate=1, max_depth=2).fit(X, y > np.quantile(y, 1 - share))
    assert [one.n_all_rows for one in runs[:-1]] == [pytest.approx(expected, rel=0.03)] * len(
        runs[:-1]
    )
    assert runs[-1].n_all_rows == 40_000


@pytest.mark.parametrize("settings", [{}, {"n_estimators": 300}])
def test_what_early_stopping_chose_gives_the_same_model_when_set(settings):
    model = GPUBoostRegressor(early_stopping_rounds=10, **settings).fit(*mixed())
    assert content(GPUBoostRegressor(**model.params_).fit(*mixed())) == content(model)


@pytest.mark.parametrize("stopping", [{}, {"n_estimators": 9_000, "early_stopping_rounds": 50}])
def test_quantiles_cover_their_share_with_the_length_set_too(stopping):
    (X, y), (X_new, y_new) = mixed(1_500), mixed(5_000, seed=1)
    model = GPUBoostRegressor(loss="quantile", quantile=[0.05, 0.95], n_estimators=500)
    low, high = model.set_params(**stopping).fit(X, y).predict(X_new).T
    assert np.mean((low < y_new) & (y_new < high)) == pytest.approx(0.9, abs=0.04)


def test_the_units_of_one_target_change_nothing_for_another():
    X, signal = mixed(600)
    y = np.column_stack([signal, np.random.default_rng(1).normal(size=600)])
    usual, scaled = (GPUBoostRegressor().fit(X, y * [1, unit]) for unit in (1, 1_024))
    assert scaled.predict(X)[:, 0] == pytest.approx(usual.predict(X)[:, 0])


def test_a_rare_class_at_the_end_is_learnt_as_when_shuffled():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 3))
    y = 2.5 * X[:, 0] + rng.logistic(size=30_000) > 9
    losses = []
    for rows in (np.arange(15_000), np.argsort(y[:15_000], kind="stable")):
        model = GPUBoostClassifier().fit(X[rows], y[rows])
        losses.append(log_loss(y[15_000:], model.predict_proba(X[15_000:])))
    assert losses[1] == pytest.approx(losses[0], rel=0.1)
    assert model.validation_scores_["log_loss"] == pytest.approx(losses[1], rel=0.4)
