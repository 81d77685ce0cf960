"""The calls around a fit, beside the peers: interaction values, leaves, metrics and losses."""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from catboost import CatBoost, Pool

from benchmarks import datasets, libraries, report
from benchmarks.datasets import Dataset
from benchmarks.shapes import SHAPES, generate
from benchmarks.timing import seconds
from gpuboost import GPUBoostRegressor

Calls = dict[str, Callable[[], Any]]  # by library
LIBRARIES = ["gpuboost", "catboost", "xgboost"]
SETTINGS = {"max_depth": 6, "learning_rate": 0.05}
TREES = 40  # whose time is taken


def of_models(name: str, data: Dataset, n_trees: int) -> Iterator[tuple[str, Calls]]:
    X, y = data.X[:20_000], data.y[:20_000]
    ours, cat, xgb = (
        libraries.build(library, data, -1, n_estimators=n_trees, **SETTINGS).fit(X, y)
        for library in LIBRARIES
    )
    for n_rows in (1, 100):
        pool = Pool(X[:n_rows], cat_features=data.categorical)
        matrix = partial(xgboost.DMatrix, X[:n_rows], enable_categorical=True)
        calls: Calls = {
            "gpuboost": partial(ours.shap_interaction_values, X[:n_rows]),
            "catboost": partial(cat.get_feature_importance, pool, type="ShapInteractionValues"),
            "xgboost": lambda m=matrix: xgb.get_booster().predict(m(), pred_interactions=True),
        }
        yield f"interaction values of {n_rows:,} row(s), {name}", calls
    for rows in (X[:1], X):
        calls = {
            "gpuboost": partial(ours.apply, rows),
            "catboost": partial(cat.calc_leaf_indexes, rows),
            "xgboost": partial(xgb.apply, rows),
        }
        yield f"leaves of {len(rows):,} row(s), {name}", calls


def _warm_seconds(call: Callable[[], Any]) -> float:
    """The median of three after a first call, unless that took so long that warmth is nothing."""
    first = seconds(call)
    return first if first > 15 else seconds(call, 3)


def _a_tree(fit: Callable[[int], Any]) -> float:
    fit(1)
    return (seconds(partial(fit, TREES + 1), 3) - seconds(partial(fit, 1), 3)) / TREES


def tree_times(n_rows: int) -> Iterator[tuple[str, dict[str, float]]]:
    """Each fit also watches its metric on a quarter as many rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 28)).astype(np.float32)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows)
    time, few = np.exp(signal), slice(n_rows // 4)
    bounds = np.column_stack([time, np.where(rng.random(n_rows) < 0.5, time, np.inf)])
    gaps = np.where(rng.random((n_rows, 3)) < 0.3, np.nan, X[:, 3:6] + signal[:, None])
    shares = 1 / (1 + np.exp(-signal))

    def ours(y: np.ndarray, n: int, **more: Any) -> None:
        model = GPUBoostRegressor(
            n_estimators=n, rotated_splits=False, colsample_bylevel=1, **SETTINGS, **more
        )
        model.fit(X, y, eval_set=(X[few], y[few]))

    def cat(y: np.ndarray, loss: str, n: int) -> None:
        quiet = {"verbose": 0, "allow_writing_files": False}
        CatBoost({"loss_function": loss, "iterations": n} | SETTINGS | quiet).fit(
            X, y, eval_set=(X[few], y[few])
        )

    def xgb(objective: str, n: int, **labels: np.ndarray) -> None:
        train = xgboost.QuantileDMatrix(X, **labels)
        watched = xgboost.QuantileDMatrix(
            X[few], ref=train, **{k: v[few] for k, v in labels.items()}
        )
        xgboost.train(
            {"objective": objective} | SETTINGS,
            train,
            n,
            evals=[(watched, "v")],
            verbose_eval=False,
        )

    fits = {
        "censored times": {
            "gpuboost": partial(ours, bounds, loss="aft", aft_loss_distribution_scale=1),
            "catboost": partial(cat, np.where(np.isinf(bounds), -1, bounds), "SurvivalAft"),
            "xgboost": partial(
                xgb, "survival:aft", label_lower_bound=time, label_upper_bound=bounds[:, 1]
            ),
        },
        "probabilities": {
            "gpuboost": partial(ours, shares, loss="log_loss"),
            "catboost": partial(cat, shares, "CrossEntropy"),
            "xgboost": partial(xgb, "reg:logistic", label=shares),
        },
        "three targets with gaps": {
            "gpuboost": partial(ours, gaps),
            "catboost": partial(cat, gaps, "MultiRMSEWithMissingValues"),
        },
    }
    for name, by_library in fits.items():
        yield (
            f"a tree of {name}, {n_rows:,} rows",
            {k: _a_tree(fit) for k, fit in by_library.items()},
        )


def metric_times(n_rows: int) -> Iterator[tuple[str, dict[str, float]]]:
    """Trees of four classes, with the training rows as the evaluation set."""
    X = np.random.default_rng(0).normal(size=(n_rows, 28)).astype(np.float32)
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2], [-1, 0, 1])
    data = Dataset("multiclass", X, y, X, y, [])

    def fit(library: str, metric: str, n: int) -> None:
        model = libraries.build(library, data, -1, n_estimators=n, **SETTINGS)
        more = {"verbose": False} if library == "xgboost" else {}
        model.set_params(eval_metric=metric).fit(X, y, eval_set=[(X, y)], **more)

    names = dict(zip(LIBRARIES, ("auc", "AUC", "auc"), strict=True))
    yield (
        f"a tree with the AUC of four classes, {n_rows:,} rows",
        {library: _a_tree(partial(fit, library, metric)) for library, metric in names.items()},
    )


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--output", type=Path, default=report.RESULTS / "working.json")
    options = parser.parse_args(arguments)
    tables = {"28 numbers": generate(SHAPES["tall"], 20_000), "wa_churn": datasets.load("wa_churn")}
    times = {}
    for table, data in tables.items():
        for name, calls in of_models(table, data, options.trees):
            times[name] = {library: _warm_seconds(call) for library, call in calls.items()}
            print(name, times[name], flush=True)
    times |= dict(tree_times(options.rows)) | dict(metric_times(options.rows))
    rows = []
    for name, found in times.items():
        fastest_peer = min(taken for library, taken in found.items() if library != "gpuboost")
        shown = [1e3 * found[one] if one in found else None for one in LIBRARIES]
        rows.append([name, *shown, fastest_peer / found["gpuboost"]])
    header = ["call", *(f"{one} ms" for one in LIBRARIES), "times as fast"]
    report.save_tables(options.output, {"calls": (header, rows)})


if __name__ == "__main__":
    main()
