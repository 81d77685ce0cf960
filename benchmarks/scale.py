"""How time and memory grow with rows, columns and classes, on the CPU."""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import report
from benchmarks.memory import resident_bytes
from benchmarks.shapes import numbers
from benchmarks.timing import in_fresh_process, seconds
from gpuboost import GPUBoostClassifier, GPUBoostRegressor

PLAIN = {
    "grow_policy": "symmetric",
    "learning_rate": 0.1,
    "boosting_type": "plain",
    "rotated_splits": False,
    "device": "cpu",
}
_FILES = 50


def _timed(model: Any, X: Any, y: Any, warm_up: tuple) -> dict[str, float]:
    model.fit(*warm_up)
    before = resident_bytes()
    time = seconds(lambda: model.fit(X, y))
    peak = resident_bytes("VmHWM")
    return {"seconds": time, "peak_gb": peak / 1e9, "growth_gb": (peak - before) / 1e9}


def write_parquet(folder: Path, n_rows: int, n_files: int) -> None:
    for seed in range(n_files):
        X, (signal,) = numbers(n_rows, 28, seed)
        table = pa.table([*X.T, signal > 0], [*(f"x{c}" for c in range(28)), "y"])
        pq.write_table(table, folder / f"{seed:02}.parquet", use_dictionary=False, compression=None)


def from_parquet(folder: Path) -> dict[str, float]:
    X, (signal,) = numbers(500, 28, 0)
    warm_up = pa.table([*X.T], [*map(str, range(28))]), signal > 0
    return _timed(GPUBoostClassifier(n_estimators=10, **PLAIN), folder, "y", warm_up)


def with_classes(n_rows: int, n_classes: int) -> dict[str, float]:
    X, (signal,) = numbers(n_rows, 50, 0)
    y = np.argsort(np.argsort(signal)) * n_classes // n_rows
    return _timed(GPUBoostClassifier(n_estimators=50, **PLAIN), X, y, (X[:500], y[:500]))


def with_rotation(n_rows: int, rotated: bool) -> dict[str, float]:
    X, (y,) = numbers(n_rows, 2_000, 0)
    model = GPUBoostRegressor(n_estimators=100, **PLAIN | {"rotated_splits": rotated})
    return _timed(model, X, y, (X[:500, :4], y[:500]))


def last_column(n_rows: int) -> dict[str, float]:
    """More than 2**31 cells at full size, with all the signal in the last column."""
    X = np.random.default_rng(0).integers(0, 200, (n_rows, 1_000), np.uint8)
    model = GPUBoostRegressor(n_estimators=2, colsample_bylevel=1.0, **PLAIN)
    found = _timed(model, X, X[:, -1], (X[:500], X[:500, -1]))
    return found | {"share_of_last_column": float(model.feature_importances_[-1])}


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--fraction", type=float, default=1.0, help="of the usual rows")
    parser.add_argument("--output", type=Path, default=report.RESULTS / "scale.json")
    options = parser.parse_args(arguments)
    million = int(1_000_000 * options.fraction)
    results = {}
    for n_files in (_FILES // 10, _FILES):
        with TemporaryDirectory() as folder:
            write_parquet(Path(folder), million, n_files)
            label = f"{n_files * million:,} x 28 from Parquet, 10 trees"
            results[label] = in_fresh_process(from_parquet, Path(folder))
    for n in (2, 100):
        label = f"{million // 10:,} x 50, {n} classes, 50 trees"
        results[label] = in_fresh_process(with_classes, million // 10, n)
    for rotated in (False, True):
        label = f"{million // 100:,} x 2,000, rotated_splits={rotated}, 100 trees"
        results[label] = in_fresh_process(with_rotation, million // 100, rotated)
    rows = million * 22 // 10
    results[f"{rows:,} x 1,000, 2 trees"] = in_fresh_process(last_column, rows)
    report.save(options.output, {"results": results})
    for label, figures in results.items():
        print(f"{label}: {', '.join(f'{what} {value:.3g}' for what, value in figures.items())}")


if __name__ == "__main__":
    main()
