import io
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import log_loss

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from tests.tables import content, linear, mixed, reviews, sparse_table

MODEL = {"n_estimators": 250, "max_depth": 1, "device": "cpu"}


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("verbose", [100, True])
def test_a_log_has_the_first_tree_every_hundredth_and_the_last(capsys, verbose):
    model = GPUBoostRegressor(**MODEL, verbose=verbose).fit(*linear(), eval_set=linear(seed=1))
    out, err = capsys.readouterr()
    lines = re.findall(r"^\[(\d+)/250\] \S+ s  validation_0 rmse (\S+), best", err, re.MULTILINE)
    log = model.evals_result_["validation_0"]["rmse"]
    assert {int(n): float(value) for n, value in lines} == pytest.approx(
        {n: log[n - 1] for n in (1, 100, 200, 250)}, rel=1e-4
    )
    assert not out and "\r" not in err


@pytest.mark.parametrize(
    ("verbose", "stream"), [(None, io.StringIO), *((v, Terminal) for v in (0, -1, False))]
)
def test_a_quiet_fit_writes_nothing(monkeypatch, verbose, stream):
    GPUBoostRegressor(**MODEL).fit(*linear())  # so that nothing is left to compile
    monkeypatch.setattr(sys, "stderr", stream())
    GPUBoostRegressor(**MODEL, verbose=verbose).fit(*linear())
    assert sys.stderr.getvalue() == ""


def test_the_bar_leaves_a_line_with_the_tree_at_which_the_fit_stopped(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    model = GPUBoostRegressor(n_estimators=900, learning_rate=0.9, early_stopping_rounds=4)
    model.fit(*mixed())
    last, best = sys.stderr.getvalue().split("\r")[-1], model.validation_scores_["rmse"]
    assert last.endswith("\n") and f" {model.n_estimators_ + 4}/900 " in last
    assert f"best {best:.5g} at {model.n_estimators_}]" in last


@pytest.mark.parametrize(("stream", "shown"), [("cell", True), ("file", False)])
def test_a_notebooks_cell_gets_the_bar_unless_its_stream_is_redirected(monkeypatch, stream, shown):
    class Cell(io.StringIO):
        pass

    monkeypatch.setitem(sys.modules, "ipykernel.iostream", SimpleNamespace(OutStream=Cell))
    monkeypatch.setattr(sys, "stderr", Cell() if stream == "cell" else io.StringIO())
    GPUBoostRegressor(**MODEL).fit(*linear())
    assert (" 250/250 " in sys.stderr.getvalue()) == shown


@pytest.mark.parametrize(
    "table", [mixed(), reviews(), sparse_table()], ids=["mixed", "text", "sparse"]
)
@pytest.mark.parametrize("settings", [{}, {"early_stopping_rounds": 3}])
def test_the_training_curve_is_the_models_own_and_changes_nothing(table, settings):
    X, y = table[0], table[1] > 0
    plain = GPUBoostClassifier(n_estimators=30, learning_rate=0.5, **settings).fit(X, y)
    model = GPUBoostClassifier(**plain.get_params() | {"return_train_score": True}).fit(X, y)
    curve = model.evals_result_.pop("train")["log_loss"]
    assert content(model) == content(plain) and model.evals_result_ == plain.evals_result_
    assert (model.validation_scores_, model.best_iteration_) == (
        plain.validation_scores_,
        plain.best_iteration_,
    )
    if not settings:
        assert np.allclose(curve, [log_loss(y, shares) for shares in model.staged_predict_proba(X)])
