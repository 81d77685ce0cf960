"""Free text, vectors and sparse matrices, beside the peers that take them."""

import json
import time
from argparse import ArgumentParser
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import datasets, libraries, report
from benchmarks.datasets import Dataset
from benchmarks.memory import resident_bytes
from benchmarks.timing import in_fresh_process, seconds
from gpuboost import precompile

PARTS = ("text", "vectors", "sparse")
_SVD_PARTS = 100
_TREES = 21
_SPARSE_SETTINGS = {
    "gpuboost": {"max_depth": 6},
    "lightgbm": {"max_depth": 6, "num_leaves": 64},
    "xgboost": {"max_depth": 6},
}


def _with_column(data: Dataset, name: str, cells: Any) -> Dataset:
    """`cells` are those of the training rows, and then of the test rows."""
    n = len(data.y)
    X, X_test = data.X.assign(**{name: cells[:n]}), data.X_test.assign(**{name: cells[n:]})
    return replace(data, X=X, X_test=X_test)


def _reviews(folder: Path) -> dict[str, tuple[Dataset, list[str]]]:
    """Each set of the kind `text`, without its text; and that."""
    found = {}
    for name, about in json.loads((folder / "datasets.json").read_text()).items():
        if about.get("kind") == "text":
            frame = pd.read_parquet(folder / f"{name}.parquet")
            texts, is_test = frame.pop(about["text"][0]), frame["is_test"]
            found[name] = datasets.from_frame(frame, about), [*texts[~is_test], *texts[is_test]]
    return found


def _default_fit(library: str, data: Dataset, seeds: int, **settings: Any) -> list[float]:
    """The mean loss and seconds."""
    found = []
    for seed in range(seeds):
        estimator = libraries.build(library, data, 2, random_state=seed, **settings)
        taken = seconds(partial(estimator.fit, data.X, data.y))
        found.append([data.loss(libraries.predicted(estimator, data)), taken])
    return np.mean(found, axis=0).tolist()


def columns(folder: Path, parts: list[str], seeds: int, peer: bool) -> list[list]:
    rows = []
    for name, (data, texts) in _reviews(folder).items():
        rng = np.random.default_rng(0)
        words = " ".join(texts).split()
        cases: dict[str, tuple[Any, str | None]] = {}
        if "text" in parts:
            noise = [" ".join(words[w] for w in rng.integers(0, len(words), 30)) for _ in texts]
            cases = {"none": (None, None), "random words": (noise, None), "text": (texts, "text")}
        if "vectors" in parts:
            counts = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
            vectors = TruncatedSVD(_SVD_PARTS, random_state=0).fit_transform(counts)
            cases["SVD"] = list(vectors), "embedding"
        for case, (cells, kind) in cases.items():
            its_data = data if cells is None else _with_column(data, "extra", cells)
            theirs: list = [None, None]
            if kind and peer:
                theirs = _default_fit("catboost", its_data, 1, **{f"{kind}_features": ["extra"]})
            rows.append([name, case, *_default_fit("gpuboost", its_data, seeds), *theirs])
    return rows


def generated(n_rows: int, n_columns: int = 50_000, density: float = 0.001) -> Dataset:
    rng = np.random.default_rng(0)
    each = int(n_columns * density)
    places = rng.integers(0, n_columns // each, (n_rows, each), np.int32)
    places += np.arange(each, dtype=np.int32) * (n_columns // each)
    starts = np.arange(n_rows + 1, dtype=np.int32) * each
    values = rng.random(places.size, np.float32)
    X = scipy.sparse.csr_matrix((values, places.ravel(), starts), (n_rows, n_columns))
    y = X[:, :200] @ rng.normal(size=200) + rng.normal(0, 0.1, n_rows)
    return Dataset("regression", X, y, X[:20_000], y[:20_000], [])


def tf_idf(folder: Path, name: str) -> Dataset:
    data, texts = _reviews(folder)[name]
    X = TfidfVectorizer().fit_transform(texts)
    return replace(data, X=X[: len(data.y)], X_test=X[len(data.y) :], categorical=[])


def _sparse_fit(library: str, make: Any, n_trees: int) -> list[float]:
    """Milliseconds a tree, seconds of the fit and of a prediction, peak MB, and the loss."""
    data = make()
    build = partial(
        libraries.build, library, data, 2, learning_rate=0.1, **_SPARSE_SETTINGS[library]
    )
    build(n_estimators=1).fit(data.X[:2_000], data.y[:2_000]).predict(data.X_test)
    one = seconds(partial(build(n_estimators=1).fit, data.X, data.y))
    model = build(n_estimators=n_trees)
    whole = seconds(partial(model.fit, data.X, data.y))
    began = time.perf_counter()
    predicted = libraries.predicted(model, data)
    predicting = time.perf_counter() - began
    peak = resident_bytes("VmHWM") / 1e6
    return [1e3 * (whole - one) / (n_trees - 1), whole, predicting, peak, data.loss(predicted)]


def sparse(folder: Path, contenders: list[str]) -> list[list]:
    tables = {name: (partial(tf_idf, folder, name), 10 * _TREES) for name in _reviews(folder)}
    tables["100,000 x 50,000"] = partial(generated, 100_000), _TREES
    jobs = [(name, library, *table) for name, table in tables.items() for library in contenders]
    jobs.append(("1,000,000 x 50,000", "gpuboost", partial(generated, 1_000_000), _TREES))
    return [
        [name, library, *in_fresh_process(_sparse_fit, library, *table)]
        for name, library, *table in jobs
    ]


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        required=True,
        help="a folder whose sets of the kind `text` list their `text` column",
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--libraries", nargs="+", default=libraries.installed())
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=report.RESULTS / "wide.json")
    options = parser.parse_args(arguments)
    precompile()
    tables = {
        "columns": (
            ["set", "column", "loss", "seconds", "CatBoost loss", "CatBoost seconds"],
            columns(options.data, options.parts, options.seeds, "catboost" in options.libraries),
        )
    }
    if "sparse" in options.parts:
        contenders = [library for library in options.libraries if library in _SPARSE_SETTINGS]
        header = ["table", "library", "ms a tree", "fit s", "predict s", "peak MB", "loss"]
        tables["sparse"] = header, sparse(options.data, contenders)
    report.save_tables(options.output, tables)


if __name__ == "__main__":
    main()
