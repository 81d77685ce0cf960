import hashlib
from pathlib import Path

from gpuboost import GPUBoostClassifier, __version__
from tests.model.test_storage import FORMATS
from tests.tables import mixed


def test_info_shows_what_a_reviewer_asks_of_a_model(gpuboost):
    X, y = mixed()
    X = X.rename(columns={"b": "b\x1b[2J"})
    settings = {"n_estimators": 9, "random_state": 5, "validation_fraction": 0.2}
    model = GPUBoostClassifier(**settings, monotone_constraints={"a": 1}).fit(X, y > 0)
    model.save_model("m.gpb")
    out = gpuboost("info m.gpb").out
    expected = [
        hashlib.sha256(Path("m.gpb").read_bytes()).hexdigest(),
        "Classes: False, True",
        "Trees: 9, ",
        f"Trained by gpuboost {__version__}",
        "Constraints: monotone_constraints={'a': 1}",
        "random_state=5",
        f"learning_rate={model.params_['learning_rate']}",
        f"Validation: log_loss {model.validation_scores_['log_loss']:.6g}",
        "Held out: random",
        f"{model.feature_importances_[0]:.1%}  a (number)",
        "b\\x1b[2J (number)",
    ]
    assert [words for words in expected if words not in out] == []


def test_info_says_what_an_earlier_format_does_not_hold(gpuboost):
    assert "scores: unknown" in gpuboost("info", str(FORMATS / "1-depthwise.gpb")).out
    assert "not a gpuboost model" in gpuboost("info clean.csv", fails=True).err
