import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor, OrderedTargetEncoder
from gpuboost.model.prediction.cpu import Predictor
from tests.tables import content, mixed

REPEATS = "Weights are scaled to mean 1 and each row has one place in a permutation."
ORDERED = "fit_transform hides each row's own target, and so must differ from transform."


class RankerOfOneQuery(GPUBoostRanker):
    """The checks know nothing of `group_id`, so this gives all rows the same."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sample_weight, group_id=one_query(X))

    def score(self, X, y):
        return super().score(X, y, group_id=one_query(X))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


def one_query(X):
    return np.zeros(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X)), int)


def expected_failures(estimator):
    found = {f"check_sample_weight_equivalence_on_{x}_data": REPEATS for x in ("dense", "sparse")}
    if isinstance(estimator, OrderedTargetEncoder):
        found |= {f"check_transformer_{x}": ORDERED for x in ("general", "data_not_an_array")}
    return found


@parametrize_with_checks(
    [
        GPUBoostClassifier(),
        GPUBoostRegressor(),
        RankerOfOneQuery(n_estimators=9),
        OrderedTargetEncoder(),
    ],
    expected_failed_checks=expected_failures,
)
def test_the_estimator_checks(estimator, check):
    check(estimator)


def test_clone_and_pickle_keep_the_model():
    X, y = mixed()
    model = GPUBoostRegressor(n_estimators=9, monotone_constraints={"a": 1}).fit(X, y)
    assert content(clone(model).fit(X, y)) == content(model)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_a_grid_search_runs_in_two_processes():
    grid = {"gpuboostregressor__n_estimators": [1, 40]}
    search = GridSearchCV(make_pipeline(GPUBoostRegressor(learning_rate=0.2)), grid, n_jobs=2, cv=2)
    assert search.fit(*mixed()).best_index_ == 1 and search.best_score_ > 0.6


def test_probabilities_can_be_calibrated():
    (X, y), (X_test, y_test) = mixed(), mixed(seed=1)
    model = CalibratedClassifierCV(GPUBoostClassifier(n_estimators=40), cv=3).fit(X, y > 0)
    assert model.score(X_test, y_test > 0) > 0.8


def test_the_encoder_serves_a_linear_model():
    X, y = mixed(2_000)
    encoded = make_column_transformer((OrderedTargetEncoder(), ["shop"]), ("passthrough", ["a"]))
    with_shop = cross_val_score(
        make_pipeline(encoded.set_output(transform="pandas"), Ridge()), X, y
    )
    assert with_shop.mean() > cross_val_score(Ridge(), X[["a"]], y).mean() + 0.08


def test_two_fits_in_two_threads_give_the_models_that_they_give_alone():
    def fit(seed):
        return content(GPUBoostRegressor(n_estimators=60).fit(*mixed(20_000, seed)))

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(fit, (0, 1))) == [fit(0), fit(1)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_prediction_is_the_same_from_eight_threads_and_in_a_forked_child():
    X, y = mixed(30_000)
    model = GPUBoostRegressor(n_estimators=60, n_jobs=2, device="cpu").fit(X, y)
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(model.predict, [X] * 8))
    with multiprocessing.get_context("fork").Pool(1) as child:
        results.append(child.apply_async(model.predict, [X]).get(120))
    assert (np.array(results) == model.predict(X)).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_another_threads_first_prediction_predicts(monkeypatch):
    X = np.arange(40.0)[:, None]
    model = GPUBoostRegressor(n_estimators=3).fit(X, X[:, 0]).model_
    inside, forked, prepare = threading.Event(), threading.Event(), Predictor.__init__

    def slowly(*arguments):
        if not inside.is_set():
            inside.set()
            forked.wait()
        prepare(*arguments)

    monkeypatch.setattr(Predictor, "__init__", slowly)
    thread = threading.Thread(target=model.predict, args=(X,))
    thread.start()
    inside.wait()
    child = multiprocessing.get_context("fork").Process(target=model.predict, args=(X,))
    child.start()
    forked.set()
    thread.join()
    child.join(120)
    child.kill()
    assert child.exitcode == 0
