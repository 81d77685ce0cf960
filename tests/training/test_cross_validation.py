"""`cv`, and the learning curves of trials and folds."""

import time

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as splitters
from sklearn.base import clone
from sklearn.metrics import log_loss, root_mean_squared_error

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor, TimeLimit
from gpuboost.training.cross_validation import CrossValidation
from tests.tables import censored, classes_of, content, customers, daily, linear, mixed, reviews

X, Y = mixed()
QUICK = {"n_estimators": 25, "learning_rate": 0.3, "max_depth": 3, "device": "cpu"}
FOLDS = splitters.KFold(3, shuffle=True, random_state=0)


def test_the_predictions_are_those_of_separate_fits_where_no_draw_or_border_differs():
    table = np.random.default_rng(0).integers(0, 4, (480, 3)).astype(float)
    y, offset = table[:, 0] ** 2 - table[:, 1], np.sin(np.arange(480))
    model = GPUBoostRegressor(**QUICK, random_strength=0, rotated_splits=False, has_time=False)
    expected = np.zeros(480)
    for kept, held in FOLDS.split(table):
        model.fit(table[kept], (y + offset)[kept], offset=offset[kept])
        expected[held] = model.predict(table[held], offset=offset[held])
    model.set_params(cv=FOLDS).fit(table, y + offset, offset=offset)
    assert np.allclose(model.oof_predictions_, expected, atol=0.01)


def test_the_scores_are_those_of_the_predictions_and_the_model_is_unchanged():
    y, folds = np.array([*"xyz"])[classes_of(Y, 3)], splitters.StratifiedKFold(3)
    plain = GPUBoostClassifier(**QUICK, n_models=2).fit(X, y)
    model = clone(plain).set_params(cv=folds, eval_metric=["accuracy", "log_loss"]).fit(X, y)
    expected = [log_loss(y[held], model.oof_predictions_[held]) for _, held in folds.split(X, y)]
    assert model.cv_scores_["log_loss"] == pytest.approx(expected, rel=1e-5)
    assert model.validation_scores_["log_loss"] == pytest.approx(np.mean(expected), rel=1e-5)
    assert len(model.cv_scores_["accuracy"]) == 3 and content(model) == content(plain)
    assert not hasattr(model.set_params(cv=None, eval_metric=None).fit(X, y), "cv_scores_")


@pytest.mark.parametrize("table", [mixed(), reviews(300)], ids=["statistics", "projections"])
def test_a_fold_sees_none_of_its_own_targets(table):
    (rows, y), held = table, next(FOLDS.split(X))[1]
    changed = y.copy()
    changed[held] = 5 - 3 * y[held]
    first, second = (GPUBoostRegressor(**QUICK, cv=FOLDS).fit(rows, one) for one in (y, changed))
    is_same = first.oof_predictions_ == second.oof_predictions_
    assert np.array_equal(np.flatnonzero(is_same), held)


def test_a_number_of_folds_keeps_groups_whole():
    table, y, who = customers(100)
    model = GPUBoostClassifier(**QUICK | {"max_depth": 6}, cv=4, validation_split="random")
    by_row = np.mean(model.fit(table, y).cv_scores_["log_loss"])
    by_group = np.mean(model.fit(table, y, groups=who).cv_scores_["log_loss"])
    assert by_row < 0.4 and by_group > 0.55


def test_few_uneven_groups_each_get_a_fold():
    groups = np.repeat([*"abcd"], [270, 10, 10, 10])
    model = GPUBoostRegressor(**QUICK, cv=4).fit(X, Y, groups=groups)
    errors = pd.Series(model.oof_predictions_ - Y).pow(2).groupby(groups).mean() ** 0.5
    assert sorted(model.cv_scores_["rmse"]) == pytest.approx(sorted(errors), rel=1e-5)
    with pytest.raises(ValueError, match="make only 4"):
        model.set_params(cv=5).fit(X, Y, groups=groups)


def test_a_splitter_gets_the_users_table_and_groups():
    class Noting(splitters.GroupKFold):
        def split(self, X, y, groups):
            seen.extend([X, groups])
            return super().split(X, y, groups)

    seen = []
    GPUBoostRegressor(**QUICK, cv=Noting(2)).fit(X, Y, groups=X["shop"])
    assert seen[0] is X and [*seen[1]] == [*X["shop"]]


def test_a_forecasts_folds_train_on_earlier_rows_alone():
    table, y = daily(400)
    model = GPUBoostRegressor(**QUICK, cv=3, validation_split="last")
    first = model.fit(table[::-1], y[::-1]).oof_predictions_[::-1]
    second = model.fit(table[::-1], (y + 9 * (np.arange(400) >= 200))[::-1]).oof_predictions_[::-1]
    assert np.array_equal(np.flatnonzero(np.isnan(first)), np.arange(100))
    assert np.array_equal(np.flatnonzero(first == second), np.arange(100, 300))


def test_a_row_gets_the_mean_of_its_folds_and_nan_without_a_fold_or_a_weight():
    rows, weights = np.arange(300), np.arange(300) % 7
    pairs = [(rows[:150], rows[200:]), (rows[50:200], rows >= 250)]
    both, first, second = (
        GPUBoostRegressor(**QUICK, cv=folds).fit(X, Y, weights).oof_predictions_
        for folds in (pairs, pairs[:1], pairs[1:])
    )
    assert np.array_equal(np.isnan(both), (rows < 200) | (weights == 0))
    expected = np.where(rows >= 250, (first + second) / 2, first)
    assert np.allclose(both, expected, equal_nan=True)


