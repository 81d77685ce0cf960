import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer, ndcg_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from gpuboost import (
    GPUBoostClassifier,
    GPUBoostRanker,
    GPUBoostRegressor,
    Model,
    OrderedTargetEncoder,
    load_model,
)
from tests.tables import classes_of, content, linear, mixed

X, Y = mixed()
QUICK = {"n_estimators": 12, "learning_rate": 0.3}


def reloaded(fitted, folder):
    fitted.save_model(folder / "m.gpb")
    return type(fitted)().load_model(folder / "m.gpb")


def test_scikit_learns_tools_take_a_loaded_classifier(tmp_path):
    y = np.where(Y > 0, "yes", "no")
    fitted = GPUBoostClassifier(**QUICK).fit(X, y)

    def results(model):
        calibrated = CalibratedClassifierCV(FrozenEstimator(model)).fit(X, y)
        return [
            get_scorer("roc_auc")(model, X, y),
            *partial_dependence(model, X, ["a"], grid_resolution=4)["average"][0],
            *permutation_importance(model, X, y, n_repeats=1, random_state=0).importances_mean,
            *calibrated.predict_proba(X[:3])[:, 1],
        ]

    assert results(reloaded(fitted, tmp_path)) == results(fitted)


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "quantile", "quantile": [0.2, 0.8]},
        {"loss": "huber"},
        {"loss": "tweedie", "tweedie_power": 1.2},
        {"loss": "aft"},
        {"cat_features": ["hour"]},
    ],
)
def test_a_clone_of_a_loaded_regressor_trains_the_same_model(tmp_path, settings):
    fitted = GPUBoostRegressor(**QUICK, **settings).fit(X, np.exp(Y))
    loaded = reloaded(fitted, tmp_path)
    assert loaded.params_ == fitted.params_ and list(loaded.feature_names_in_) == list(X)
    assert content(clone(loaded).fit(X, np.exp(Y))) == content(fitted)


def test_loading_replaces_the_loss_keeps_the_device_and_refuses_another_kind(tmp_path):
    GPUBoostRegressor(**QUICK).fit(X, Y).save_model(tmp_path / "m.gpb")
    loaded = GPUBoostRegressor(loss="quantile", quantile=0.9, device="cpu")
    loaded.load_model(tmp_path / "m.gpb")
    assert (loaded.loss, loaded.quantile, loaded.device) == ("squared_error", None, "cpu")
    for kind in (GPUBoostClassifier, GPUBoostRanker):
        with pytest.raises(ValueError, match="the model of a GPUBoostRegressor"):
            kind().load_model(tmp_path / "m.gpb")


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_any_format_becomes_an_estimator(pytestconfig, version):
    for path in pytestconfig.rootpath.glob(f"tests/model/formats/{version}-*.gpb"):
        model = load_model(path)
        loaded = (GPUBoostRegressor if model.classes is None else GPUBoostClassifier)().load_model(
            path
        )
        assert content(loaded) == content(model) and loaded.n_estimators_ == model.n_trees
    assert loaded.params_["max_depth"] == loaded.max_depth


def test_estimators_have_every_method_of_a_model():
    methods = {name for name, _ in inspect.getmembers(Model, inspect.isfunction) if name[0] != "_"}
    assert "predict_raw" in methods and methods <= set(dir(GPUBoostClassifier))


@pytest.mark.parametrize("grow_policy", ["symmetric", "depthwise"])
@pytest.mark.parametrize(("depth", "n_rows"), [(3, 300), (9, 300), (3, 2)])
def test_the_leaves_of_apply_sum_to_the_raw_output(grow_policy, depth, n_rows):
    model = GPUBoostRegressor(n_estimators=19, max_depth=depth, grow_policy=grow_policy).fit(X, Y)
    leaves, ensemble = model.apply(X[:n_rows]), model.model_.ensemble
    values = [ensemble.trees[t : t + 1].values.ravel()[leaves[:, t]] for t in range(19)]
    assert ensemble.bias + np.sum(values, axis=0) == pytest.approx(model.predict_raw(X[:n_rows]))
    assert np.array_equal(model.apply(X[:n_rows], n_trees=4), leaves[:, :4])


def test_the_first_trees_predict_as_a_shorter_fit_does_for_new_levels_too():
    y, new = classes_of(Y, 3), X.assign(colour=["blue", "red"] * 150)
    settings = {"learning_rate": 0.3, "max_ctr_complexity": 1, "rotated_splits": False}
    long, short = (GPUBoostClassifier(n_estimators=n, **settings).fit(X, y) for n in (20, 7))
    expected = pytest.approx(short.decision_function(new), abs=1e-6)
    assert long.decision_function(new, n_trees=7) == expected
    assert list(long.staged_decision_function(new))[6] == expected
    assert long.shap_values(new, n_trees=7).sum(axis=1) == expected
    assert long.predict_proba(new, n_trees=7) == pytest.approx(short.predict_proba(new))
    assert np.array_equal(long.predict(new, n_trees=7), short.predict(new))
    for wrong in (0, 21, 2.0):
        with pytest.raises(ValueError, match="n_trees must be an integer from 1 to 20"):
            long.predict(new, n_trees=wrong)


