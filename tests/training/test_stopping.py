"""Early stopping, callbacks and interruptions."""

import signal
import threading

import numpy as np
import pytest
from sklearn.metrics import log_loss, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor, TimeLimit
from gpuboost.engine.run import Run
from tests.tables import classes_of, content, linear, mixed


@pytest.mark.parametrize(
    ("metric", "best"), [("auc", np.argmax), ("log_loss", np.argmin), ("r2", np.argmax)]
)
def test_early_stopping_keeps_the_best_tree_in_the_metrics_own_direction(metric, best):
    kind, change = (
        (GPUBoostRegressor, np.asarray) if metric == "r2" else (GPUBoostClassifier, np.sign)
    )
    (X, y), (X_valid, y_valid) = mixed(), mixed(seed=1)
    model = kind(learning_rate=0.3, eval_metric=metric, early_stopping_rounds=15)
    model.fit(X, change(y), eval_set=(X_valid, change(y_valid)))
    log = model.evals_result_["validation_0"][metric]
    assert 3 < model.best_iteration_ == best(log) == len(log) - 16
    assert model.model_.n_trees == model.best_iteration_ + 1


def test_early_stopping_holds_rows_out_by_itself_inside_a_pipeline():
    X, y = linear()
    model = GPUBoostRegressor(early_stopping_rounds=5, learning_rate=0.5)
    make_pipeline(StandardScaler(), model).fit(X, y + np.random.default_rng(1).normal(size=400))
    assert 1 < model.n_estimators_ == len(model.evals_result_["validation_0"]["rmse"]) - 5 < 100


def test_in_time_order_the_last_rows_are_held_out():
    X, y = linear()
    model = GPUBoostRegressor(n_estimators=5, has_time=True, validation_fraction=0.25).fit(X, y)
    error = np.sqrt(np.mean((model.predict(X[300:]) - y[300:]) ** 2))
    assert model.evals_result_["validation_0"]["rmse"][-1] == pytest.approx(error)


def test_permutations_prefixes_and_held_out_rows_keep_groups_whole(monkeypatch):
    runs, batches = [], Run.batches
    monkeypatch.setattr(Run, "batches", lambda run: runs.append(run) or batches(run))
    (X, y), group = linear(), np.random.default_rng(0).integers(0, 60, 400)
    model = GPUBoostRanker(n_estimators=2, boosting_type="ordered", validation_fraction=0.3)
    model.fit(X, classes_of(y, 3), group_id=group, offset=group)  # which tells the rows' groups
    stored, held = (one.offset[:, 0] for one in runs[0].dataset.sets)
    assert not set(stored) & set(held) and len(stored) + len(held) == 400
    assert np.count_nonzero(np.diff(stored)) + 1 == len(set(stored))
    for prefix in runs[0].state.plan.models[:4]:
        assert not set(stored[: prefix.body]) & set(stored[prefix.body :])


def test_a_callback_sees_every_tree_and_can_stop_the_fit():
    seen = []

    def watch(progress):
        seen.append((progress.iteration, progress.metrics["validation_0"]["rmse"]))
        return progress.iteration == 40

    model = GPUBoostRegressor(n_estimators=500, callbacks=[watch])
    model.fit(*linear(), eval_set=linear(seed=1))
    assert seen == list(enumerate(model.evals_result_["validation_0"]["rmse"]))
    assert model.model_.n_trees == len(seen) == 41


def test_a_time_limit_keeps_the_trees_so_far():
    assert GPUBoostRegressor(callbacks=[TimeLimit(0)]).fit(*linear()).n_estimators_ == 1


def test_a_time_limit_that_is_not_reached_changes_nothing():
    limited = GPUBoostRegressor(callbacks=[TimeLimit(3_600)]).fit(*mixed())
    assert content(limited) == content(GPUBoostRegressor().fit(*mixed()))


def test_trials_give_no_score_to_a_fit_that_was_cut_short():
    assert GPUBoostRegressor(callbacks=[lambda _: True]).fit(*linear()).validation_scores_ == {}


def rare_class(seed):
    X, y = linear(20_000, seed)
    return X, y + np.random.default_rng(seed + 9).normal(0, 2, 20_000) > 7


@pytest.mark.parametrize("arguments", [{}, {"eval_set": rare_class(1)}], ids=["fraction", "set"])
def test_class_weights_stop_on_the_weighted_loss(arguments):
    model = GPUBoostClassifier(n_estimators=300, class_weight="balanced", early_stopping_rounds=20)
    model.fit(*rare_class(0), **arguments)
    X, y = rare_class(2)
    assert recall_score(y, model.predict(X)) > 0.75
    log = model.evals_result_["validation_0"]["weighted_log_loss"]
    assert model.best_iteration_ == np.argmin(log)


@pytest.mark.parametrize("given", [False, True], ids=["trials", "eval_set"])
def test_a_scores_name_says_whether_class_weights_count(given):
    X, y = rare_class(1)
    model = GPUBoostClassifier(class_weight={True: 60}, max_depth=2)
    model.fit(*rare_class(0), eval_set=(X, y) if given else None)
    shares = model.predict_proba(X)
    expected = {
        "log_loss": log_loss(y, shares),
        "weighted_log_loss": log_loss(y, shares, sample_weight=1 + 59 * y),
    }
    assert model.validation_scores_ == pytest.approx(expected, rel=1e-5 if given else 0.2)


def test_ctrl_c_raises_and_keeps_the_trees_so_far(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def press(progress):
        if progress.iteration == 30:
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()

    X, y = linear()
    model = GPUBoostRegressor(n_estimators=50_000, learning_rate=0.01, callbacks=[press])
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    unbroken = GPUBoostRegressor(n_estimators=model.n_estimators_, learning_rate=0.01).fit(X, y)
    assert model.n_estimators_ > 30 and np.array_equal(model.predict(X), unbroken.predict(X))
