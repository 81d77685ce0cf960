"""Calls that are not a large fit or a large batch, each beside the fastest peer at it."""

from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import datasets, libraries, report
from benchmarks.datasets import Dataset
from benchmarks.memory import resident_bytes
from benchmarks.shapes import numbers
from benchmarks.timing import in_fresh_process, seconds
from gpuboost import GPUBoostRanker

Table = tuple[list[str], list[list]]


def _regression(n_rows: int, n_columns: int) -> Dataset:
    X, (y,) = numbers(n_rows, n_columns, 0)
    frame = pd.DataFrame(X.astype(np.float64)).add_prefix("c")
    return Dataset("regression", frame, y, frame, y, [])


def _milliseconds(work: Callable[[], Any], repeats: int) -> float:
    work()
    return 1e3 * seconds(work, repeats)


def small_tables() -> Table:
    import polars as pl
    import pyarrow as pa

    rows = []
    for n_columns in (30, 1_000):
        data = _regression(2_000, n_columns)
        models = [
            libraries.build(library, data, 1, n_estimators=100, max_depth=6).fit(data.X, data.y)
            for library in ("gpuboost", "lightgbm", "xgboost", "catboost")
        ]
        one = data.X[:1]
        forms = {"1 row, pandas": one}
        if n_columns == 30:
            forms |= {
                "1 row, Arrow": pa.Table.from_pandas(one),
                "1 row, polars": pl.from_pandas(one),
                "1 row, list of dicts": one.to_dict("records"),
                "100 rows, pandas": data.X[:100],
            }
        for name, X in forms.items():
            times: list[float | None] = []
            for model in models:
                try:
                    times.append(_milliseconds(partial(model.predict, X), 101))
                except Exception:  # a peer does not take this form
                    times.append(None)
            fastest = min(filter(None, times[1:]), default=None)
            rows.append([name, n_columns, *times, fastest and times[0] / fastest])
    times_header = ["gpuboost ms", "LightGBM", "XGBoost", "CatBoost"]
    return ["call", "columns", *times_header, "over the fastest"], rows


def ranking() -> Table:
    from lightgbm import LGBMRanker
    from sklearn.metrics import ndcg_score

    X, (signal,) = numbers(200_000, 20, 0)
    y = np.digitize(signal + np.random.default_rng(0).normal(size=len(X)), [1, 2.5, 4])
    n = 100_000
    rows = []
    for size in (20, 1_000, 10_000, 100_000):
        ours = GPUBoostRanker(max_depth=6, learning_rate=0.1, device="cpu", verbose=False)
        theirs = LGBMRanker(max_depth=6, num_leaves=64, verbose=-1)
        contenders = [(ours, {"group_id": np.arange(n) // size})]
        if size <= 10_000:  # LightGBM's limit
            contenders.append((theirs, {"group": [size] * (n // size)}))
        found: list = []
        for model, groups in contenders:
            fit = partial(model.fit, X[:n], y[:n], **groups)
            model.set_params(n_estimators=1)
            few = seconds(fit, 3)
            model.set_params(n_estimators=41)
            many = seconds(fit)
            tested = min(size, 10_000)
            scores = model.predict(X[n:]).reshape(-1, tested)
            ndcg = ndcg_score(y[n:].reshape(-1, tested), scores, k=10)
            found += [1e3 * (many - few) / 40, ndcg]
        rows.append([size, *found, *[None] * (4 - len(found))])
    return ["rows a group", "ms a tree", "NDCG@10", "LightGBM ms", "LightGBM NDCG@10"], rows


def onnx() -> Table:
    import onnxruntime

    data = _regression(20_000, 28)
    rows = []
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    settings = {"n_estimators": 500, "max_depth": 6, "learning_rate": 0.05}
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "model.onnx"))
        peer = libraries.build("catboost", data, 2, **settings).fit(data.X, data.y)
        peer.save_model(path, "onnx")
        theirs = onnxruntime.InferenceSession(path, options)
        for rotated in (False, True):
            model = libraries.build("gpuboost", data, 2, rotated_splits=rotated, **settings)
            model.fit(data.X, data.y).export_onnx(path)
            ours = onnxruntime.InferenceSession(path, options)
            for n_rows, repeats in ((1, 201), (20_000, 3)):
                X = data.X[:n_rows]
                feeds = (
                    {name: X[[name]].to_numpy() for name in X},
                    {"features": X.to_numpy(np.float32)},
                )
                times = [
                    _milliseconds(partial(one.run, None, feed), repeats)
                    for one, feed in zip((ours, theirs), feeds, strict=True)
                ]
                rows.append([rotated, n_rows, *times, times[0] / times[1]])
    return ["rotated splits", "rows", "ms", "CatBoost's export", "ratio"], rows


def shap(folder: Path | None) -> Table:
    """SHAP values of default models on one thread: of adult, or else of a packaged table."""
    data = datasets.load("adult", folder) if folder else datasets.load("lending_club")
    ours, theirs = (
        libraries.build(library, data, -1).fit(data.X, data.y).set_params(n_jobs=1)
        for library in ("gpuboost", "lightgbm")
    )
    X = data.X_test
    codes = X.assign(**{name: X[name].cat.codes for name in data.categorical}).to_numpy(float)
    of_frame = partial(theirs.predict, pred_contrib=True)
    of_array = partial(theirs.booster_.predict, pred_contrib=True, num_threads=1)
    ours.shap_values(X[:1], n_trees=ours.n_estimators_ - 1)  # loads the compiled code
    rows: list[list] = [
        ["trees", ours.n_estimators_, theirs.n_estimators_],
        ["first call, ms", 1e3 * seconds(partial(ours.shap_values, X[:1])), None],
    ]
    for name, our_form, their_call, repeats in (
        ("1 row, pandas", X[:1], partial(of_frame, X[:1]), 201),
        (
            "1 row, a dict or LightGBM's codes",
            X.iloc[0].to_dict(),
            partial(of_array, codes[:1]),
            201,
        ),
        (f"{len(X):,} rows, pandas", X, partial(of_frame, X), 1),
    ):
        calls = partial(ours.shap_values, our_form), their_call
        rows.append([f"{name}, ms", *(_milliseconds(call, repeats) for call in calls)])
    return ["SHAP values", "gpuboost", "LightGBM"], rows


def _deep_fit(library: str) -> list[float]:
    data = _regression(10_000, 28)
    model = libraries.build(library, data, 2, n_estimators=5, max_depth=16)
    taken = seconds(partial(model.fit, data.X, data.y))
    return [resident_bytes("VmHWM") / 1e6, taken]


def deep() -> Table:
    in_fresh_process(_deep_fit, "gpuboost")  # compiles
    rows = [[library, *in_fresh_process(_deep_fit, library)] for library in ("gpuboost", "xgboost")]
    return ["library", "peak MB", "seconds"], rows


def main(arguments: list[str] | None = None) -> None:
    parts: dict[str, Callable[[], Table]] = {
        one.__name__: one for one in (small_tables, ranking, onnx, deep)
    }
    parts["shap"] = lambda: shap(options.data)
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--data", type=Path, help="as for benchmarks.quality, if it has adult")
    parser.add_argument("--output", type=Path, default=report.RESULTS / "calls.json")
    options = parser.parse_args(arguments)
    report.save_tables(options.output, {name: parts[name]() for name in options.parts})


if __name__ == "__main__":
    main()
