import numpy as np
import onnx
import pandas as pd
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, load_model
from gpuboost.model.features import Rotated, in_dependency_order
from tests.kernels.cases import SMALL, Case, numbers, with_target
from tests.tables import mixed

RICH = {"max_ctr_complexity": 3, "rotated_splits": True, "n_estimators": 40, "max_depth": 5}

onnxruntime = pytest.importorskip("onnxruntime")


def run(model, columns, folder, missing=""):
    model.export_onnx(folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    assert [one.name for one in session.get_inputs()] == list(columns)
    feed = {
        one.name: columns[one.name].fillna(missing).to_numpy(object)
        if "string" in one.type
        else columns[one.name].to_numpy(np.float64)
        for one in session.get_inputs()
    }
    return session.run(None, {name: column[:, None] for name, column in feed.items()})


@pytest.mark.parametrize("grow_policy", ["symmetric", "depthwise"])
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("regression", {}),
        ("regression", {"loss": "quantile", "quantile": [0.45, 0.5]}),
        ("regression", {"loss": "gaussian"}),
        (2, {}),
        (4, {}),
    ],
)
def test_onnxruntime_gives_the_predictions(task, options, grow_policy, tmp_path):
    model = Case(mixed(1500), task, **RICH, **options, grow_policy=grow_policy).fit()
    X = mixed(500, seed=1)[0]
    X.loc[::5, "colour"], X.loc[::7, "shop"], X.loc[::11, "shop"] = "unseen", "unseen", None
    X.loc[::3, "a"], X.loc[::13, "b"] = np.nan, np.inf
    expected = [model.predict(X)]
    if task != "regression":
        expected.append(model.predict_proba(X))
    elif options.get("loss") == "gaussian":
        expected = model.predict(X, return_std=True)
    for found, wanted in zip(run(model, X, tmp_path), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-12, strict=True)


@pytest.mark.parametrize("loss", ["log_loss", "aft"])
def test_probabilities_and_times_are_exported(loss, tmp_path):
    X, y = mixed()
    model = Case((X, 1 / (1 + np.exp(y))), loss=loss).fit()
    np.testing.assert_allclose(run(model, X, tmp_path)[0], model.predict(X), rtol=1e-9, strict=True)


def test_a_date_is_passed_as_seconds(tmp_path):
    rng = np.random.default_rng(0)
    seconds = rng.uniform(-4e9, 6e9, 3000).round()
    when = pd.Series(pd.to_datetime(seconds, unit="s")).mask(rng.random(3000) < 0.05)
    y = (when.dt.month % 3 + when.dt.day % 2 + when.dt.day_of_week % 2 + when.dt.hour % 4).fillna(9)
    model = Case((pd.DataFrame({"when": when}), y), **RICH).fit()
    (found,) = run(model, pd.DataFrame({"when": np.where(when.isna(), np.nan, seconds)}), tmp_path)
    np.testing.assert_allclose(found, model.predict(pd.DataFrame({"when": when})), rtol=1e-9)


def test_text_labels_an_empty_level_and_a_column_named_like_an_output(tmp_path):
    X = pd.DataFrame({"prediction": ["", None, "b"] * 50})
    y = ["empty", "absent", "bee"] * 50
    model = GPUBoostClassifier(**SMALL).fit(X, y)
    assert run(model, X, tmp_path, missing="<missing>")[0].tolist() == y


def test_several_labels_a_log_link_and_a_model_without_splits(tmp_path):
    X, y = numbers()
    frame = pd.DataFrame(X, columns=["x0", "x1", "x2"])
    for model in (
        GPUBoostClassifier(**SMALL).fit(X, X > 0),
        Case(with_target((X, y), np.exp), loss="poisson").fit(),
        Case((X * 0, y)).fit(),
    ):
        np.testing.assert_allclose(run(model, frame, tmp_path)[0], model.predict(X), rtol=1e-9)


def test_every_node_has_a_name_of_its_own(tmp_path):
    GPUBoostRegressor(n_estimators=5).fit(*mixed()).export_onnx(tmp_path / "model.onnx")
    names = [node.name for node in onnx.load(tmp_path / "model.onnx").graph.node]
    assert all(names) and len(set(names)) == len(names) > 10


def test_a_missing_value_in_a_column_that_had_none_goes_with_its_lowest_values(tmp_path):
    """Through rotated splits and combinations too, and in training's own evaluation."""
    X, y = mixed(1_500)
    incomplete = X[:50].assign(a=np.nan, hour=np.nan)
    model = GPUBoostRegressor(n_estimators=100, device="cpu")
    model.fit(X, y, eval_set=(incomplete, y[:50]))
    features = model.model_.ensemble.features
    assert any(isinstance(one, Rotated) for one in features)
    assert any(getattr(one, "missing_is_lowest", False) for one in in_dependency_order(features))
    expected = model.predict(X[:50].assign(a=-99, hour=-99))
    model.save_model(tmp_path / "model.gpb")
    assert np.array_equal(load_model(tmp_path / "model.gpb").predict(incomplete), expected)
    assert model.validation_scores_["rmse"] == pytest.approx(
        np.sqrt(np.mean((y[:50] - expected) ** 2))
    )
    assert run(model, incomplete, tmp_path)[0].ravel() == pytest.approx(expected)
