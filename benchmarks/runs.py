"""Runs side by side: default fits on more threads, averaged models, and cross-validation."""

import time
import warnings
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean, stdev
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict

from benchmarks import datasets, libraries, report
from benchmarks.datasets import Dataset
from benchmarks.timing import seconds

Table = tuple[list[str], list[list]]
_N_MODELS, _N_FOLDS = 4, 5


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """Return the result, and the CPU seconds that it took."""
    began = time.process_time()
    return work(), time.process_time() - began


def threads(data: Dataset) -> dict[str, float]:
    """Wall time, as the median of three default fits."""
    one, two = (
        seconds(partial(libraries.build("gpuboost", data, count).fit, data.X, data.y), 3)
        for count in (1, 2)
    )
    return {"one thread s": one, "two threads s": two, "speed-up ratio": one / two}


def models(data: Dataset) -> dict[str, float]:
    """The test loss and the CPU time of an average, over those of the default model."""
    losses, times = [], []
    for count in (1, _N_MODELS):
        estimator = libraries.build("gpuboost", data, 1, n_models=count)
        times.append(_timed(partial(estimator.fit, data.X, data.y))[1])
        losses.append(data.loss(libraries.predicted(estimator, data)))
    ratios = {"loss ratio": losses[1] / losses[0], "time ratio": times[1] / times[0]}
    return {"one model's loss": losses[0]} | ratios


def folds(data: Dataset) -> dict[str, float]:
    """A default fit with `cv`, over `cross_val_predict` of default fits on the same folds."""
    is_regression = data.task == "regression"
    splitter = (KFold if is_regression else StratifiedKFold)(_N_FOLDS, shuffle=True, random_state=0)
    ours = libraries.build("gpuboost", data, 1, cv=splitter)
    our_time = _timed(partial(ours.fit, data.X, data.y))[1]
    method = "predict" if is_regression else "predict_proba"
    plain = libraries.build("gpuboost", data, 1)
    theirs, their_time = _timed(
        partial(cross_val_predict, plain, data.X, data.y, cv=splitter, method=method)
    )
    loss = replace(data, y_test=data.y).loss
    (by_fold,) = ours.cv_scores_.values()
    return {
        "scikit-learn's loss": loss(theirs),
        "loss ratio": loss(ours.oof_predictions_) / loss(theirs),
        "the folds' relative standard error": stdev(by_fold) / np.mean(by_fold) / _N_FOLDS**0.5,
        "time ratio": our_time / their_time,
    }


PARTS = {"threads": threads, "models": models, "folds": folds}


def measured(part: str, sets: dict[str, Dataset]) -> Table:
    found = {name: PARTS[part](data) for name, data in sets.items()}
    columns = [*next(iter(found.values()))]
    rows: list[list] = [[name, len(sets[name].y), *one.values()] for name, one in found.items()]
    means = [
        geometric_mean(one[column] for one in found.values()) if "ratio" in column else None
        for column in columns
    ]
    return ["set", "rows", *columns], [*rows, ["geometric mean", None, *means]]


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=[*PARTS])
    parser.add_argument("--most-rows", type=int, default=10**9, help="leave out larger sets")
    parser.add_argument("--output", type=Path, default=report.RESULTS / "runs.json")
    options = parser.parse_args(arguments)
    names = options.sets or datasets.names(options.data)
    sets = {name: datasets.load(name, options.data) for name in names}
    sets = {name: data for name, data in sets.items() if len(data.y) <= options.most_rows}
    libraries.load_compiled_code()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        tables = {part: measured(part, sets) for part in options.parts}
    report.save_tables(options.output, tables)


if __name__ == "__main__":
    main()
