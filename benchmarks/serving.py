"""Prediction, SHAP values and start-up on the CPU, beside CatBoost and XGBoost."""

import os
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import datasets, libraries, report
from benchmarks.datasets import Dataset
from benchmarks.shapes import SHAPES, generate
from benchmarks.timing import seconds

TRAINING_ROWS = 20_000
_FIRST_FIT = """
import gpuboost, numpy as np
X = np.random.default_rng(0).integers(0, 30, (500, 4))
gpuboost.GPUBoostClassifier(n_estimators=2, cat_features=[0], device="cpu").fit(X, X[:, 1] > 9)
"""


def _pair(data: Dataset, peer: str, trees: int, **ours: Any) -> list[Any]:
    X, y = data.X[:TRAINING_ROWS], data.y[:TRAINING_ROWS]
    settings = {"n_estimators": trees, "max_depth": 6, "learning_rate": 0.03}
    return [
        libraries.build(library, data, -1, **settings, **more).fit(X, y)
        for library, more in (("gpuboost", ours), (peer, {}))
    ]


def _rate(amount: float, work: Callable[[], object]) -> float:
    work()  # to warm up
    return amount / seconds(work, 5)


def _compared(amount: float, *works: Callable[[], object]) -> dict[str, float]:
    """`amount` a second for ours and for the peer's."""
    ours, theirs = (_rate(amount, work) for work in works)
    return {"gpuboost": ours, "peer": theirs, "times_as_fast": ours / theirs}


def batch_rates(ours: Any, peer: Any, X: Any) -> dict[str, dict]:
    rates = {}
    for threads in (1, 2):
        ours.set_params(n_jobs=threads)
        if "XGB" in type(peer).__name__:
            theirs = partial(peer.set_params(n_jobs=threads).predict, X, output_margin=True)
        else:
            theirs = partial(peer.predict, X, "RawFormulaVal", thread_count=threads)
        work = partial(ours.model_.predict_raw, X)
        ours.model_.n_jobs = threads
        rates[f"rows a second, {threads} thread(s)"] = _compared(len(X), work, theirs)
    return rates


def small_calls(ours: Any, catboost: Any, data: Dataset) -> dict[str, dict]:
    """CatBoost gets a row as the list that it needs, and gpuboost as a dict."""
    from catboost import Pool

    rows = data.X[:500].to_dict("records")
    lists = [list(row.values()) for row in rows]
    model = ours.model_
    model.n_jobs = 1
    X = data.X[:1_000]
    pool = Pool(X, cat_features=data.categorical)
    return {
        "single rows a second": _compared(
            len(rows),
            lambda: [model.predict_raw(row) for row in rows],
            lambda: [catboost.predict(row, "RawFormulaVal", thread_count=1) for row in lists],
        ),
        "SHAP rows a second, 1 thread": _compared(
            len(X),
            lambda: model.shap_values(X),
            lambda: catboost.get_feature_importance(pool, type="ShapValues", thread_count=1),
        ),
    }


def start_up(estimator: Any, row: dict[str, Any]) -> dict[str, float]:
    """Seconds of whole processes, from an empty cache of compiled code on."""
    with TemporaryDirectory() as folder:
        estimator.save_model(path := os.path.join(folder, "model.gpb"))
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        run = partial(subprocess.run, env=environment, cwd=report.ROOT, check=True)
        fit = partial(run, [sys.executable, "-c", _FIRST_FIT], stderr=subprocess.DEVNULL)
        script = f"import gpuboost; gpuboost.load_model({path!r}).predict({row!r})"
        serve = partial(run, [sys.executable, "-c", script])
        return {
            "first fit": seconds(fit),
            "later fit": seconds(fit, 3),
            "first import, load and prediction": seconds(serve),
            "later import, load and prediction": seconds(serve, 5),
        }


def main(arguments: list[str] | None = None) -> None:
    import pandas as pd

    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--trees", type=int, default=1_000)
    parser.add_argument("--output", type=Path, default=report.RESULTS / "serving.json")
    options = parser.parse_args(arguments)
    numeric, mixed = (generate(SHAPES[name], options.rows) for name in ("tall", "categories"))
    results: dict[str, dict] = {}
    for name, data, peer, ours in (
        ("numeric", numeric, "catboost", {"rotated_splits": False}),
        ("numeric with rotated splits", numeric, "catboost", {}),
        ("depthwise", numeric, "xgboost", {"grow_policy": "depthwise", "rotated_splits": False}),
        ("categories", mixed, "catboost", {}),
    ):
        found = batch_rates(*_pair(data, peer, options.trees, **ours), data.X)
        results |= {f"{name} against {peer}: {what}": one for what, one in found.items()}
    for name, data in (("numeric", numeric), ("categories", mixed)):
        frame = datasets.Dataset(**vars(data) | {"X": pd.DataFrame(data.X).rename(columns=str)})
        pair = _pair(frame, "catboost", options.trees)
        found = small_calls(*pair, frame)
        results |= {f"{name} against catboost: {what}": one for what, one in found.items()}
    started = start_up(pair[0], frame.X[:1].to_dict("records")[0])
    report.save(options.output, {"rates": results, "start_up_seconds": started})
    lines = ([name, *one.values()] for name, one in results.items())
    print(report.table(["", "gpuboost", "peer", "times as fast"], lines), started, sep="\n")


if __name__ == "__main__":
    main()
