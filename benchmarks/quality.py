"""Every library with its default settings: test loss, CPU time and model size."""

import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

from benchmarks import datasets, libraries, report

_FIGURES = ("loss", "cpu_seconds", "bytes")


def measure(folder: Path | None, job: tuple[int, str, str]) -> dict[str, Any]:
    seed, name, library = job
    _load_compiled_code()
    data = datasets.load(name, folder)
    estimator = libraries.build(library, data, threads=1, random_state=seed)
    began = time.process_time()
    estimator.fit(data.X, data.y)
    seconds = time.process_time() - began
    figures = data.loss(libraries.predicted(estimator, data)), seconds
    found = dict(zip(_FIGURES, (*figures, libraries.saved_bytes(estimator)), strict=True))
    return {"set": name, "rows": len(data.y), "library": library, "seed": seed} | found


@cache
def _load_compiled_code() -> None:
    from gpuboost.backends.cpu import CpuBackend
    from gpuboost.devices.known_answers import answers

    answers(CpuBackend(1))


def summary(fits: list[dict[str, Any]]) -> str:
    """Means over the seeds, then geometric means of the ratios to CatBoost."""
    sets, names = ([*dict.fromkeys(fit[key] for fit in fits)] for key in ("set", "library"))

    def mean(name: str, library: str, figure: str) -> float:
        return fmean(f[figure] for f in fits if (f["set"], f["library"]) == (name, library))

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
        header.append("loss over CatBoost's")
        for row, ratio in zip(rows, [*ratios[0], None], strict=True):
            row.append(ratio and f"{ratio:.3f}")
    return report.table(header, rows)


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1, help="fits at once, one thread each")
    parser.add_argument("--output", type=Path, default=report.RESULTS / "quality.json")
    options = parser.parse_args(arguments)
    sets = options.sets or datasets.names(options.data)
    jobs, fits = product(range(options.seeds), sets, libraries.installed()), []
    with ProcessPoolExecutor(options.workers) as workers:
        for fit in workers.map(partial(measure, options.data), jobs):
            fits.append(fit)
            report.save(options.output, {"fits": fits})
    print(summary(fits))


if __name__ == "__main__":
    main()
