"""Fits that build on an earlier model, or on an offset."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, load_model
from tests.tables import classes_of, daily, linear, mixed

QUICK = {"n_estimators": 60, "learning_rate": 0.3}


def test_a_continued_model_is_the_first_plus_trees_fitted_at_its_offset():
    (X, y), (X_new, y_new) = linear(), linear(seed=1)
    first = GPUBoostRegressor(n_estimators=5, learning_rate=0.1).fit(X, y)
    more = GPUBoostRegressor(n_estimators=40, learning_rate=0.1, grow_policy="depthwise")
    stages = list(more.fit(X_new, y_new, init_model=first).staged_predict(X))
    assert len(stages) == 45 and stages[4] == pytest.approx(first.predict(X))
    assert more.score(X, y) > 0.95 > first.score(X, y)


def test_continuing_learns_new_levels_and_keeps_the_old(tmp_path):
    model = GPUBoostRegressor(n_estimators=60, learning_rate=0.3)
    model.fit({"x": [*"bc"] * 100}, [0, 9] * 100).save_model(tmp_path / "first.gpb")
    model.fit({"x": [*"abc"] * 100}, [20, 0, 9] * 100, init_model=tmp_path / "first.gpb")
    assert model.predict({"x": [*"abc"]}) == pytest.approx([20, 0, 9], abs=0.05)


def test_continuing_keeps_a_class_that_the_new_rows_lack():
    X, y = linear()
    y, model = classes_of(y, 3), GPUBoostClassifier(n_estimators=20, learning_rate=0.3)
    model.fit(X[y > 0], y[y > 0], init_model=model.fit(X, y).model_)
    assert list(model.classes_) == [0, 1, 2] and model.score(X, y) > 0.8


def test_continuing_uses_new_columns_wherever_they_stand(tmp_path):
    X, y = mixed()
    X.insert(3, "when", daily(300)[0]["when"])
    first = GPUBoostRegressor(**QUICK).fit(X, y)
    wider = X.assign(late=np.arange(300) % 5)
    wider.insert(0, "early", [*"pqr"] * 100)
    wider.insert(0, "sent", X["when"].to_numpy()[::-1])
    y = y + 9 * (wider["early"] == "q") + 3 * wider["late"]
    GPUBoostRegressor(**QUICK).fit(wider, y, init_model=first).save_model(tmp_path / "m.gpb")
    model = load_model(tmp_path / "m.gpb")
    assert model.feature_names == list(wider) and r2_score(y, model.predict(wider)) > 0.95
    assert list(model.staged_predict(wider))[59] == pytest.approx(first.predict(X))


@pytest.mark.parametrize("grow_policy", ["symmetric", "depthwise"])
@pytest.mark.parametrize(
    "constraint",
    [{"monotone_constraints": {"a": 1}}, {"interaction_constraints": [["a", "shop"]]}],
)
def test_continuing_keeps_a_constraint_only_if_the_first_model_has_it(constraint, grow_policy):
    model = GPUBoostRegressor(**QUICK, rotated_splits=False, max_ctr_complexity=1)
    free = model.set_params(grow_policy=grow_policy).fit(*mixed()).model_
    bound = model.set_params(**constraint).fit(*mixed()).model_
    assert model.fit(*mixed(seed=1), init_model=bound).n_estimators_ == 120
    with pytest.raises(ValueError, match=f"init_model .* {next(iter(constraint))}"):
        model.fit(*mixed(seed=1), init_model=free)


def test_a_model_trained_with_an_offset_asks_for_one(tmp_path):
    rng = np.random.default_rng(0)
    X, exposure = rng.random((500, 1)), rng.uniform(100, 1_000, 500)
    y, offset = rng.poisson(exposure / 100), np.log(exposure)
    model = GPUBoostRegressor(loss="poisson", n_estimators=5).fit(X, y, offset=offset)
    model.save_model(tmp_path / "m.gpb")
    for call in (
        lambda: model.score(X, y),
        lambda: next(model.staged_predict(X)),
        lambda: load_model(tmp_path / "m.gpb").predict(X),
        lambda: GPUBoostRegressor(loss="poisson").fit(X, y, init_model=model),
    ):
        with pytest.raises(ValueError, match="trained with an offset"):
            call()
    assert model.predict(X, offset=0).mean() == pytest.approx(0.01, rel=0.05)
    assert model.score(X, y, offset=offset) > 0.4
    model.export_onnx(tmp_path / "m.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "m.onnx")
    (found,) = session.run(None, {"x0": X, "offset": offset[:, None]})
    assert found == pytest.approx(model.predict(X, offset=offset))


def test_rows_that_the_first_model_may_have_seen_give_no_score():
    (X, y), first = mixed(600), GPUBoostRegressor().fit(*mixed(600))
    for settings in ({}, {"validation_fraction": 0.2}):
        assert GPUBoostRegressor(**settings).fit(X, y, init_model=first).validation_scores_ == {}
    model = GPUBoostRegressor().fit(X, y, init_model=first, eval_set=mixed(seed=1))
    assert list(model.validation_scores_) == ["rmse"]


@pytest.mark.parametrize("loss", [{}, {"loss": "quantile", "quantile": 0.9}])
def test_the_first_trees_predict_an_unseen_level_as_the_first_model_does(loss):
    """Only the second fit has rows enough to rank the shops, and so to shift an unseen one."""
    first = GPUBoostRegressor(n_estimators=30, **loss).fit(*mixed(600))
    model = GPUBoostRegressor(n_estimators=30, **loss).fit(*mixed(9_000, 1), init_model=first)
    X = mixed(5)[0].assign(shop="new")
    for n_trees in (10, 30):
        expected = first.predict(X, n_trees=n_trees)
        assert model.predict(X, n_trees=n_trees) == pytest.approx(expected)
        assert list(model.staged_predict(X))[n_trees - 1] == pytest.approx(expected)
