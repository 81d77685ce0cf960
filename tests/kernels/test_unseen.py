import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from gpuboost import GPUBoostClassifier
from gpuboost.engine import unseen
from tests.kernels.cases import SMALL, Case


def shops(n_rows, seed):
    rng = np.random.default_rng(seed)
    region, size, x = rng.integers(0, 5, n_rows), rng.integers(0, 3, n_rows), rng.random(n_rows)
    X = pd.DataFrame({"region": region.astype(str), "size": size.astype(str), "x": x})
    return X, (region * size + region + (x > 0.5)) % 3


def with_a_late_region():
    X, y = shops(200, 0)
    X.loc[190:, "region"] = "new"
    return X, y


LAST_ROWS = {"validation_fraction": 0.2, "validation_split": "last", "n_estimators": 1}
CASES = {
    "shallow": Case(with_a_late_region(), 3, **LAST_ROWS),
    "so deep that a block takes two outputs": Case(
        with_a_late_region(), 3, max_depth=13, max_bin=2, **LAST_ROWS
    ),
}


@pytest.mark.parametrize(("grow_policy", "room"), [("symmetric", 1), ("lossguide", 100)])
def test_shifts_equal_their_twins_and_those_of_the_finished_model(
    twins, monkeypatch, grow_policy, room
):
    monkeypatch.setattr(unseen, "_LEAVES_SIDE_BY_SIDE", room)  # for one output, or for all
    (X, y), (X_new, y_new) = shops(200, 0), shops(60, 1)
    X_new.loc[::3, "region"] = X_new.loc[::4, "size"] = "new"
    settings = SMALL | {"grow_policy": grow_policy, "max_ctr_complexity": 2, "max_depth": 4}
    model = GPUBoostClassifier(**settings).fit(X, y, eval_set=(X_new, y_new))
    assert twins.calls["shift_unseen"] == 2 and len(model.model_.ensemble.shifts) == 2
    expected = log_loss(y_new, model.predict_proba(X_new))
    assert model.validation_scores_["log_loss"] == pytest.approx(expected, rel=1e-6)
