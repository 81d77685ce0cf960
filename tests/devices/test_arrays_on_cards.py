"""Users' arrays and functions on a machine with cards."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import cross_val_score

from gpuboost import CustomMetric, GPUBoostClassifier, GPUBoostRegressor, OrderedTargetEncoder
from gpuboost.runtime.cards import on_card, to_card
from tests.emulator import emulated, facade
from tests.tables import content, linear

SMALL = {"n_estimators": 2, "max_depth": 2, "max_bin": 16, "rotated_splits": False}
X, y = linear(60)
X[:, 2] = np.arange(60) % 4


class Tensor:
    """Offers what gpuboost uses of a PyTorch tensor."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self):
        return self.array


@pytest.mark.parametrize(
    ("kind", "target", "scoring"),
    [
        (GPUBoostRegressor, y, "neg_mean_absolute_error"),
        (GPUBoostClassifier, y > 0, "neg_log_loss"),
        (GPUBoostClassifier, y > 0, "roc_auc"),
    ],
)
def test_scores_and_cross_validation_take_x_on_the_device(gpu, kind, target, scoring):
    import cupy

    model, on_device = kind(**SMALL), cupy.asarray(X)
    expected = model.fit(X, target).score(X, target, np.arange(60))
    assert model.score(on_device, cupy.asarray(target), cupy.asarray(np.arange(60))) == expected
    assert isinstance(model.predict(on_device), cupy.ndarray)
    for scorer in (None, scoring):
        scores = [
            cross_val_score(model, rows, target, cv=2, scoring=scorer, error_score="raise")
            for rows in (on_device, X)
        ]
        np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize(
    "loss",
    [
        lambda y, raw: (raw - y, np.ones(len(y))),
        lambda y, raw: (np.asarray(raw) - np.asarray(y), 1),
    ],
    ids=["a host hessian", "host arithmetic"],
)
def test_a_loss_and_a_metric_written_for_a_laptop_run_beside_a_card(gpu, loss):
    metric = CustomMetric("mae", lambda y, raw, weights: mean_absolute_error(y, raw))
    on_gpu, on_cpu = (
        GPUBoostRegressor(**SMALL, loss=loss, eval_metric=metric, device=device).fit(
            X, y, eval_set=(X, y)
        )
        for device in ("cuda", "cpu")
    )
    assert (content(on_gpu), on_gpu.evals_result_) == (content(on_cpu), on_cpu.evals_result_)


def test_a_fault_in_a_users_own_loss_still_reaches_the_user(gpu):
    with pytest.raises(ZeroDivisionError):
        GPUBoostRegressor(**SMALL, loss=lambda y, raw: 1 / 0, device="cuda").fit(X, y)


def test_what_cupys_pool_has_cached_counts_as_free_and_a_fit_pins_nothing():
    with emulated(memory=1 << 20) as card:
        facade.empty((card.memory,), np.uint8)
        assert card.free == 0
        GPUBoostRegressor(**SMALL, device="cuda").fit(X, y)
        assert (card.free, card.pinned) == (card.memory, 0)


def everything_from(table, device):
    model = GPUBoostRegressor(**SMALL, cat_features=[2], device=device).fit(table, y)
    encoded = OrderedTargetEncoder(device=device).fit_transform(table, y)
    predictions = [np.asarray(model.predict(table)), *model.staged_predict(table)]
    return content(model), np.c_[model.shap_values(table), encoded, *predictions].tolist()


@pytest.mark.parametrize("device", ["auto", "cpu"])
@pytest.mark.parametrize("wrap", [Tensor, lambda array: array], ids=["tensor", "array"])
def test_x_on_the_second_card_works_everywhere_and_leaves_the_first_current(device, wrap):
    with emulated(n_cards=2):
        facade.zeros((1,), np.uint8)
        with on_card(1):
            table = wrap(to_card(X))
        assert everything_from(table, device) == everything_from(X, "cpu")
        assert facade.cuda.runtime.getDevice() == 0


def test_a_fit_on_the_second_card_leaves_a_busy_first_one_alone():
    with emulated(n_cards=2, busy=(0,)) as machine:
        assert GPUBoostRegressor(**SMALL, device="cuda:1").fit(X, y).device_ == "cuda:1"
        assert machine.contexts == {1}


def test_prediction_has_read_a_tensor_before_it_returns():
    model = GPUBoostRegressor(**SMALL, device="cpu").fit(X, y)
    with emulated() as card:
        model.predict(Tensor(to_card(X)))
        assert card.totals["launches"] and card.unfinished == 0


class Series:
    """As cuDF's, it refuses to become a NumPy array unasked."""

    __module__ = "cudf.core.series"

    def __init__(self, values):
        self.values = values

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a host NumPy array via __array__ is not allowed")

    def to_pandas(self):
        return pd.Series(self.values)


def test_a_cudf_column_serves_as_y_or_as_weights():
    labels, weights = np.where(y > 0, "yes", "no"), np.abs(y)
    model = GPUBoostClassifier(**SMALL, device="cpu")
    expected = model.fit(X, labels, weights).predict_proba(X)
    assert np.array_equal(model.fit(X, Series(labels), Series(weights)).predict_proba(X), expected)
    assert model.score(X, Series(labels)) == model.score(X, labels)
