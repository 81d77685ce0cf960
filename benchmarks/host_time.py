"""The host's time in a fit through the real CuPy, on a card that takes none. It needs no GPU."""

import cProfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks import report
from benchmarks.replay import Record
from benchmarks.shapes import SHAPES, generate, numbers
from gpuboost import GPUBoostClassifier
from gpuboost.engine import run
from gpuboost.training.tuning import defaults, search
from tests import mock_card
from tests.mock_card.driver import Driver
from tests.shards import fit_on_shards
from tests.tables import content

_ADULT_LEVELS = 8, 16, 7, 14, 6, 5, 2, 41
_SHARDED_TREES = 50, 450
Figures = dict[str, float]


def like_adult(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return six numeric columns and eight with as many levels as adult's, and a binary target."""
    rng = np.random.default_rng(0)
    X, (signal,) = numbers(n_rows, 6, seed=1)
    codes = [(size * rng.random(n_rows) ** 3).astype(int) for size in _ADULT_LEVELS]
    for size, column in zip(_ADULT_LEVELS, codes, strict=True):
        signal += rng.normal(0, 0.5, size)[column]
    signal += rng.normal(0, 0.5, _ADULT_LEVELS[1:3])[codes[1], codes[2]]
    categories = {f"c{c}": pd.Categorical(column) for c, column in enumerate(codes)}
    table = pd.DataFrame(X).add_prefix("x").assign(**categories)
    return table, 0.5 * signal + rng.logistic(size=n_rows) > 1


def _measure(record: Record, expected: Any, fit: Callable[[], Any], options: Namespace) -> Figures:
    """Replay `fit`, which must give the `expected` model again, and return the median times."""
    times = []
    for _ in range(1 + options.repeats):  # the first loads the kernels that the twins stood in for
        calls = record.driver.calls.copy()
        with record.replaying():
            began = time.perf_counter(), time.process_time()
            fitted = fit()
            times.append((time.perf_counter() - began[0], time.process_time() - began[1]))
        if content(fitted) != content(expected):
            raise RuntimeError("The replay has given another model.")
    calls = record.driver.calls - calls
    if options.profile:
        with record.replaying(), cProfile.Profile() as profile:
            fit()
        profile.dump_stats(options.profile)
    seconds, cpu_seconds = map(median, zip(*times[1:], strict=True))
    return {
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "launches": calls["cuLaunchKernel"] + calls["cudaGraphLaunch"],
        "waits": calls["cudaStreamSynchronize"],
    }


def _default_fit(driver: Driver, X: Any, y: Any, options: Namespace) -> Figures:
    def fit() -> GPUBoostClassifier:
        return GPUBoostClassifier(device="cuda", verbose=False).fit(X, y)

    record = Record(driver)
    with record.recording():
        expected = fit()
    return _measure(record, expected, fit, options)


def small_table(driver: Driver, options: Namespace) -> tuple[str, Figures]:
    if options.table is None:
        label = f"A default fit of {options.small_rows:,} rows like adult's"
        return label, _default_fit(driver, *like_adult(options.small_rows), options)
    X = pd.read_parquet(options.table)
    if "is_test" in X:
        X = X[~X.pop("is_test")]
    y = X.pop("target")
    return f"A default fit of {options.table.stem}", _default_fit(driver, X, y, options)


def by_row(shape: str, driver: Driver, options: Namespace) -> tuple[str, Figures]:
    """A default fit in which each trial, and the final run, stops after one tree."""
    data = generate(SHAPES[shape], options.rows)
    one_tree = mock.patch.object(defaults, "MOST_TREES", 1)
    with one_tree, mock.patch.multiple(search, MOST_TREES=1, tree_budget=lambda n_rows: 4):
        figures = _default_fit(driver, data.X, data.y, options)
    columns = f"{SHAPES[shape].numeric} numbers and {SHAPES[shape].categorical} categories"
    return f"The work by row on {options.rows:,} rows of {columns}", figures


def sharded_tree(driver: Driver, options: Namespace) -> tuple[str, Figures]:
    """What one more tree adds for the first of two workers, with no pool to refresh."""
    data = generate(SHAPES["tall"], 2_000)
    half = len(data.y) // 2

    def measure(n_trees: int) -> Figures:
        estimator = GPUBoostClassifier(
            n_estimators=n_trees,
            max_depth=6,
            grow_policy="symmetric",
            rotated_splits=False,
            device="cuda",
            verbose=False,
        )
        record = Record(driver)
        with record.recording():
            expected, _ = fit_on_shards(
                estimator, data.X, data.y, {}, [0.5, 0.5], record.recorded_worker
            )
        own_rows = data.X[:half], data.y[:half], {}, [1], lambda _: record.replayed_worker()
        return _measure(record, expected, lambda: fit_on_shards(estimator, *own_rows)[0], options)

    short, long = map(measure, _SHARDED_TREES)
    n_added = _SHARDED_TREES[1] - _SHARDED_TREES[0]
    return "A sharded tree of depth 6", {key: (long[key] - short[key]) / n_added for key in long}


WORKS = {
    "small": small_table,
    "numbers": partial(by_row, "tall"),
    "categories": partial(by_row, "categories"),
    "sharded": sharded_tree,
}


def _run_work(driver: Driver, name: str, options: Namespace) -> tuple[str, Figures]:
    # A batch of trees follows the clock. A fast card always gets the longest.
    with mock.patch.object(run, "_BATCH_SECONDS", 1e6):
        return WORKS[name](driver, options)


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--works", nargs="+", choices=WORKS, default=[*WORKS])
    parser.add_argument(
        "--table",
        type=Path,
        help="a Parquet file for `small`, with classes in the column `target`; rows that a "
        "column `is_test` marks are left out",
    )
    parser.add_argument("--small-rows", type=int, default=39_000, help="without a --table")
    parser.add_argument("--rows", type=int, default=4_000_000, help="for the work by row")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--profile", type=Path, help="takes cProfile's data on the last work")
    parser.add_argument("--output", type=Path, default=report.RESULTS / "host-time.json")
    options = parser.parse_args(arguments)
    found = dict(mock_card.run(_run_work, name, options, proven=True) for name in options.works)
    report.save(options.output, {"works": found})
    rows = ([label, *figures.values()] for label, figures in found.items())
    print(report.table(["work", "seconds", "CPU seconds", "launches", "waits"], rows))


if __name__ == "__main__":
    main()
