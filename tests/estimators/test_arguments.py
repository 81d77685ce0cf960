import numpy as np
import pandas as pd
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from tests.tables import classes_of, linear, mixed

X, Y = mixed(60)


def spoiled(value, base=Y):
    return np.where(np.arange(60) == 7, value, base)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"y": Y[:50]}, "X has 60 rows and y 50"),
        ({"y": spoiled(np.nan)}, "y contains NaN, first in row 7"),
        ({"y": spoiled(np.inf)}, "y contains infinity"),
        ({"y": ["tall"] * 60}, "'y' holds 'tall' in row 0"),
        ({"eval_set": (X, spoiled(np.nan))}, "y of eval_set 0 contains NaN"),
        ({"eval_set": (X[["a"]], Y)}, "lacks .*'b'"),
        ({"eval_set": X}, "eval_set must be a pair"),
        ({"sample_weight": spoiled(-1, 1)}, "negative weight, first in row 7"),
        ({"sample_weight": spoiled(np.nan, 1)}, "sample_weight contains NaN"),
        ({"sample_weight": np.zeros(60)}, "zero for every row"),
        ({"offset": np.zeros((60, 2))}, "offset needs 1 column"),
        ({"init_model": GPUBoostRegressor()}, "init_model must be"),
        ({"X": X.set_axis([*"aabcd"], axis=1)}, "column name"),
    ],
)
def test_bad_data_gets_an_error_that_names_the_cause(arguments, words):
    with pytest.raises(ValueError, match=words):
        GPUBoostRegressor().fit(**{"X": X, "y": Y} | arguments)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (GPUBoostRegressor(max_depth=17), "max_depth must be an integer from 1 to 16"),
        (GPUBoostRegressor(max_bin=256), "max_bin .* 255"),
        (GPUBoostRegressor(learning_rate=0), "learning_rate"),
        (GPUBoostRegressor(boosting_type="dart"), "'ordered' or 'plain'"),
        (GPUBoostRegressor(device="gpu"), "'cuda'"),
        (GPUBoostRegressor(loss="rmse"), "'squared_error'"),
        (GPUBoostRegressor(quantile=0.9), "only to loss='quantile'"),
        (GPUBoostRegressor(loss="quantile", quantile=[0.9, 0.1]), "ascending"),
        (GPUBoostRegressor(loss="gamma"), "positive targets"),
        (GPUBoostRegressor(newton_steps=3), "no meaning"),
        (GPUBoostRegressor(eval_metric="auc", validation_fraction=0.2), "'auc' does not fit"),
        (GPUBoostRegressor(eval_metric="mae"), "needs rows"),
        (GPUBoostRegressor(monotone_constraints={"shop": 1}), "'shop'.*no order"),
        (GPUBoostRegressor(monotone_constraints={"price": 1}), "'price'"),
        (GPUBoostRegressor(loss=lambda y, raw: (raw * np.nan, 1.0)), "not finite"),
        (GPUBoostClassifier(monotone_constraints={"a": 1}), "more than two classes"),
        (GPUBoostClassifier(loss="savage"), "two classes"),
        (GPUBoostClassifier(class_weight={5: 2}), "label 5"),
        (GPUBoostRanker(), "group_id"),
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_refused(model, words):
    with pytest.raises(ValueError, match=words):
        model.fit(X, classes_of(Y, 3))


def test_a_misspelt_parameter_is_refused():
    with pytest.raises(TypeError, match="n_estimator"):
        GPUBoostRegressor(n_estimator=5)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([2, 5, 11]),
        np.array([False, True]),
        np.array(["ja", "nein"]),
        np.array(["a", "b"], object),
    ],
)
def test_labels_come_back_as_they_were_given(labels):
    X, signal = linear()
    y = labels[classes_of(signal, len(labels))]
    predicted = GPUBoostClassifier(n_estimators=40, learning_rate=0.3).fit(X, y).predict(X)
    assert (predicted.dtype, predicted.shape) == (y.dtype, (400,)) and np.mean(predicted == y) > 0.9


def test_a_label_that_only_the_evaluation_set_has_is_named():
    y = pd.Series(["a", "b"] * 30)
    with pytest.raises(ValueError, match="eval_set 0 has the label 'c'"):
        GPUBoostClassifier().fit(X, y, eval_set=(X, y.replace("b", "c")))


def test_balanced_class_weights_give_each_class_an_even_chance():
    model = GPUBoostClassifier(class_weight="balanced").fit(np.ones((100, 1)), [0] * 90 + [1] * 10)
    assert model.predict_proba([[1]])[0] == pytest.approx([0.5, 0.5])


def test_a_fit_writes_no_file_and_prints_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    GPUBoostRegressor().fit(X, Y)
    assert list(tmp_path.iterdir()) == [] and capfd.readouterr().out == ""
