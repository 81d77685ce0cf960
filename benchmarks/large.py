"""Default fits of large tables, beside LightGBM with 255 leaves, rate 0.1 and early stopping."""

import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import datasets, libraries, report
from benchmarks.datasets import Dataset

LIGHTGBM = {"num_leaves": 255, "learning_rate": 0.1, "n_estimators": 10_000}
PATIENCE = 50  # trees, on a tenth of the training rows


def fit_lightgbm(data: Dataset, threads: int) -> Any:
    estimator = libraries.build(
        "lightgbm", data, threads, **LIGHTGBM, early_stopping_round=PATIENCE
    )
    held = np.random.default_rng(0).permutation(len(data.y)) % 10 == 0
    return estimator.fit(data.X[~held], data.y[~held], eval_set=[(data.X[held], data.y[held])])


def measure(data: Dataset, threads: int) -> dict[str, Any]:
    began = time.perf_counter()
    ours = libraries.build("gpuboost", data, threads).fit(data.X, data.y)
    between = time.perf_counter()
    peer = fit_lightgbm(data, threads)
    ended = time.perf_counter()
    chosen = ours.params_
    shape = f"{chosen['grow_policy']}, depth {chosen['max_depth']}"
    if chosen["grow_policy"] == "lossguide":
        shape = f"{chosen['max_leaves']} leaves"
    return {
        "rows": len(data.y),
        "gpuboost loss": data.loss(libraries.predicted(ours, data)),
        "LightGBM loss": data.loss(libraries.predicted(peer, data)),
        "gpuboost seconds": between - began,
        "LightGBM seconds": ended - between,
        "gpuboost trees": f"{chosen['n_estimators']} at {chosen['learning_rate']}, {shape}",
        "LightGBM trees": peer.best_iteration_,
    }


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--output", type=Path, default=report.RESULTS / "large.json")
    options = parser.parse_args(arguments)
    sets = options.sets or (datasets.names(options.data) if options.data else datasets.LARGE)
    libraries.load_compiled_code()
    fits = []
    for name in sets:
        fits.append({"set": name} | measure(datasets.load(name, options.data), options.threads))
        report.save(options.output, {"threads": options.threads, "fits": fits})
    print(report.table([*fits[0]], [[*fit.values()] for fit in fits]))


if __name__ == "__main__":
    main()
