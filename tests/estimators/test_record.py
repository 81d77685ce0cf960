"""What a saved model remembers of its training, and what an estimator makes of that."""

import io
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import KFold, PredefinedSplit, RepeatedKFold

import gpuboost
from gpuboost import CustomMetric, GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor, TimeLimit
from gpuboost.estimators.plain_values import plain, restored
from gpuboost.estimators.saved import OF_THE_MACHINE
from gpuboost.model.record import Named, record_in
from gpuboost.model.storage import to_bytes
from tests.tables import content, mixed

X, Y = mixed()
QUICK = {"n_estimators": 12, "learning_rate": 0.3, "max_depth": 3}


def whole(fitted):
    return to_bytes(fitted.model_.ensemble)


@pytest.fixture
def reloaded(tmp_path):
    def load(fitted, **parameters):
        fitted.save_model(tmp_path / "m.gpb")
        return type(fitted)(**parameters).load_model(tmp_path / "m.gpb")

    return load


@pytest.mark.parametrize(
    ("estimator", "y", "arguments"),
    [
        (GPUBoostRegressor(**QUICK, monotone_constraints={"a": -1}, random_state=7), Y, {}),
        (GPUBoostRegressor(has_time=True, monotone_constraints=(1, 0, 0, 0, 0)), Y, {}),
        (GPUBoostRegressor(**QUICK, interaction_constraints=[{"a", "shop"}, {1, 2}]), Y, {}),
        (
            GPUBoostRegressor(**QUICK, early_stopping_rounds=3, eval_metric=["mae", "r2"]),
            Y,
            {"eval_set": mixed(seed=1)},
        ),
        (
            GPUBoostClassifier(
                **QUICK,
                class_weight={False: 1, True: 4.5},
                cat_features=["hour"],
                eval_metric=f1_score,
                validation_fraction=0.2,
                callbacks=[TimeLimit(3_600)],
            ),
            Y > 0,
            {},
        ),
        (GPUBoostRanker(**QUICK, random_state=2), Y > 0, {"group_id": np.arange(300) // 10}),
    ],
)
def test_a_loaded_estimator_has_the_parameters_and_the_scores(reloaded, estimator, y, arguments):
    loaded = reloaded(estimator.fit(X, y, **arguments), max_bin=7)
    assert loaded.get_params() == estimator.get_params()
    for name in ("params_", "best_iteration_", "validation_scores_", "validation_split_"):
        assert getattr(loaded, name) == getattr(estimator, name)
    assert record_in(loaded.model_.ensemble.info).library_version == gpuboost.__version__
    assert whole(clone(loaded).fit(X, y, **arguments)) == whole(estimator)


@pytest.mark.parametrize(
    "parameters",
    [
        {"random_state": np.random.RandomState(3)},
        {"monotone_constraints": pd.Series({"hour": 1, "$array": -1})},
        {"monotone_constraints": np.array([1, -1, 0, 0, 0]), "subsample": np.float32(0.7)},
        {"cat_features": pd.Index(["hour"]), "interaction_constraints": [range(3)]},
    ],
)
def test_parameters_of_other_types_train_the_same_model_after_loading(reloaded, parameters):
    table = X.rename(columns={"a": "$array"})
    fitted = GPUBoostRegressor(**QUICK, **parameters).fit(table, Y)
    assert whole(clone(reloaded(fitted)).fit(table, Y)) == whole(fitted)


def test_the_machine_leaves_no_trace_in_the_file(tmp_path, gpu, reloaded):
    fit = partial(GPUBoostRegressor, **QUICK, validation_fraction=0.2)
    machine = {"device": "cuda", "n_jobs": 2, "verbose": 5, "checkpoint_interval": 0}
    machine["checkpoint_path"] = str(tmp_path / "secret")
    assert machine.keys() == set(OF_THE_MACHINE)
    fitted = fit(**machine).fit(X, Y)
    assert whole(fitted) == whole(fit(device="cpu", n_jobs=1).fit(X, Y))
    assert b"secret" not in zipfile.ZipFile(io.BytesIO(whole(fitted))).read("document.json")
    assert reloaded(fitted, n_jobs=3).n_jobs == 3


def squared(y, raw):
    return raw - y, raw * 0 + 1


def never(progress):
    return False


def test_a_clone_names_each_function_that_it_lacks(reloaded):
    metric = CustomMetric("bias", lambda y, raw, weights: abs((y - raw).mean()))
    functions = {"loss": squared, "eval_metric": ["mae", metric], "callbacks": [never]}
    fitted = GPUBoostRegressor(**QUICK, validation_fraction=0.2, **functions).fit(X, Y)
    loaded = reloaded(fitted)
    assert np.array_equal(loaded.predict(X), fitted.predict(X))
    with pytest.raises(ValueError, match="lacks") as caught:
        clone(loaded).fit(X, Y)
    for words in ("squared in loss", "bias in eval_metric", "never in callbacks", "loss=..."):
        assert words in str(caught.value)
    assert whole(clone(loaded).set_params(**functions).fit(X, Y)) == whole(fitted)
    assert whole(reloaded(fitted, **functions).fit(X, Y)) == whole(fitted)


def test_a_file_holds_the_scores_of_folds_and_not_their_rows(reloaded):
    fitted = GPUBoostRegressor(**QUICK, cv=[*KFold(2).split(X)], n_models=2).fit(X, Y)
    loaded = reloaded(fitted)
    assert (loaded.cv_scores_, loaded.n_models) == (fitted.cv_scores_, 2)
    with pytest.raises(ValueError, match="lacks a list of folds in cv"):
        loaded.fit(X, Y)


def test_a_splitter_is_made_again_and_nothing_else_is_called():
    for splitter in (KFold(3, shuffle=True, random_state=1), RepeatedKFold(n_splits=2)):
        assert repr(restored(plain(splitter))) == repr(splitter)
    others = [PredefinedSplit([0, 1]), make_scorer(f1_score), partial(squared), Named("open", {})]
    assert all(isinstance(one, Named) for one in restored(plain(others)))


def test_a_parameter_that_the_estimator_does_not_take_gets_a_warning(tmp_path):
    class Later(GPUBoostRegressor):
        def get_params(self, deep=True):
            return super().get_params(deep) | {"novelty": 3}

    Later(**QUICK).fit(X, Y).save_model(tmp_path / "m.gpb")
    with pytest.warns(UserWarning, match="novelty"):
        assert GPUBoostRegressor().load_model(tmp_path / "m.gpb").max_depth == 3


def rises_with_a(model, table):
    steps = np.diff([model.predict(table.assign(a=a)) for a in np.linspace(-3, 3, 13)], axis=0)
    return steps.min() >= -1e-9


def test_init_model_passes_its_constraints_on_unless_others_are_set(tmp_path):
    bound = {"monotone_constraints": [1, 0, 0, 0, 0], "interaction_constraints": [[0, 4]]}
    GPUBoostRegressor(**QUICK, **bound).fit(X, Y).save_model(tmp_path / "m.gpb")
    wider, y = X.assign(late=X["hour"] % 2).iloc[:, ::-1], Y - 3 * X["a"]

    def continued(first=tmp_path / "m.gpb", **parameters):
        return GPUBoostRegressor(**QUICK, **parameters).fit(wider, y, init_model=first)

    second = continued()
    by_name = {"monotone_constraints": {"a": 1}, "interaction_constraints": [["a", "shop"]]}
    assert content(second) == content(continued(**by_name))
    assert second.monotone_constraints is None
    assert rises_with_a(second, wider) and rises_with_a(continued(second), wider)
    assert not rises_with_a(continued(monotone_constraints={}), wider)
    assert content(continued(interaction_constraints=[])) != content(second)
