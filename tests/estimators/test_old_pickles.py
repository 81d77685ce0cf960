"""Estimators that commit 4d8507e pickled, beside the outputs that it gave for them."""

import pickle
from pathlib import Path

import pytest
from sklearn.base import clone

from gpuboost import CustomMetric, TimeLimit

ROWS = {"x": [0.13, -0.13, 0.64], "c": ["f", "f", "a"]}


@pytest.fixture
def old():
    return pickle.loads(Path(__file__).with_name("format-2-estimators.pickle").read_bytes())


def test_they_predict_as_they_did(old):
    values = [-0.12934121675789356, -0.12934121675789356, 1.1717214714735746]
    probabilities = [0.886620592348652, 0.24055691334489296, 0.831055269629611]
    assert old["regressor"].predict(ROWS).tolist() == values
    assert old["classifier"].predict_proba(ROWS)[:, 1].tolist() == probabilities
    encoded = [0.1159, 0.1159, 0.8898809523809523]
    assert old["encoder"].transform({"c": ROWS["c"]})[:, 0].tolist() == encoded


def test_newer_parameters_have_their_defaults_and_a_clone_trains(old):
    regressor = old["regressor"]
    assert regressor.get_params()["n_models"] == 1
    assert "max_depth=2" in repr(regressor) and "n_models" not in repr(regressor)
    assert clone(regressor).fit([[0.0], [1.0]] * 50, [0, 9] * 50).predict([[1.0]])[0] > 7


def test_their_callbacks_and_metrics_come_back(old):
    ranker = clone(old["unfitted"])
    assert (ranker.callbacks, ranker.eval_metric) == ([TimeLimit(5)], CustomMetric("m", max))
