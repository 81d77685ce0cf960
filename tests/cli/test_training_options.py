import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuboost import GPUBoostRegressor, load_model
from tests.cli.customers import FIT, QUICK
from tests.tables import censored, linear

SETTINGS = {"n_estimators": 20, "learning_rate": 0.3, "boosting_type": "plain"}


def written(X, **columns):
    frame = pd.DataFrame(X, columns=["a b", "b", "c"])
    frame.assign(**columns).to_csv("rows.csv", index=False)
    return frame


def assert_predicts_as(gpuboost, fitted, X, path="model.gpb"):
    found = gpuboost(f"predict {path} rows.csv").table()["prediction"]
    assert found.to_numpy() == pytest.approx(fitted.predict(X))


def test_a_monotone_constraint_gives_the_model_of_python(gpuboost):
    X, y = linear()
    X = written(X, y=y)
    gpuboost(f"fit rows.csv --target y {QUICK} --monotone A_B=-1 --monotone b=+1")
    model = GPUBoostRegressor(**SETTINGS, monotone_constraints={"a b": -1, "b": 1})
    assert_predicts_as(gpuboost, model.fit(X, y), X)


def test_several_models_and_folds_give_the_model_and_the_scores_of_python(gpuboost):
    X, y = linear()
    X = written(X, y=y)
    printed = gpuboost(f"fit rows.csv --target y {QUICK} --n-models 2 --cv 3").out
    model = GPUBoostRegressor(**SETTINGS, n_models=2, cv=3).fit(X, y)
    assert_predicts_as(gpuboost, model, X)
    mean = f"rmse {np.mean(model.cv_scores_['rmse']):.6g}"
    assert f"Cross-validation: {mean}, " in printed
    assert f"Validation: {mean} (the mean of the folds)" in printed


def test_a_continued_model_keeps_its_task_and_loss(gpuboost):
    X, y = linear()
    y = np.round(y).clip(-3, 3)
    X = written(X, y=y)
    gpuboost(f"fit rows.csv --target y {QUICK} --loss Quantile --quantile 0.8")
    gpuboost(f"fit rows.csv --target y {QUICK} --init-model model.gpb -o more.gpb")
    model = GPUBoostRegressor(**SETTINGS, loss="quantile", quantile=0.8)
    assert_predicts_as(gpuboost, model.fit(X, y, init_model=model.fit(X, y).model_), X, "more.gpb")


def test_censored_times_have_an_empty_upper_bound(gpuboost):
    X, y = censored(linear())
    X = written(X, low=y[:, 0], high=np.where(np.isinf(y[:, 1]), np.nan, y[:, 1]))
    gpuboost(f"fit rows.csv --target low --upper high {QUICK} --eval-set rows.csv")
    model = GPUBoostRegressor(**SETTINGS, loss="aft").fit(X, y)
    assert_predicts_as(gpuboost, model, X)
    found = json.loads(gpuboost("evaluate model.gpb rows.csv --json").out)
    assert found["concordance"] == pytest.approx(model.score(X, y))
    gpuboost(f"fit rows.csv --target low {QUICK} --init-model model.gpb -o more.gpb")
    assert_predicts_as(gpuboost, model.fit(X, y, init_model=model.model_), X, "more.gpb")


def test_the_log_loss_takes_fractions_as_probabilities(gpuboost):
    X, y = linear()
    X = written(X, y=(y := 1 / (1 + np.exp(-y))))
    gpuboost(f"fit rows.csv --target y --loss log_loss {QUICK}")
    model = GPUBoostRegressor(**SETTINGS, loss="log_loss").fit(X, y, eval_set=(X, y))
    found = json.loads(gpuboost("evaluate model.gpb rows.csv --json").out)
    assert found["log_loss"] == pytest.approx(model.validation_scores_["log_loss"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--monotone town", "COLUMN=1"),
        ("--monotone id=1", "does not learn from"),
        ("--monotone town=1", "no order"),
        ("--iterations 5", "calls it --n-estimators"),
        ("--extra-trees 1", "trees. gpuboost has no random thresholds"),
        ("--loss Logloss", "calls it 'log_loss'"),
        ("--init-model absent.gpb", "absent.gpb"),
    ],
)
def test_a_wrong_option_gets_its_cure(gpuboost, options, words):
    assert words in gpuboost(f"{FIT} {options}", fails=True).err


def test_ctrl_c_saves_the_trees_so_far_beside_an_earlier_model(gpuboost, pytestconfig):
    gpuboost(FIT)
    earlier = Path("model.gpb").read_bytes()
    options = "--n-estimators 1000000 --log-every 30 --checkpoint-path kept --checkpoint-interval 0"
    command = [sys.executable, "-m", "gpuboost", *FIT.split(), *options.split()]
    environment = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)}
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if line.startswith("[60/"))
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    n_trees = load_model("model-interrupted-1.gpb").n_trees
    assert process.returncode == 130 and n_trees >= 60 and Path("kept").exists()
    assert f"Saved the {n_trees} trees so far as model-interrupted-1.gpb" in said
    assert Path("model.gpb").read_bytes() == earlier
