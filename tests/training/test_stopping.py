"""Early stopping, callbacks, interruptions, checkpoints and continued training."""

import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor, TimeLimit
from gpuboost.training.run import Run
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


def fail_at(iteration):
    def callback(progress):
        if progress.iteration >= iteration:
            raise ZeroDivisionError

    return callback


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n_estimators": 90, "boosting_type": "ordered", "subsample": 0.7},
        {"early_stopping_rounds": 40, "grow_policy": "depthwise"},
    ],
)
def test_a_broken_fit_resumes_to_the_model_of_an_unbroken_one(tmp_path, settings):
    (X, y), path, seen = mixed(), tmp_path / "fit.checkpoint", []
    unbroken = GPUBoostRegressor(**settings).fit(X, y, eval_set=mixed(seed=1))
    model = GPUBoostRegressor(**settings, checkpoint_path=path, checkpoint_interval=0)
    for iteration in (10, 60):
        with pytest.raises(ZeroDivisionError):
            model.set_params(callbacks=[fail_at(iteration)]).fit(X, y, eval_set=mixed(seed=1))
    model.set_params(callbacks=[seen.append]).fit(X, y, eval_set=mixed(seed=1))
    assert seen[0].iteration >= 50 and not path.exists()
    assert (content(model), model.evals_result_) == (content(unbroken), unbroken.evals_result_)


def test_a_killed_process_resumes_too(tmp_path, pytestconfig):
    path = tmp_path / "fit.checkpoint"
    script = (
        "import sys, time, gpuboost; from tests.tables import mixed\n"
        "pause = [lambda progress: time.sleep(0.1)]\n"
        "gpuboost.GPUBoostRegressor(n_estimators=200, checkpoint_path=sys.argv[1], "
        "checkpoint_interval=0, callbacks=pause).fit(*mixed())"
    )
    with subprocess.Popen([sys.executable, "-c", script, path], cwd=pytestconfig.rootpath) as child:
        while not path.exists() and child.poll() is None:
            time.sleep(0.05)
        child.kill()
    assert path.exists()
    resumed = GPUBoostRegressor(n_estimators=200, checkpoint_path=path).fit(*mixed())
    assert content(resumed) == content(GPUBoostRegressor(n_estimators=200).fit(*mixed()))


def test_the_checkpoint_of_other_data_is_refused_and_kept(tmp_path):
    path = tmp_path / "fit.checkpoint"
    model = GPUBoostRegressor(n_estimators=50, checkpoint_path=path, checkpoint_interval=0)
    with pytest.raises(ZeroDivisionError):
        model.set_params(callbacks=[fail_at(30)]).fit(*mixed())
    with pytest.raises(ValueError, match="other data"):
        model.fit(*mixed(seed=1))
    assert path.exists()


def test_a_continued_model_is_the_first_plus_trees_fitted_at_its_offset():
    (X, y), (X_new, y_new) = linear(), linear(seed=1)
    first = GPUBoostRegressor(n_estimators=5, learning_rate=0.1).fit(X, y)
    more = GPUBoostRegressor(n_estimators=40, learning_rate=0.1, grow_policy="depthwise")
    stages = list(more.fit(X_new, y_new, init_model=first).staged_predict(X))
    assert len(stages) == 45 and stages[4] == pytest.approx(first.predict(X))
    assert more.score(X, y) > 0.95 > first.score(X, y)


def test_continuing_learns_new_levels_and_keeps_the_old(tmp_path):
    model = GPUBoostRegressor(n_estimators=60, learning_rate=0.3)
    model.fit({"x": [*"bc"] * 100}, [0, 9] * 100).save_model(tmp_path / "first.gpb")
    model.fit({"x": [*"abc"] * 100}, [20, 0, 9] * 100, init_model=tmp_path / "first.gpb")
    assert model.predict({"x": [*"abc"]}) == pytest.approx([20, 0, 9], abs=0.05)


def test_continuing_keeps_a_class_that_the_new_rows_lack():
    X, y = linear()
    y, model = classes_of(y, 3), GPUBoostClassifier(n_estimators=20, learning_rate=0.3)
    model.fit(X[y > 0], y[y > 0], init_model=model.fit(X, y).model_)
    assert list(model.classes_) == [0, 1, 2] and model.score(X, y) > 0.8
