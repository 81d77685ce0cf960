"""Reading a CSV file as the command line does, beside `pandas.read_csv`; and `predict`'s memory."""

import subprocess
import sys
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from pyarrow import csv

from benchmarks import report
from benchmarks.timing import seconds
from gpuboost.cli.options import Dialect
from gpuboost.cli.tables import open_table
from gpuboost.cli.training_rows import Roles, TrainingRows
from gpuboost.tables.inference import Declared, infer_schema

SHAPES = [(400_000, 25, False), (400_000, 25, True), (200, 1_000, False)]
_ONE_THREAD = csv.ReadOptions(use_threads=False)
_PEAK = """
import sys
from gpuboost.cli import run
assert run(sys.argv[1:]) == 0
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


def write_table(path: Path, n_rows: int, n_columns: int, mixed: bool) -> None:
    """Six significant digits. If `mixed`, some columns are counts, words or dates."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("c")
    if mixed:
        for name in frame.columns[1::5]:
            frame[name] = rng.choice([f"level {n}" for n in range(50)], n_rows)
        for name in frame.columns[2::5]:
            frame[name] = rng.integers(0, 1_000, n_rows)
        frame["c3"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame["c2"], "D")
    frame.to_csv(path, index=False, float_format="%.6g")


def read(path: Path) -> None:
    """From the file to numbers and codes, with every decision about its columns."""
    with open_table(path, Dialect(), ["c0"]) as table:
        source = TrainingRows(table, "c0", Roles(), None).arguments["X"]
    schema, _ = infer_schema(source, Declared(), None)
    for _ in schema.number_batches(source):
        pass


def peak_megabytes(*arguments: object) -> float:
    command = [sys.executable, "-c", _PEAK, *map(str, arguments)]
    return int(subprocess.check_output(command).split()[-1]) / 1024


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="a factor for the rows")
    parser.add_argument("--output", type=Path, default=report.RESULTS / "reading.json")
    options = parser.parse_args(arguments)
    times, peaks = [], {}
    with TemporaryDirectory() as name:
        path, model = Path(name, "table.csv"), Path(name, "model.gpb")
        for n_rows, n_columns, mixed in SHAPES:
            n_rows = max(200, int(n_rows * options.scale))
            write_table(path, n_rows, n_columns, mixed)
            readers = read, pd.read_csv, partial(csv.read_csv, read_options=_ONE_THREAD)
            ours, theirs, arrows = (seconds(partial(reader, path), 5) for reader in readers)
            cells = "mixed" if mixed else "numbers"
            times.append([n_rows, n_columns, cells, ours, theirs, arrows, ours / theirs])
        for factor in (1, 10):
            n_rows = int(200_000 * factor * options.scale)
            write_table(path, n_rows, 25, mixed=True)
            if factor == 1:
                peak_megabytes(
                    "fit", path, "--target=c0", "--n-estimators=20", "--no-score", "-o", model
                )
            peaks[n_rows] = peak_megabytes("predict", model, path, "-o", Path(name, "out.csv"))
    header = ["rows", "columns", "cells", "gpuboost s", "pandas s", "Arrow s", "over pandas"]
    memory = ["rows", "peak MB of predict"], [[*pair] for pair in peaks.items()]
    report.save_tables(options.output, {"reading": (header, times), "memory": memory})


if __name__ == "__main__":
    main()