def test_a_ranker_holds_out_whole_queries():
    queries, gains = np.arange(300) % 30, Y > 0
    model = GPUBoostRanker(**QUICK, cv=3).fit(X, gains, group_id=queries)
    assert min(model.cv_scores_["ndcg@10"]) > 0.85 and model.oof_predictions_.shape == (300,)
    with pytest.raises(ValueError, match="a part of a query"):
        model.set_params(cv=FOLDS).fit(X, gains, group_id=queries)


def test_the_predictions_have_the_link_and_the_constant_of_the_loss():
    model = GPUBoostRegressor(**QUICK, cv=3, loss="quantile", quantile=[0.2, 0.8]).fit(X, Y)
    assert (Y[:, None] <= model.oof_predictions_).mean(axis=0) == pytest.approx(
        [0.2, 0.8], abs=0.07
    )
    model = GPUBoostRegressor(**QUICK, cv=3, loss="aft").fit(*censored((X, Y)))
    assert np.median(model.oof_predictions_) == pytest.approx(
        np.median(100 * np.exp(Y / 2)), rel=0.2
    )


def test_without_an_evaluation_set_the_folds_stop_early_and_all_rows_train():
    settings = QUICK | {"n_estimators": 100, "learning_rate": 0.8, "random_strength": 0}
    model = GPUBoostRegressor(**settings, cv=FOLDS, early_stopping_rounds=40).fit(X, Y)
    curves = GPUBoostRegressor(**settings, cv=FOLDS).fit(X, Y).learning_curves_
    mean = np.mean([one["scores"]["rmse"] for one in curves.values()], axis=0)
    assert model.n_estimators_ == np.argmin(mean) + 1 < 60
    assert content(model) == content(GPUBoostRegressor(**model.params_).fit(X, Y))


def test_the_curves_of_trials_and_folds_count_the_models_trees():
    model = GPUBoostRegressor(cv=2, max_depth=2, device="cpu").fit(X, Y)
    assert [*model.learning_curves_] == ["trials", "fold_0", "fold_1"]
    trials, fold = model.learning_curves_["trials"], model.learning_curves_["fold_1"]
    assert fold["trees"][-1] == pytest.approx(model.n_estimators_)
    assert fold["scores"]["rmse"][-1] == model.cv_scores_["rmse"][1]
    at_the_end = np.interp(model.n_estimators_, trials["trees"], trials["scores"]["rmse"])
    assert at_the_end == pytest.approx(min(trials["scores"]["rmse"]), rel=0.02)
    assert at_the_end == pytest.approx(root_mean_squared_error(Y, model.oof_predictions_), rel=0.25)


def test_ctrl_c_among_the_folds_keeps_the_model_and_the_finished_folds(tmp_path, monkeypatch):
    def noted(validation, choice, fold, tick):
        started.append(fold)
        if started == [0, 1, 2]:
            raise KeyboardInterrupt
        return run_fold(validation, choice, fold, tick)

    unbroken = GPUBoostRegressor(**QUICK, cv=FOLDS, n_jobs=1).fit(X, Y)
    run_fold, started, grown = CrossValidation._run_fold, [], []
    monkeypatch.setattr(CrossValidation, "_run_fold", noted)
    model = clone(unbroken).set_params(checkpoint_path=tmp_path / "fit", checkpoint_interval=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert content(model) == content(unbroken) and not hasattr(model, "cv_scores_")
    model.set_params(callbacks=[grown.append]).fit(X, Y)
    assert (started, grown, content(model)) == ([0, 1, 2, 2], [], content(unbroken))
    assert np.array_equal(model.oof_predictions_, unbroken.oof_predictions_)


def test_a_time_limit_gives_up_the_folds_and_keeps_the_model(monkeypatch):
    def leap_at_the_end(progress):
        if progress.iteration == 24:
            monkeypatch.setattr(time, "perf_counter", lambda: clock() + 1e6)

    clock = time.perf_counter
    model = GPUBoostRegressor(**QUICK, cv=3, callbacks=[TimeLimit(1e5), leap_at_the_end])
    with pytest.warns(UserWarning, match="no cv_scores_"):
        assert model.fit(X, Y).n_estimators_ == 25 and not hasattr(model, "cv_scores_")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"cv": 1}, "cv must be an integer from 2"),
        ({"cv": "5"}, "cv must be"),
        ({"cv": splitters.KFold}, "cv must be"),
        ({"cv": 3, "validation_fraction": 0.2}, "either cv or validation_fraction"),
        ({"cv": []}, "gives no fold"),
        ({"cv": [0, 1]}, "must be a pair"),
        ({"cv": [([0, 1], [1, 2])]}, "lists a row twice"),
        ({"cv": [([0, 1], [400])]}, "from 0 to 399"),
        ({"cv": [([0, 1], [])]}, "none to test"),
    ],
)
def test_folds_that_cannot_be_used_are_refused_before_training(parameters, message):
    model = GPUBoostRegressor(**QUICK, **parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(*linear())
    assert not hasattr(model, "model_")
