"""CPU time outside the back end's stages: what a GPU would wait for."""

import time
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np
import pyarrow as pa

from benchmarks import datasets, libraries, report
from gpuboost import GPUBoostRegressor
from gpuboost.backends.cpu import CpuBackend

_NO_STAGES = {"session", "free_bytes", "put", "get", "repeatable"}


def outside_stages(work: Callable[[], object]) -> float:
    """For work on one thread. The wall clock is far cheaper to read than the CPU's."""
    inside = 0.0

    def timed(stage: Callable) -> Callable:
        def call(*arguments: object, **options: object) -> object:
            nonlocal inside
            began = time.perf_counter()
            result = stage(*arguments, **options)
            inside += time.perf_counter() - began
            return result

        return call

    with ExitStack() as patches:
        for name, stage in [*vars(CpuBackend).items()]:
            if callable(stage) and name not in _NO_STAGES:
                patches.enter_context(mock.patch.object(CpuBackend, name, timed(stage)))
        began = time.perf_counter()
        work()
        return time.perf_counter() - began - inside


def text_table(n_rows: int) -> tuple[pa.Table, np.ndarray]:
    """Four numeric columns, and six of text with 10 to n / 3 levels."""
    rng = np.random.default_rng(0)
    columns = {f"x{c}": rng.random(n_rows) for c in range(4)}
    for c, size in enumerate(np.geomspace(10, n_rows / 3, 6).round().astype(int)):
        levels = pa.array([f"level {number:x}" for number in rng.permutation(size)])
        columns[f"c{c}"] = levels.take(rng.integers(0, size, n_rows))
    return pa.table(columns), rng.normal(size=n_rows)


def _default_fit(data: datasets.Dataset) -> None:
    libraries.build("gpuboost", data, 1).fit(data.X, data.y)


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    parser.add_argument("--rows", type=int, default=3_000_000, help="of the table of text")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--output", type=Path, default=report.RESULTS / "host-time.json")
    options = parser.parse_args(arguments)
    one_tree = GPUBoostRegressor(
        n_estimators=1, max_ctr_complexity=1, rotated_splits=False, device="cpu", n_jobs=1
    )
    one_tree.fit(*text_table(3_000))
    table = text_table(options.rows)
    works = {
        f"one tree on {options.rows:,} rows with six text columns": lambda: one_tree.fit(*table)
    }
    for name in options.sets or ():
        data = datasets.load(name, options.data)
        works[f"a default fit of {name}"] = partial(_default_fit, data)
    seconds = {
        name: median(outside_stages(work) for _ in range(options.repeats))
        for name, work in works.items()
    }
    report.save(options.output, {"seconds": seconds})
    print(report.table(["work", "seconds outside the stages"], seconds.items()))


if __name__ == "__main__":
    main()