@pytest.mark.parametrize("table", [X, X[["a", "b"]].to_numpy()], ids=["named", "unnamed"])
def test_a_series_is_one_row(table):
    model, frame = GPUBoostRegressor(**QUICK).fit(table, Y), pd.DataFrame(table)
    for method in (model.predict, model.apply, model.shap_values):
        for row in range(12):
            assert np.array_equal(method(frame.iloc[row]), method(table[row : row + 1]))


def test_a_pipeline_transforms_the_validation_rows():
    (X, y), (X_val, y_val) = linear(), linear(seed=1)
    with sklearn.config_context(enable_metadata_routing=True):
        model = GPUBoostRegressor(**QUICK).set_fit_request(X_val=True, y_val=True)
        pipeline = Pipeline(
            [("scale", StandardScaler()), ("model", model)], transform_input=["X_val"]
        )
        pipeline.fit(100 * X, y, X_val=100 * X_val, y_val=y_val)
    error = np.sqrt(np.mean((pipeline.predict(100 * X_val) - y_val) ** 2))
    assert model.validation_scores_["rmse"] == pytest.approx(error)


def test_one_set_takes_its_weights_bare_listed_or_as_scikit_learn_spells_them():
    weights, model = np.arange(300.0), GPUBoostRegressor(n_estimators=2)
    spellings = [
        {"eval_set": [(X, Y)], "sample_weight_eval_set": [weights]},
        {"eval_set": (X, Y), "sample_weight_eval_set": weights},
        {"eval_set": (X, Y), "sample_weight_eval_set": list(weights)},
        {"X_val": X, "y_val": Y, "sample_weight_val": weights},
    ]
    for arguments in spellings:
        errors = model.fit(X, Y, **arguments).predict(X) - Y
        assert model.validation_scores_["rmse"] ** 2 == pytest.approx(
            np.average(errors**2, weights=weights)
        )


def test_a_mask_marks_the_categories():
    frame, model = X.set_axis([4, 3, 0, 1, 2], axis=1), GPUBoostRegressor(n_estimators=2)
    model.set_params(cat_features=X.columns == "hour").fit(frame, Y)
    assert [one["kind"] for one in model.columns_] == ["number"] * 2 + ["category"] * 3
    with pytest.raises(ValueError, match="each of the 5 columns"):
        model.set_params(cat_features=[True, False]).fit(X, Y)


def test_the_rankers_score_is_ndcg_with_weights_by_query():
    y, query, weights = classes_of(Y, 4), np.arange(300) // 15, np.arange(1.0, 21)
    model = GPUBoostRanker(n_estimators=2, max_depth=2).fit(X, y, weights[query], group_id=query)
    expected = ndcg_score(
        y.reshape(20, 15), model.predict(X).reshape(20, 15), k=10, sample_weight=weights
    )
    for given in (weights[query], weights, dict(enumerate(weights)), pd.Series(weights)[::-1]):
        assert content(clone(model).fit(X, y, given, group_id=query)) == content(model)
        assert model.score(X, y, given, group_id=query) == pytest.approx(expected)
    with pytest.raises(ValueError, match="dict by id"):
        model.fit(X, y, weights, group_id=query[::-1])


def test_a_ranker_is_cross_validated_by_query():
    query = np.arange(300) // 15
    with sklearn.config_context(enable_metadata_routing=True):
        routed = {"group_id": query, "groups": query}
        scores = cross_val_score(
            GPUBoostRanker(**QUICK), X, classes_of(Y, 4), cv=GroupKFold(2), params=routed
        )
    assert scores.min() > 0.85


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_without_smoothing_the_encoder_gives_plain_means(gpu, device):
    encoder = OrderedTargetEncoder(smooth=0, has_time=True, device=device)
    encoded = encoder.fit_transform({"c": [*"aabab"]}, [1.0, 3.0, 0.0, 8.0, 3.0])
    assert encoded.ravel().tolist() == [3, 1, 3, 2, 0]
    assert encoder.transform({"c": [*"abz"]}).ravel().tolist() == [4, 1.5, 3]


@pytest.mark.parametrize("estimator", [GPUBoostClassifier(**QUICK), OrderedTargetEncoder()])
def test_skops_saves_a_used_estimator_with_a_missing_level(estimator):
    table = X[["colour", "shop"]]
    method = "predict_proba" if hasattr(estimator, "predict") else "transform"
    expected = getattr(estimator.fit(table, Y > 0), method)(table)
    saved = skops.io.dumps(estimator)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert np.array_equal(getattr(loaded, method)(table), expected)


def test_a_pickle_of_the_first_release_opens():
    model = GPUBoostRegressor(**QUICK).fit(X, Y).model_
    arguments = pickle.dumps((content(model), 1), 2)[2:-1]
    assert content(
        pickle.loads(b"cgpuboost.model.model\n_unpickle\n" + arguments + b"R.")
    ) == content(model)
