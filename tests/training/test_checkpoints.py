import subprocess
import sys
import time

import numpy as np
import pytest

from gpuboost import GPUBoostRegressor
from gpuboost.features.rotated import RotationFamily
from tests.tables import content, mixed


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


def huber(delta):
    return lambda y, raw: (np.clip(raw - y, -delta, delta), 1.0)


def test_a_checkpoint_knows_a_loss_of_ones_own_by_what_it_does(tmp_path):
    model = GPUBoostRegressor(n_estimators=50, loss=huber(50))
    expected = content(model.fit(*mixed()))
    model.set_params(checkpoint_path=tmp_path / "fit.checkpoint", checkpoint_interval=0)
    with pytest.raises(ZeroDivisionError):
        model.set_params(callbacks=[fail_at(30)]).fit(*mixed())
    with pytest.raises(ValueError, match="other data, parameters, loss"):
        model.set_params(callbacks=None, loss=huber(60)).fit(*mixed())
    assert content(model.set_params(loss=huber(50)).fit(*mixed())) == expected


def test_a_checkpoint_that_cannot_be_written_is_found_before_training(tmp_path):
    path = tmp_path / ("x" * 250)  # too long for its scratch file, even for the superuser
    with pytest.raises(OSError, match="Cannot write"):
        GPUBoostRegressor(checkpoint_path=path, callbacks=[fail_at(0)]).fit(*mixed())


def test_a_checkpoint_that_fails_later_loses_no_tree(tmp_path):
    folder = tmp_path / "gone"
    folder.mkdir()
    model = GPUBoostRegressor(n_estimators=9, checkpoint_path=folder / "fit", checkpoint_interval=0)
    model.set_params(callbacks=[lambda progress: progress.iteration == 0 and folder.rmdir()])
    with pytest.warns(UserWarning, match="goes on without"):
        assert model.fit(*mixed()).n_estimators_ == 9


def test_constraints_as_sets_resume_in_whatever_order_they_come(tmp_path):
    """A set of texts has another order in each process."""

    def interrupt(progress):
        if progress.iteration == 30:
            raise KeyboardInterrupt

    model = GPUBoostRegressor(n_estimators=60, interaction_constraints=[["a", "b", "hour"]])
    unbroken = content(model.fit(*mixed()))
    model.set_params(checkpoint_path=tmp_path / "fit", checkpoint_interval=0, callbacks=[interrupt])
    with pytest.raises(KeyboardInterrupt):
        model.fit(*mixed())
    assert (tmp_path / "fit").exists()
    model.set_params(interaction_constraints=[{"hour", "b", "a"}], callbacks=None)
    assert content(model.fit(*mixed())) == unbroken


def test_a_slot_of_the_pool_that_was_empty_is_empty_after_resuming(tmp_path, monkeypatch):
    propose = RotationFamily.propose

    def sparing_the_first(family, refresh):
        return {slot: one for slot, one in propose(family, refresh).items() if slot}

    def fail(progress):
        if progress.iteration == 30:
            raise ZeroDivisionError

    monkeypatch.setattr(RotationFamily, "propose", sparing_the_first)
    X = np.random.default_rng(0).normal(size=(300, 6))
    model = GPUBoostRegressor(n_estimators=80, device="cpu")
    expected = content(model.fit(X, X.sum(axis=1)))
    model.set_params(checkpoint_path=tmp_path / "fit.checkpoint", checkpoint_interval=0)
    with pytest.raises(ZeroDivisionError):
        model.set_params(callbacks=[fail]).fit(X, X.sum(axis=1))
    assert content(model.set_params(callbacks=None).fit(X, X.sum(axis=1))) == expected
