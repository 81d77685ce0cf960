"""Default models as C, beside CatBoost's as C++: their size, compile time and speed at -O2."""

import math
import subprocess
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import datasets, report, trained
from benchmarks.datasets import Dataset
from benchmarks.timing import seconds

_DRIVER = Path(__file__).with_suffix(".cpp")
_ROWS = 2_000
_HEADER = [
    *("data", "library", "trees", "source MB", "compile s", "program MB"),
    *("microseconds a row", "process to first prediction ms"),
]


def _export(library: str, estimator: Any, data: Dataset, folder: Path) -> tuple[Path, list[str]]:
    """Write the model, and return its source and the command that compiles it."""
    if library == "gpuboost":
        estimator.model_.export_c(folder / "ours.c")
        return folder / "ours.c", ["gcc", "-std=c99"]
    from catboost import Pool

    pool = Pool(data.X, data.y, cat_features=data.categorical)
    source = folder / "theirs.cpp"
    estimator.save_model(str(source), "cpp", pool=pool)
    # GCC takes minutes to optimise the constructor that fills the tables, which runs only once.
    unoptimised = '__attribute__((optimize("O0"))) CatboostModel() {}'
    source.write_text(source.read_text().replace("CatboostModel() = default;", unoptimised))
    return source, ["g++", "-std=c++14"]


def measure(library: str, estimator: Any, data: Dataset, folder: Path) -> list[float | None]:
    X = data.X_test[:_ROWS]
    numeric = [name for name in X if name not in data.categorical]
    strings = [name for name in X if name in data.categorical]
    cells = X[numeric + strings].to_numpy(object).ravel()
    (folder / "rows.txt").write_text("".join(f"{cell}\n" for cell in cells))
    source, compiler = _export(library, estimator, data, folder)
    run = partial(subprocess.check_output, cwd=folder, text=True)
    compiling = seconds(partial(run, [*compiler, "-O2", "-c", source, "-o", "model.o"]))
    sizes = [f"-DN_ROWS={len(X)}", f"-DN_NUMBERS={len(numeric)}", f"-DN_STRINGS={len(strings)}"]
    run(["g++", "-O2", "-I.", f"-D{library.upper()}", *sizes, _DRIVER, "model.o"])
    a_row, total = map(float, run(["./a.out"]).split())
    if library == "gpuboost":
        n_trees, expected = estimator.n_estimators_, estimator.predict_raw(X)
        assert math.isclose(total, expected.reshape(len(X), -1)[:, 0].sum(), rel_tol=1e-9)
        first = seconds(partial(run, ["./a.out", "first"]), 21) * 1e3
    else:  # whose start would show its unoptimised constructor
        n_trees, first = estimator.tree_count_, None
    source_size, size = (path.stat().st_size / 1e6 for path in (source, folder / "a.out"))
    return [n_trees, source_size, compiling, size, a_row * 1e6, first]


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    trained.add_arguments(parser)
    parser.add_argument("--libraries", nargs="+", default=["gpuboost", "catboost"])
    parser.add_argument("--output", type=Path, default=report.RESULTS / "exported.json")
    options = parser.parse_args(arguments)
    rows = []
    for name in options.sets or datasets.names(options.data):
        data = datasets.load(name, options.data)
        for library in options.libraries:
            estimator = trained.default_model(library, name, data, options)
            with TemporaryDirectory() as folder:
                rows.append([name, library, *measure(library, estimator, data, Path(folder))])
    report.save_tables(options.output, {"exported": (_HEADER, rows)})


if __name__ == "__main__":
    main()
