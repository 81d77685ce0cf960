import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn import metrics

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, load_model
from tests.cli.customers import FIT, QUICK, customers
from tests.tables import embedded, reviews


def test_fit_and_predict_give_what_python_gives(gpuboost):
    gpuboost(FIT)
    frame = customers()
    X = frame.drop(columns=["id", "churned"])
    settings = {"n_estimators": 20, "learning_rate": 0.3, "boosting_type": "plain"}
    expected = GPUBoostClassifier(**settings).fit(X, frame.churned)
    found = gpuboost("predict model.gpb clean.csv").table()
    assert list(found) == ["prediction", "probability_no", "probability_yes"]
    assert list(found.prediction) == list(expected.predict(X))
    assert np.array_equal(found.iloc[:, 1:], expected.predict_proba(X))


def test_parquet_gives_the_model_of_csv(gpuboost):
    customers().to_parquet("clean.parquet")
    gpuboost(FIT)
    gpuboost(FIT.replace("clean.csv", "clean.parquet"), "-o", "other.gpb")
    assert Path("other.gpb").read_bytes() == Path("model.gpb").read_bytes()
    gpuboost("predict model.gpb clean.parquet -o out.parquet")
    assert pd.read_parquet("out.parquet").equals(gpuboost("predict model.gpb clean.csv").table())


def test_fit_ends_with_the_device_the_choices_a_score_and_the_top_columns(gpuboost):
    out = gpuboost("fit clean.csv --target churned --ignore id --device cpu").out
    for words in ("Device: cpu", "learning_rate=", "Validation: log_loss 0.", "  branch"):
        assert words in out


def test_a_fit_with_fixed_trees_is_scored_too(gpuboost):
    assert "Validation: log_loss 0." in gpuboost(FIT.replace("--no-score", "")).out


def test_progress_is_logged(gpuboost):
    assert "[20/20]" in gpuboost(FIT, "--verbose").err


def test_a_validation_file_is_read_as_the_training_file_was(gpuboost):
    frame = customers()
    frame[frame.branch == "7"].to_csv("valid.csv", index=False, sep=";", decimal=",")
    out = gpuboost(FIT, "--eval-set", "valid.csv").out
    loss = json.loads(gpuboost("evaluate model.gpb valid.csv --json").out)["log_loss"]
    assert f"log_loss {loss:.6g}" in out


def test_a_code_stays_the_category_that_it_was_in_training(gpuboost):
    Path("codes.csv").write_text("code,y\n" + "007,9.5\n7,0.5\nA1,3.5\n" * 100)
    gpuboost("fit codes.csv --target y --n-estimators 60 --learning-rate 0.3")
    Path("new.csv").write_text("code\n007\n7\n")
    found = gpuboost("predict model.gpb new.csv").table().prediction
    assert list(found) == pytest.approx([9.5, 0.5], abs=0.01)


def test_ids_come_through_unchanged_and_in_order_over_many_batches(gpuboost, monkeypatch):
    gpuboost(FIT)
    whole = gpuboost("predict model.gpb clean.csv --id id").out
    monkeypatch.setattr("gpuboost.cli.text_files.BATCH_BYTES", 800)
    monkeypatch.setattr("gpuboost.cli.text_stream._BLOCK", 300)
    monkeypatch.setattr("gpuboost.cli.header.LINES", 3)
    gpuboost("predict model.gpb clean.csv --id id -o out.csv")
    assert Path("out.csv").read_text() == whole
    assert list(pd.read_csv("out.csv", dtype=str).id) == list(customers().id)


def test_text_that_a_spreadsheet_would_run_is_written_as_text(gpuboost):
    Path("f.csv").write_text("id,x,y\n" + "@SUM(A1),1,=1+1\n-5,2,+cmd\n" * 20)
    gpuboost(f"fit f.csv --target y --ignore id {QUICK}")
    found = gpuboost("predict model.gpb f.csv --id id").table()
    assert list(found.id[:2]) == ["'@SUM(A1)", "-5"]
    assert list(found.prediction[:2]) == ["'=1+1", "'+cmd"]


def test_evaluate_gives_the_metrics_of_scikit_learn(gpuboost):
    gpuboost(FIT)
    y = customers().churned == "yes"
    probabilities = load_model("model.gpb").predict_proba(customers())[:, 1]
    expected = {
        "rows": 200,
        "log_loss": metrics.log_loss(y, probabilities),
        "accuracy": metrics.accuracy_score(y, probabilities > 0.5),
        "f1": metrics.f1_score(y, probabilities > 0.5),
        "brier": metrics.brier_score_loss(y, probabilities),
        "auc": metrics.roc_auc_score(y, probabilities),
        "average_precision": metrics.average_precision_score(y, probabilities),
    }
    assert json.loads(gpuboost("evaluate model.gpb clean.csv --json").out) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("options", "columns", "metric"),
    [
        ("", ["prediction"], "rmse"),
        ("--loss gaussian", ["prediction", "std"], "mae"),
        ("--loss poisson --weight w", ["prediction"], "poisson_deviance"),
        (
            "--loss quantile --quantile 0.1 --quantile 0.9",
            ["prediction_0.1", "prediction_0.9"],
            "pinball@0.9",
        ),
        ("--group query", ["prediction"], "ndcg@10"),
    ],
)
def test_each_kind_of_model_is_fitted_predicted_and_evaluated(gpuboost, options, columns, metric):
    x = np.arange(120)
    pd.DataFrame({"x": x, "w": 1 + x % 2, "query": x % 6, "y": x / 8}).to_csv("n.csv", index=False)
    gpuboost(f"fit n.csv --target y {options} {QUICK}")
    assert list(gpuboost("predict model.gpb n.csv").table()) == columns
    assert metric in gpuboost("evaluate model.gpb n.csv").out


