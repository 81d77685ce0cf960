"""Each library's model of a real data set, which benchmarks of prediction may share."""

import pickle
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from benchmarks import datasets, libraries
from benchmarks.datasets import Dataset


def add_arguments(parser: ArgumentParser) -> None:
    datasets.add_arguments(parser)
    parser.add_argument(
        "--models", type=Path, help="a folder that keeps the fitted models for later runs"
    )


def default_model(library: str, name: str, data: Dataset, options: Namespace) -> Any:
    """Return a fitted estimator with default settings."""
    path = options.models / f"{name}-{library}.pickle" if options.models else None
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    estimator = libraries.build(library, data, -1).fit(data.X, data.y)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(estimator))
    return estimator
