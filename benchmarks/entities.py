"""Tables of stores, products and people, tested both on known entities and on new ones."""

import warnings
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import dependent, libraries, report
from benchmarks.datasets import Dataset

_TEST_ROWS = 2_000


class Cases(NamedTuple):
    """The same training rows with two test sets."""

    known: Dataset
    new: Dataset


def _cases(task: str, X: pd.DataFrame, y: np.ndarray, ids: np.ndarray, role: np.ndarray) -> Cases:
    """`role` is 0 for a training row, 1 for a test row of a known entity, and 2 of a new one."""
    categorical = [*X.select_dtypes(exclude="number")]
    X, train = X.astype(dict.fromkeys(categorical, "category")), role == 0
    tests = (
        Dataset(task, X[train], y[train], X[test], y[test], categorical, groups=ids[train])
        for test in (role == 1, role == 2)
    )
    return Cases(*tests)


def _with_tests(train: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return every row's entity and role. Known entities have even ids, and new ones odd."""
    known, new = rng.choice(train, (2, _TEST_ROWS))
    role = np.repeat([0, 1, 2], [len(train), _TEST_ROWS, _TEST_ROWS])
    return np.concatenate([2 * train, 2 * known, 2 * new + 1]), role


def stores(rng: np.random.Generator, n_stores: int = 100, n_rows: int = 4_000) -> Cases:
    """Sorted by a store's number. Each store has its own level and slope."""
    ids, role = _with_tests(np.arange(n_rows) * n_stores // n_rows, rng)
    level, slope = rng.normal([[0], [1]], [[2.5], [1]], (2, 2 * n_stores))
    X = pd.DataFrame(rng.normal(size=(len(ids), 3)), columns=[*"abc"]).assign(store=ids)
    y = level[ids] + slope[ids] * X["a"] + X["b"] + rng.normal(0, 0.5, len(ids))
    return _cases("regression", X, y.to_numpy(), ids, role)


def products(rng: np.random.Generator, n_products: int = 800, n_rows: int = 6_000) -> Cases:
    """Orders in a random order. A product's columns and price never change."""
    ids, role = _with_tests(rng.integers(0, n_products, n_rows), rng)
    n = 2 * n_products
    weight, size = rng.lognormal(size=n).round(2), rng.integers(1, 40, n)
    own = {"weight": weight, "size": size, "brand": rng.integers(0, 30, n).astype(str)}
    X = pd.DataFrame(own | {"rating": rng.uniform(1, 5, n).round(1)})
    price = 30 + 2 * np.log(weight) + 0.1 * size + rng.normal(0, 10, n)
    return _cases("regression", X.iloc[ids], price[ids], ids, role)


def customers(rng: np.random.Generator, n_customers: int = 1_000, n_rows: int = 4_000) -> Cases:
    """A customer's rows are scattered, and repeat four columns and the label."""
    ids, role = _with_tests(rng.permutation(n_rows) % n_customers, rng)
    own = rng.normal(size=(2 * n_customers, 4))
    label = own[:, 0] + rng.logistic(size=len(own)) > 0
    X = pd.DataFrame(own[ids], columns=[*"abcd"]).assign(basket=rng.random(len(ids)))
    return _cases("binary", X, label[ids].astype(int), ids, role)


def rand_hie(rng: np.random.Generator) -> Cases:
    X, _ = dependent.load("RandHIE")
    y, ids, is_new = (X.pop(name).to_numpy() for name in ("target", "group", "is_test"))
    role = np.where(is_new, 2, rng.random(len(X)) < 0.2)
    return _cases("binary", X, y.astype(int), ids, role)


TABLES: dict[str, Callable[[np.random.Generator], Cases]] = {
    "100 stores": stores,
    "800 products": products,
    "1,000 customers": customers,
    "RandHIE": rand_hie,
    "25 stores": lambda rng: stores(rng, 25, 2_500),
    "600 stores": lambda rng: stores(rng, 600, 15_000),
    "150 products": lambda rng: products(rng, 150, 1_500),
    "2,500 customers": lambda rng: customers(rng, 2_500, 25_000),
}


def measure(cases: Cases, peers: list[str]) -> dict[str, Any]:
    """Return each contender's test loss on known entities and on new ones."""
    data = cases.known

    def fitted(library: str, groups: np.ndarray | None = None, **parameters: Any) -> Any:
        estimator = libraries.build(library, data, threads=1, **parameters)
        return estimator.fit(data.X, data.y, **({} if groups is None else {"groups": groups}))

    def losses(*by_case: Any) -> list[float]:
        pairs = zip(by_case, cases, strict=True)
        return [case.loss(libraries.predicted(estimator, case)) for estimator, case in pairs]

    found = {}
    for library in ("gpuboost", *peers):
        estimator = fitted(library)
        found[library] = losses(estimator, estimator)
    declared = fitted("gpuboost", validation_split="random"), fitted("gpuboost", data.groups)
    return found | {"gpuboost, declared": losses(*declared)}


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=[*TABLES])
    parser.add_argument("--peers", nargs="*", default=libraries.installed(("catboost", "lightgbm")))
    parser.add_argument("--output", type=Path, default=report.RESULTS / "entities.json")
    options = parser.parse_args(arguments)
    found = {}
    for name in options.tables:
        with warnings.catch_warnings(action="ignore"):
            found[name] = measure(TABLES[name](np.random.default_rng(7)), options.peers)
        report.save(options.output, {"losses": found})
    rows = []
    for name, by_contender in found.items():
        for case, label in enumerate(Cases._fields):
            rows.append([name, label, *(losses[case] for losses in by_contender.values())])
    print(report.table(["table", "entities", *by_contender], rows))


if __name__ == "__main__":
    main()
