"""Whole fits with large trees: leaf-wise beside LightGBM, and depthwise beside XGBoost.

Each pair has the same trees, rate, bins and regularisation, and splits only on the given columns.
"""

import pickle
from argparse import ArgumentParser
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import datasets, libraries, report
from benchmarks.memory import peak_growth
from benchmarks.shapes import SHAPES, generate
from benchmarks.timing import in_fresh_process, seconds

COMMON = {"learning_rate": 0.3, "reg_lambda": 1.0, "max_bin": 255}
OURS = {
    "boosting_type": "plain",
    "rotated_splits": False,
    "max_ctr_complexity": 1,
    "subsample": 1.0,
    "colsample_bytree": 1.0,
    "colsample_bylevel": 1.0,
    "random_strength": 0.0,
    "shrink_to_parent": False,
}
Contest = dict[str, dict[str, Any]]  # the settings of gpuboost, and then of its peer


def leaf_wise(n_leaves: int) -> Contest:
    ours = OURS | {"max_leaves": n_leaves, "min_samples_leaf": 20, "min_child_weight": 1e-3}
    return {"gpuboost": ours, "lightgbm": {"num_leaves": n_leaves}}


def depthwise(depth: int) -> Contest:
    ours = OURS | {"grow_policy": "depthwise", "min_samples_leaf": 1, "min_child_weight": 1.0}
    return {"gpuboost": ours | {"max_depth": depth}, "xgboost": {"max_depth": depth}}


def measure(library: str, settings: dict, path: Path, threads: int, repeats: int) -> list[float]:
    """Return the seconds of a fit, its test loss, and how many MB it grew the process by."""
    data = pickle.loads(path.read_bytes())
    warm_up = libraries.build(library, data, threads, **settings | {"n_estimators": 1})
    warm_up.fit(data.X[:10_000], data.y[:10_000])
    estimator = libraries.build(library, data, threads, **settings)
    with peak_growth(on_device=False) as memory:
        first = seconds(lambda: estimator.fit(data.X, data.y))
    taken = seconds(lambda: estimator.fit(data.X, data.y), repeats) if repeats else first
    return [taken, data.loss(libraries.predicted(estimator, data)), max(memory) / 1e6]


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the generated table")
    parser.add_argument("--leaves", type=int, nargs="*", default=[255, 1_023])
    parser.add_argument("--depths", type=int, nargs="*", default=[8, 12, 16])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--trees", type=int, default=45)
    parser.add_argument("--repeats", type=int, default=3, help="0 times the first fit alone")
    parser.add_argument("--output", type=Path, default=report.RESULTS / "trees.json")
    options = parser.parse_args(arguments)
    if options.data:
        names = options.sets or datasets.names(options.data)
        tables = {name: datasets.load(name, options.data) for name in names}
    else:
        tables = {f"{options.rows:,} x 28": generate(SHAPES["tall"], options.rows)}
    contests = {f"{n:,} leaves": leaf_wise(n) for n in options.leaves}
    contests |= {f"depth {depth}": depthwise(depth) for depth in options.depths}
    common, rows = COMMON | {"n_estimators": options.trees}, []
    with TemporaryDirectory() as folder:
        path = Path(folder, "data")
        for table, data in tables.items():
            path.write_bytes(pickle.dumps(data))
            for (shape, contest), threads in product(contests.items(), options.threads):
                (our_s, our_loss, our_mb), (s, loss, mb) = (
                    in_fresh_process(measure, name, common | own, path, threads, options.repeats)
                    for name, own in contest.items()
                )
                rows.append(
                    [table, shape, threads, our_s, s, s / our_s, our_loss, loss, our_mb, mb]
                )
    header = ["table", "tree", "threads", "s", "peer s", "times as fast", "loss", "peer loss"]
    report.save_tables(options.output, {"fits": ([*header, "MB", "peer MB"], rows)})


if __name__ == "__main__":
    main()
