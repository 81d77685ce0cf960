"""Users' arrays and functions on a machine with cards."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import cross_val_score

from gpuboost import CustomMetric, GPUBoostClassifier, GPUBoostRegressor, OrderedTargetEncoder
from gpuboost.runtime.cards import on_card, to_card
from tests.mock_card import on_mock_card
from tests.tables import content, linear

SMALL = {"n_estimators": 2, "max_depth": 2, "max_bin": 16, "rotated_splits": False}
CARD_BYTES = 4 << 20
X, y = linear(60)
X[:, 2] = np.arange(60) % 4


class Tensor:
    """Offers what gpuboost uses of a PyTorch tensor."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


@on_mock_card(proven=True)
def test_scores_and_cross_validation_take_x_on_the_device(_driver):
    import cupy

    for kind, target, scoring in (
        (GPUBoostRegressor, y, "neg_mean_absolute_error"),
        (GPUBoostClassifier, y > 0, "neg_log_loss"),
        (GPUBoostClassifier, y > 0, "roc_auc"),
    ):
        model, on_device = kind(**SMALL), cupy.asarray(X)
        expected = model.fit(X, target).score(X, target, np.arange(60))
        assert model.score(on_device, cupy.asarray(target), cupy.arange(60)) == expected
        assert isinstance(model.predict(on_device), cupy.ndarray)
        for scorer in (None, scoring):
            scores = [
                cross_val_score(model, rows, target, cv=2, scoring=scorer, error_score="raise")
                for rows in (on_device, X)
            ]
            np.testing.assert_array_equal(*scores)


@on_mock_card(proven=True)
def test_a_prediction_on_the_card_mixes_with_the_hosts_arrays_and_else_stays_there(_driver):
    import cupy

    model = GPUBoostRegressor(**SMALL).fit(X, y)
    from_card, on_host = model.predict(cupy.asarray(X)), model.predict(X)
    for mixed in (
        lambda prediction: np.column_stack([prediction, y]),
        lambda prediction: np.column_stack([pd.Series(y), prediction]),
        lambda prediction: np.where(y > 0, prediction, 0),
        lambda prediction: np.average(prediction, weights=abs(y)),
        lambda prediction: np.maximum(prediction, y),
        lambda prediction: (prediction - y) * (y - prediction[::-1]),
        lambda prediction: prediction > y,
    ):
        np.testing.assert_array_equal(mixed(from_card), mixed(on_host), strict=True)
    for unmixed in (
        lambda prediction: np.concatenate([prediction, prediction], dtype=np.float32),
        lambda prediction: np.float64(2) * prediction - 1,
        lambda prediction: prediction[prediction > 0],
    ):
        np.testing.assert_array_equal(unmixed(from_card).get(), unmixed(on_host), strict=True)
    assert (from_card - cupy.asarray(y)).get().tolist() == (on_host - y).tolist()
    with pytest.raises(ValueError, match="read-only"):  # rather than change a copy
        from_card -= y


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


@on_mock_card(card_bytes=CARD_BYTES, proven=True)
def test_what_cupys_pool_has_cached_counts_as_free_and_a_fit_pins_nothing(driver):
    import cupy

    cupy.empty(CARD_BYTES, np.uint8)
    assert driver.memory.used(0) == CARD_BYTES
    GPUBoostRegressor(**SMALL, device="cuda").fit(X, y)
    assert (driver.memory.used(0), driver.calls["cudaHostAlloc"]) == (0, 0)


@on_mock_card(card_bytes=CARD_BYTES, proven=True)
def test_a_users_allocator_that_holds_the_whole_card_serves_a_fit_and_keeps_its_memory(driver):
    import cupy

    expected = content(GPUBoostRegressor(**SMALL, device="cpu").fit(X, y))
    pool = cupy.cuda.MemoryPool()
    pool.malloc(CARD_BYTES)
    # RMM's allocator for CuPy is a plain function too, which says nothing of its free memory.
    for allocator in (pool.malloc, lambda size: pool.malloc(size)):
        cupy.cuda.set_allocator(allocator)
        assert content(GPUBoostRegressor(**SMALL, device="cuda").fit(X, y)) == expected
        assert (driver.calls["cudaMalloc"], pool.total_bytes()) == (1, CARD_BYTES)
        assert cupy.cuda.get_allocator() == allocator


@on_mock_card(card_bytes=CARD_BYTES, proven=True)
def test_a_fit_too_large_for_a_users_pool_is_refused_with_what_that_has_free(_driver):
    import cupy

    pool = cupy.cuda.MemoryPool()
    pool.malloc(CARD_BYTES)
    cupy.cuda.set_allocator(pool.malloc)
    in_use = pool.malloc(CARD_BYTES // 2)
    with pytest.raises(MemoryError, match=f"has {in_use.mem.size / 2**20:.1f} MiB free"):
        GPUBoostRegressor(**SMALL, device="cuda").fit(np.ones((200_000, 9)), np.arange(200_000))


def everything_from(table, device):
    model = GPUBoostRegressor(**SMALL, cat_features=[2], device=device).fit(table, y)
    encoded = OrderedTargetEncoder(device=device).fit_transform(table, y)
    predictions = [np.asarray(model.predict(table)), *model.staged_predict(table)]
    return content(model), np.c_[model.shap_values(table), encoded, *predictions].tolist()


@on_mock_card(n_cards=2, proven=True)
def test_x_on_the_second_card_works_everywhere_and_leaves_the_first_current(_driver):
    import cupy

    cupy.zeros(1)
    with on_card(1):
        array = to_card(X)
    for table, device in product((array, Tensor(array)), ("auto", "cpu")):
        assert everything_from(table, device) == everything_from(X, "cpu")
        assert cupy.cuda.runtime.getDevice() == 0


@on_mock_card(n_cards=2)
def test_a_fit_on_the_second_card_leaves_a_busy_first_one_alone(driver):
    driver.busy.add(0)
    assert GPUBoostRegressor(**SMALL, device="cuda:1").fit(X, y).device_ == "cuda:1"
    assert driver.contexts == {1}


@on_mock_card()
def test_prediction_has_read_a_tensor_before_it_returns(driver):
    GPUBoostRegressor(**SMALL, device="cpu").fit(X, y).predict(Tensor(to_card(X)))
    assert driver.launches and driver.n_unfinished == 0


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
