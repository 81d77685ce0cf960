"""Prediction, SHAP values and start-up on the CPU, beside the peers.

The part `equal` compares models of equal trees on generated tables. On real data sets, `defaults`
compares each library's default model, `leaves` compares leaf-wise trees with LightGBM's, and
`start` shows where a new process spends the time to its first prediction.
"""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from benchmarks import datasets, libraries, report, trained
from benchmarks.datasets import Dataset
from benchmarks.shapes import SHAPES, generate
from benchmarks.timing import seconds

TRAINING_ROWS = 20_000
_FIRST_FIT = """
import gpuboost, numpy as np
X = np.random.default_rng(0).integers(0, 30, (500, 4))
gpuboost.GPUBoostClassifier(n_estimators=2, cat_features=[0], device="cpu").fit(X, X[:, 1] > 9)
"""
_PHASES = ("NumPy", "Numba", "gpuboost", "the file", "first prediction")
_FIRST_PREDICTION = """
import json, sys, time
times = [time.perf_counter()]
import numpy; times.append(time.perf_counter())
import numba; times.append(time.perf_counter())
from gpuboost import load_model; times.append(time.perf_counter())
model = load_model(sys.argv[1]); times.append(time.perf_counter())
model.predict(json.loads(sys.argv[2])); times.append(time.perf_counter())
print(numpy.diff(times).tolist())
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
        elif "LGBM" in type(peer).__name__:
            theirs = partial(peer.booster_.predict, X, raw_score=True, num_threads=threads)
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


def _real_sets(options: Namespace) -> Iterator[tuple[str, Dataset]]:
    for name in options.sets or datasets.names(options.data):
        yield name, datasets.load(name, options.data)


def _save_rates(path: Path, rates: dict[str, dict], **more: Any) -> None:
    report.save(path, {"rates": rates, **more})
    lines = ([name, *one.values()] for name, one in rates.items())
    print(report.table(["", "gpuboost", "peer", "times as fast"], lines), *more.values(), sep="\n")


def defaults(options: Namespace) -> None:
    """Each library predicts all of a set's rows, from a pandas frame."""
    results = {}
    for name, data in _real_sets(options):
        ours, theirs = (
            trained.default_model(library, name, data, options)
            for library in ("gpuboost", "catboost")
        )
        label = f"{name}, {ours.n_estimators_} trees against CatBoost's {theirs.tree_count_}"
        found = batch_rates(ours, theirs, pd.concat([data.X, data.X_test]))
        results |= {f"{label}: {what}": one for what, one in found.items()}
    _save_rates(options.output, results)


def _single_rows(ours: Any, lightgbm: Any, X: pd.DataFrame) -> dict[str, float]:
    """Each library gets a row in its quickest form: a dict, and an array."""
    rows, arrays = X.to_dict("records"), [*X.to_numpy(float)[:, None]]
    return _compared(
        len(X),
        lambda: [ours.model_.predict_raw(row) for row in rows],
        lambda: [lightgbm.booster_.predict(row, raw_score=True, num_threads=1) for row in arrays],
    )


def leaves(options: Namespace) -> None:
    """For sets of numbers. Both libraries grow as many trees, of as many leaves."""
    results = {}
    for (name, data), n_leaves in product(_real_sets(options), (255, 1_023)):
        settings = {"n_estimators": options.trees, "learning_rate": 0.1}
        ours = libraries.build("gpuboost", data, -1, max_leaves=n_leaves, **settings)
        theirs = libraries.build("lightgbm", data, -1, num_leaves=n_leaves, **settings)
        for estimator in (ours, theirs):
            estimator.fit(data.X[: options.rows], data.y[: options.rows])
        found = batch_rates(ours, theirs, data.X_test[:10_000])
        found["single rows a second"] = _single_rows(ours, theirs, data.X_test[:500])
        label = f"{name}, {options.trees} trees of {n_leaves} leaves against LightGBM"
        results |= {f"{label}: {what}": one for what, one in found.items()}
    _save_rates(options.output, results)


def start(options: Namespace) -> None:
    """Median milliseconds of 11 processes, after one that compiles."""
    rows = []
    for name, data in _real_sets(options):
        with TemporaryDirectory() as folder:
            path = os.path.join(folder, "model.gpb")
            trained.default_model("gpuboost", name, data, options).save_model(path)
            command = [sys.executable, "-c", _FIRST_PREDICTION, path, data.X.iloc[0].to_json()]
            runs = [
                json.loads(subprocess.check_output(command, cwd=report.ROOT)) for _ in range(12)
            ]
        phases = [1e3 * median(one) for one in zip(*runs[1:], strict=True)]
        rows.append([name, *phases, 1e3 * median(map(sum, runs[1:]))])
    report.save_tables(options.output, {"start": (["data", *_PHASES, "all"], rows)})


def equal(options: Namespace) -> None:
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
    _save_rates(options.output, results, start_up_seconds=started)


def main(arguments: list[str] | None = None) -> None:
    parts = {part.__name__: part for part in (equal, defaults, leaves, start)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, default="equal")
    trained.add_arguments(parser)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--trees", type=int, default=1_000)
    parser.add_argument("--output", type=Path)
    options = parser.parse_args(arguments)
    name = "serving.json" if options.part == "equal" else f"serving-{options.part}.json"
    options.output = options.output or report.RESULTS / name
    parts[options.part](options)


if __name__ == "__main__":
    main()
