"""Reading a CSV file as the command line does, beside `pandas.read_csv`; `predict`'s memory; what
each of the reader's fast paths saves; and opening a very wide model."""

import subprocess
import sys
import warnings
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from pyarrow import csv

from benchmarks import report
from benchmarks.timing import seconds
from gpuboost import GPUBoostRegressor, load_model
from gpuboost.cli.options import Dialect
from gpuboost.cli.tables import open_table
from gpuboost.cli.training_rows import Roles, TrainingRows
from gpuboost.tables.fields import Field
from gpuboost.tables.inference import Declared, infer_schema
from gpuboost.tables.opening import open_source
from gpuboost.tables.reader import Reader

Table = tuple[list[str], list[list]]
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


def reading(folder: Path, scale: float) -> Table:
    rows, path = [], folder / "table.csv"
    for n_rows, n_columns, mixed in SHAPES:
        n_rows = max(200, int(n_rows * scale))
        write_table(path, n_rows, n_columns, mixed)
        readers = read, pd.read_csv, partial(csv.read_csv, read_options=_ONE_THREAD)
        ours, theirs, arrows = (seconds(partial(reader, path), 5) for reader in readers)
        cells = "mixed" if mixed else "numbers"
        rows.append([n_rows, n_columns, cells, ours, theirs, arrows, ours / theirs])
    return ["rows", "columns", "cells", "gpuboost s", "pandas s", "Arrow s", "over pandas"], rows


def memory(folder: Path, scale: float) -> Table:
    rows, path, model = [], folder / "table.csv", folder / "model.gpb"
    for factor in (1, 10):
        n_rows = int(200_000 * factor * scale)
        write_table(path, n_rows, 25, mixed=True)
        if factor == 1:
            peak_megabytes(
                "fit", path, "--target=c0", "--n-estimators=20", "--no-score", "-o", model
            )
        rows.append([n_rows, peak_megabytes("predict", model, path, "-o", folder / "out.csv")])
    return ["rows", "peak MB of predict"], rows


def fast_paths(folder: Path, scale: float) -> Table:
    """Three steps have a second, faster form, which stays only while this shows that it pays."""
    path = folder / "table.csv"
    write_table(path, max(200, int(100_000 * scale)), 25, mixed=True)
    frame = pd.read_csv(path)
    texts = frame["c0"].astype(str).tolist()
    schema, _ = infer_schema(open_source(frame), Declared(), None)
    row = frame.iloc[0].to_dict()

    def parse(column: pa.Array | list) -> None:
        Reader(open_source({})).numbers([Field("c", "number")], [column])

    def read_without_scan() -> None:
        with patch("gpuboost.tables.parsing.guessing.guess_plain", return_value={}):
            read(path)

    forms = {
        "parsing a column of numbers": (
            partial(parse, pa.array(texts, pa.large_string())),
            partial(parse, texts),
        ),
        "reading a file, with the scan for plain columns": (partial(read, path), read_without_scan),
        "encoding one row": (
            partial(schema.encode_rows, [row]),
            lambda: next(schema.batches(open_source([row]))),
        ),
    }
    rows = []
    for step, both in forms.items():
        fast, general = (1e3 * seconds(one, 5) for one in both)
        rows.append([step, fast, general, general / fast])
    return ["step", "fast form ms", "general form ms", "times as fast"], rows


def wide_model(folder: Path, scale: float) -> Table:
    """Ten trees on hashed columns, of which 40 are ever filled."""
    width, rng = max(1_000, int(2**20 * scale)), np.random.default_rng(0)
    filled = scipy.sparse.coo_array(rng.integers(0, 2, (2_000, 40)) * 1.0)
    places = filled.row, filled.col * (width // 40)
    X = scipy.sparse.csr_array((filled.data, places), (2_000, width))
    with warnings.catch_warnings(action="ignore"):  # of the empty columns
        fitted = GPUBoostRegressor(n_estimators=10, device="cpu").fit(X, filled.sum(axis=1))
    fitted.save_model(path := folder / "wide.gpb")
    fitted.predict(X[:1])  # compiles
    del fitted
    loading = seconds(partial(load_model, path), 3)
    with_a_row = seconds(lambda: load_model(path).predict(X[:1]), 3)
    return ["columns", "load s", "with a first prediction"], [[width, loading, with_a_row]]


def main(arguments: list[str] | None = None) -> None:
    parts = {one.__name__: one for one in (reading, memory, fast_paths, wide_model)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--scale", type=float, default=1.0, help="a factor for the sizes")
    parser.add_argument("--output", type=Path, default=report.RESULTS / "reading.json")
    options = parser.parse_args(arguments)
    with TemporaryDirectory() as folder:
        tables = {name: parts[name](Path(folder), options.scale) for name in options.parts}
    report.save_tables(options.output, tables)


if __name__ == "__main__":
    main()
