"""Generated tables with interactions, skew and repeated values."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.datasets import Dataset


class Shape(NamedTuple):
    rows: int
    cpu_rows: int
    numeric: int
    categorical: int = 0
    classes: int = 2


SHAPES = {
    "tall": Shape(10_000_000, 1_000_000, 28),
    "wide": Shape(400_000, 5_000, 2_000),
    "long": Shape(100_000_000, 1_000_000, 13),
    "small": Shape(200_000, 200_000, 30),
    "categories": Shape(10_000_000, 200_000, 4, categorical=8),
    "classes": Shape(1_000_000, 50_000, 50, classes=10),
}
_TEST_ROWS = 50_000


def numbers(n_rows: int, n_columns: int, seed: int, n_signals: int = 1) -> tuple[np.ndarray, ...]:
    """float32 columns, in turn normal, log-normal, few-valued and mostly zero; and signals.

    The signals' form does not depend on `seed`.
    """
    rng, form = np.random.default_rng(seed), np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    signals = np.zeros((n_signals, n_rows), np.float32)
    used = np.ascontiguousarray(X[:, form.permutation(n_columns)[:24]].T)
    for signal in signals:
        for a, b, c in form.integers(0, len(used), (8, 3)):
            signal += 0.5 * np.sin(2 * used[a]) + 0.6 * used[b] * (used[c] > 0.3)
    X[:, 1::4] = np.exp(X[:, 1::4])
    X[:, 2::4] = np.round(2 * X[:, 2::4])
    X[:, 3::4] = np.maximum(X[:, 3::4] - 0.5, 0)
    return X, signals


def generate(shape: Shape, n_rows: int) -> Dataset:
    n = n_rows + min(n_rows // 2, _TEST_ROWS)
    rng = np.random.default_rng(2)
    X, signals = numbers(n, shape.numeric, 1, shape.classes - 1)
    columns = {}
    for c, size in enumerate(np.geomspace(4, n_rows / 10, shape.categorical).astype(int)):
        codes = (size * rng.random(n) ** 3).astype(np.int32)  # a few levels hold most rows
        signals += rng.normal(0, 0.5, size)[codes]
        columns[f"c{c}"] = pd.Categorical.from_codes(codes, pd.RangeIndex(size))
    if columns:
        pair = columns["c1"].codes * np.int64(7919) + columns["c2"].codes
        signals += rng.normal(0, 0.7, 10_007)[pair % 10_007]
        X = pd.DataFrame(X).add_prefix("x").assign(**columns)
    y = np.argmax(np.vstack([np.zeros(n), signals]) + rng.gumbel(size=(shape.classes, n)), axis=0)
    task = "binary" if shape.classes == 2 else "multiclass"
    return Dataset(task, X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], [*columns])
