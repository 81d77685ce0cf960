"""Training speed beside the installed peers, with the same data, depth, bins and rate."""

import os
import pickle
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import libraries, report
from benchmarks.datasets import Dataset
from benchmarks.memory import peak_growth
from benchmarks.shapes import SHAPES, generate
from benchmarks.timing import in_fresh_process, seconds
from gpuboost.devices.inventory import inventory

COMMON = {"max_depth": 6, "max_bin": 255, "learning_rate": 0.1}
OURS = {"colsample_bylevel": 1.0, "rotated_splits": False, "max_ctr_complexity": 1}
_SYMMETRIC = {"boosting_type": "plain", "grow_policy": "symmetric"}
_CATBOOST = {"bootstrap_type": "No", "leaf_estimation_iterations": 1, "max_ctr_complexity": 1}
CONTENDERS: dict[str, dict[str, Any]] = {
    "gpuboost": OURS | _SYMMETRIC,
    "gpuboost depthwise": OURS | {"boosting_type": "plain", "grow_policy": "depthwise"},
    "gpuboost ordered": OURS | {"boosting_type": "ordered"},
    "gpuboost combinations": OURS | _SYMMETRIC | {"max_ctr_complexity": 4},
    "xgboost": {},
    "lightgbm": {"num_leaves": 64},
    "catboost": _CATBOOST | {"boosting_type": "Plain"},
    "catboost ordered": _CATBOOST | {"boosting_type": "Ordered"},
    "catboost combinations": _CATBOOST | {"boosting_type": "Plain", "max_ctr_complexity": 4},
}


def measure(name: str, path: Path, device: str, threads: int, trees: int, repeats: int) -> dict:
    """A tree's time is the difference between fits of `trees` and of one tree, over the trees."""
    library = name.split()[0]
    data = pickle.loads(path.read_bytes())

    def estimator(n: int) -> Any:
        settings = COMMON | CONTENDERS[name] | {"n_estimators": n}
        return libraries.build(library, data, threads, device, **settings)

    estimator(2).fit(data.X[:2_000], data.y[:2_000])
    whole, single = estimator(trees), estimator(1)
    with peak_growth(device != "cpu") as memory:
        estimator(3).fit(data.X, data.y)
    first = seconds(lambda: single.fit(data.X, data.y), repeats)
    fit = seconds(lambda: whole.fit(data.X, data.y), repeats)
    counts = sorted({max(1, trees * tenth // 10) for tenth in range(1, 11)})
    losses = libraries.staged_losses(library, whole, data, counts)
    return {
        "ms_a_tree": 1e3 * (fit - first) / (trees - 1),
        "one_tree_fit_s": first,
        "fit_s": fit,
        "peak_mb": max(memory) / 1e6,
        "loss": losses[-1],
        "losses": dict(zip(counts, losses, strict=True)),
    }


def contest(data: Dataset, options: Namespace, threads: int) -> dict[str, dict]:
    results = {}
    with TemporaryDirectory() as folder:
        path = Path(folder, "data")
        path.write_bytes(pickle.dumps(data))
        for name in options.contenders:
            applies = data.categorical or "combinations" not in name
            if applies and libraries.installed((name.split()[0],)):
                run = name, path, options.device, threads, options.trees, options.repeats
                try:
                    results[name] = in_fresh_process(measure, *run)
                except Exception as error:  # a peer may refuse a task, or lack GPU support
                    results[name] = {"error": str(error).strip()[:200]}
    _add_time_to_best_peer(results)
    return results


def _add_time_to_best_peer(results: dict[str, dict]) -> None:
    finished = {name: one for name, one in results.items() if "loss" in one}
    peers = [one["loss"] for name, one in finished.items() if not name.startswith("gpuboost")]
    for one in finished.values():
        enough = [n for n, loss in one.pop("losses").items() if peers and loss <= min(peers)]
        trees_s = (min(enough, default=1) - 1) * one["ms_a_tree"] / 1e3
        one["s_to_best_peer_loss"] = one["one_tree_fit_s"] + trees_s if enough else None


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if inventory().cards else "cpu")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=[*SHAPES])
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=[*CONTENDERS])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rows", type=int, help="in place of each shape's own")
    parser.add_argument("--trees", type=int, help="by default 1,000 on a GPU and 30 on the CPU")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--output", type=Path, help="JSON; the chart is drawn beside it")
    options = parser.parse_args(arguments)
    on_cpu = options.device == "cpu"
    options.trees = options.trees or (30 if on_cpu else 1_000)
    output = options.output or report.RESULTS / f"speed-{options.device}.json"
    hardware = f"CPU, {options.threads} thread(s)" if on_cpu else inventory().cards[0].name
    shapes = {}
    for name in options.shapes:
        shape = SHAPES[name]
        rows = options.rows or (shape.cpu_rows if on_cpu else shape.rows)
        label = f"{name}: {rows:,} x {shape.numeric + shape.categorical:,}"
        shapes[label] = contest(generate(shape, rows), options, options.threads)
        report.save(output, {"hardware": hardware, "trees": options.trees, "shapes": shapes})
        header = [*dict.fromkeys(key for one in shapes[label].values() for key in one)]
        lines = ([who, *map(one.get, header)] for who, one in shapes[label].items())
        print(report.table([label, *header], lines), end="\n\n", flush=True)
    if libraries.installed(("matplotlib",)):
        from benchmarks.chart import draw

        draw(shapes, hardware, output.with_suffix(".png"))


if __name__ == "__main__":
    main()