@pytest.mark.parametrize("data", ["", "clean.csv"])
def test_explain_ranks_the_columns_and_draws_them(gpuboost, data):
    gpuboost(FIT)
    lines = gpuboost(f"explain model.gpb {data} --top 2 --plot why.png").out.splitlines()
    assert len(lines) == 3 and "  branch" in "".join(lines)
    assert Path("why.png").read_bytes().startswith(b"\x89PNG")


def test_export_writes_onnx_and_json(gpuboost):
    gpuboost(FIT)
    gpuboost("export model.gpb -o model.onnx")
    gpuboost("export model.gpb -o model.json")
    assert [one.name for one in onnx.load("model.onnx").graph.input] == list(customers())[1:-1]
    assert len(json.loads(Path("model.json").read_text(encoding="utf-8"))["trees"]) == 20


def test_info_tests_the_kernels_against_the_cpu(gpuboost, gpu):
    assert "self-test passed" in gpuboost("info").out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit absent.csv --target y", "absent.csv"),
        ("fit clean.csv --target chrned", "no column 'chrned'"),
        ("fit clean.csv --target town", "'town' is missing in data row"),
        ("fit clean.csv --target churned --max-depth 40", "max_depth"),
        ("fit clean.csv --target churned --n-trees 4", "--n-trees"),
        ("fit clean.csv --target churned --quantile 0.5", "--quantile"),
        ("fit clean.csv --target churned -o clean.csv", "also an input"),
        ("fit clean.csv --target churned -o absent/model.gpb", "folder"),
        ("predict clean.csv clean.csv", "not a gpuboost model"),
        ("export clean.csv", "--output"),
    ],
)
def test_a_mistake_gets_one_line_and_harms_nothing(gpuboost, line, words):
    before = Path("clean.csv").read_bytes()
    assert words in gpuboost(line, fails=True).err
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_groups_and_time_order_give_the_models_of_python(gpuboost):
    frame = customers().sort_values("joined")
    frame.to_parquet("sorted.parquet")
    X, model = frame.drop(columns=["id", "churned", "branch"]), GPUBoostClassifier(max_depth=2)
    line = "fit sorted.parquet --target churned --ignore id --max-depth 2"
    for options, has_time, groups in (
        ("--groups branch", "auto", frame.branch),
        ("--ignore branch", "auto", None),
        ("--ignore branch --no-has-time", False, None),
    ):
        out = gpuboost(f"{line} {options}").out
        model.set_params(has_time=has_time).fit(X, frame.churned, groups=groups)
        assert f"log_loss {model.validation_scores_['log_loss']:.6g}" in out
    out = gpuboost(f"{line} --ignore branch --validation-split last").out
    model.set_params(has_time="auto", validation_split="last").fit(X, frame.churned)
    assert f"log_loss {model.validation_scores_['log_loss']:.6g}" in out


def test_a_model_trained_with_an_offset_asks_for_one(gpuboost):
    Path("claims.csv").write_text("x,years,y\n" + "1,2,7\n2,2,8\n" * 20)
    gpuboost("fit claims.csv --target y --offset years --loss poisson --n-estimators 1")
    for command in ("predict", "evaluate"):
        assert "--offset 0" in gpuboost(f"{command} model.gpb claims.csv", fails=True).err
    for offset, mean in (("years", 7.5), ("0", 7.5 / np.exp(2))):
        found = gpuboost("predict model.gpb claims.csv --offset", offset).table()
        assert found.prediction.mean() == pytest.approx(mean, rel=0.01)


def test_an_output_that_cannot_be_written_is_found_before_training(gpuboost, monkeypatch):
    monkeypatch.setattr(GPUBoostClassifier, "fit", None)
    assert "Cannot write" in gpuboost(FIT, "-o", "/proc/model.gpb", fails=True).err


def test_a_model_whose_folder_vanishes_during_training_is_saved_elsewhere(gpuboost, monkeypatch):
    Path("out").mkdir()
    adopt = GPUBoostClassifier._adopt
    monkeypatch.setattr("tempfile.tempdir", str(Path.cwd()))
    monkeypatch.setattr(GPUBoostClassifier, "_adopt", lambda *a: (adopt(*a), Path("out").rmdir()))
    rescued = gpuboost(FIT, "-o", "out/model.gpb", fails=True).err.split()[-2]
    assert load_model(rescued).n_trees == 20


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_text_and_vectors_give_the_predictions_of_python(gpuboost, ending):
    (X, y), vectors = reviews(), embedded(width=3)[0].vector.map(np.ndarray.tolist)
    X = X.assign(vector=vectors, tag=["a b", "b c", "c d", "b d", "b e", "b f", "b g", "x"] * 50)
    getattr(X.assign(y=y + 0.5), f"to_{ending}")(f"t.{ending}", index=False)
    out = gpuboost(f"fit t.{ending} --target y --text tag {QUICK}").out
    assert "Read as text: review, tag" in out and "Read as vector: vector" in out
    settings = {"n_estimators": 20, "learning_rate": 0.3, "text_features": ["tag"]}
    expected = GPUBoostRegressor(**settings).fit(X, y + 0.5).predict(X)
    assert np.array_equal(gpuboost(f"predict model.gpb t.{ending}").table().prediction, expected)
    assert "review" in gpuboost(f"explain model.gpb t.{ending} --top 1 --plot why.png").out
