"""The call in every tutorial, 100 trees at rate 0.1, beside LightGBM: test loss and CPU time."""

import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks import datasets, libraries, report
from benchmarks.datasets import Dataset

SHORT = {"n_estimators": 100, "learning_rate": 0.1}


def measure(data: Dataset) -> dict[str, Any]:
    found: dict[str, Any] = {"rows": len(data.y)}
    for library in ("gpuboost", "LightGBM"):
        estimator = libraries.build(library.lower(), data, threads=1, **SHORT)
        began = time.process_time()
        estimator.fit(data.X, data.y)
        found[f"{library} CPU s"] = time.process_time() - began
        found[f"{library} loss"] = data.loss(libraries.predicted(estimator, data))
    return found | {"ratio of losses": found["gpuboost loss"] / found["LightGBM loss"]}


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    parser.add_argument("--output", type=Path, default=report.RESULTS / "short.json")
    options = parser.parse_args(arguments)
    libraries.load_compiled_code()
    sets = options.sets or datasets.names(options.data)
    fits = [{"set": name} | measure(datasets.load(name, options.data)) for name in sets]
    report.save(options.output, {"settings": SHORT, "fits": fits})
    print(report.table([*fits[0]], [[*fit.values()] for fit in fits]))
    ratios = [fit["ratio of losses"] for fit in fits]
    print(f"Ratio of losses: geometric mean {geometric_mean(ratios):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
