"""Every library with its default settings: test loss, CPU time and model size."""

import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean, geometric_mean, median, stdev
from typing import Any

import numpy as np

from benchmarks import datasets, libraries, report
from benchmarks.datasets import Dataset

KINDS = ("ordinary", "time", "groups")
WITH_GROUPS = "gpuboost with groups"
_RESAMPLES = 100
Fits = list[dict[str, Any]]


def measure(folder: Path | None, job: tuple[int, str, str]) -> dict[str, Any] | None:
    seed, name, contender = job
    library = contender.split()[0]
    data = datasets.load(name, folder)
    if contender == WITH_GROUPS and data.groups is None:
        return None
    if library == "gpuboost":
        libraries.load_compiled_code()
    else:
        data = data.with_calendar_parts()
    estimator = libraries.build(library, data, threads=1, random_state=seed)
    began = time.process_time()
    estimator.fit(data.X, data.y, **({"groups": data.groups} if contender == WITH_GROUPS else {}))
    seconds = time.process_time() - began
    predicted = libraries.predicted(estimator, data)
    found = {
        "set": name,
        "kind": data.kind,
        "rows": len(data.y),
        "library": contender,
        "seed": seed,
        "loss": data.loss(predicted),
        "cpu_seconds": seconds,
        "bytes": libraries.saved_bytes(estimator),
    }
    if library == "gpuboost":
        (found["reported"],) = estimator.validation_scores_.values()
    if contender == WITH_GROUPS:
        found["sampling_error"] = _sampling_error(data, predicted)
    return found


def _sampling_error(data: Dataset, predicted: np.ndarray) -> float:
    """The test loss's deviation over resampled entities."""
    rng = np.random.default_rng(0)
    _, entities = np.unique(data.test_groups, return_inverse=True)
    count = entities.max() + 1
    losses = []
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(0, count, count), minlength=count)
        rows = np.repeat(np.arange(len(entities)), times[entities])
        losses.append(replace(data, y_test=data.y_test[rows]).loss(predicted[rows]))
    return stdev(losses)


def _mean(fits: Fits, name: str, library: str, figure: str) -> float:
    return fmean(fit[figure] for fit in fits if (fit["set"], fit["library"]) == (name, library))


def _listed(fits: Fits, key: str) -> list[str]:
    return [*dict.fromkeys(fit[key] for fit in fits)]


def ordinary_summary(fits: Fits) -> str:
    """Means over the seeds, then geometric means and medians of the ratios to CatBoost."""
    sets, names = _listed(fits, "set"), _listed(fits, "library")
    mean = partial(_mean, fits)
    compared = [library for library in ("gpuboost", "catboost") if library in names]
    columns = [(library, "loss", 1.0) for library in names]
    columns += [(library, "cpu_seconds", 1.0) for library in compared]
    columns += [(library, "bytes", 1e6) for library in compared]
    titles = {"loss": "", "cpu_seconds": " CPU s", "bytes": " MB"}
    rows: list[list] = [[s, *(mean(s, n, f) / unit for n, f, unit in columns)] for s in sets]
    header = ["set", *(library + titles[figure] for library, figure, _ in columns)]
    if "catboost" in names:
        ratios = [[mean(s, n, f) / mean(s, "catboost", f) for s in sets] for n, f, _ in columns]
        rows.append(["over CatBoost, geometric mean", *map(geometric_mean, ratios)])
        rows.append(["over CatBoost, median", *map(median, ratios)])
        header.append("loss over CatBoost's")
        for row, ratio in zip(rows, [*ratios[0], None, None], strict=True):
            row.append(ratio and f"{ratio:.3f}")
    return report.table(header, rows)


def dependent_summary(fits: Fits) -> str:
    """Test losses with what gpuboost reported, and its ratio to the better of two peers."""
    names = _listed(fits, "library")
    mean = partial(_mean, fits)
    columns = [(library, "loss") for library in names]
    columns += [(library, "reported") for library in names if library.startswith("gpuboost")]
    if WITH_GROUPS in names:
        columns.append((WITH_GROUPS, "sampling_error"))
    header = ["set", *(f"{library}: {figure}" for library, figure in columns)]
    rows: list[list] = [[s, *(mean(s, *one) for one in columns)] for s in _listed(fits, "set")]
    peers = [peer for peer in ("catboost", "lightgbm") if peer in names]
    if peers and "gpuboost" in names:
        header.append("over the better peer")
        for row in rows:
            best = min(mean(row[0], peer, "loss") for peer in peers)
            row.append(mean(row[0], "gpuboost", "loss") / best)
        overall = geometric_mean(row[-1] for row in rows)
        rows.append(["geometric mean", *[None] * len(columns), overall])
    return report.table(header, rows)


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--libraries", nargs="+", default=libraries.installed())
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1, help="fits at once, one thread each")
    parser.add_argument("--output", type=Path, default=report.RESULTS / "quality.json")
    options = parser.parse_args(arguments)
    sets = options.sets or datasets.names(options.data, options.kinds)
    contenders = list(options.libraries)
    if "gpuboost" in contenders:
        contenders.insert(1, WITH_GROUPS)
    jobs = product(range(options.seeds), sets, contenders)
    fits = []
    with ProcessPoolExecutor(options.workers) as workers:
        for fit in filter(None, workers.map(partial(measure, options.data), jobs)):
            fits.append(fit)
            report.save(options.output, {"fits": fits})
    for kind in _listed(fits, "kind"):
        summary = ordinary_summary if kind == "ordinary" else dependent_summary
        print(summary([fit for fit in fits if fit["kind"] == kind]), end="\n\n")


if __name__ == "__main__":
    main()
