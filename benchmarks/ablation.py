"""What each part of the algorithm is worth: test loss with one change, over the default fit's."""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from benchmarks import datasets, libraries, report
from benchmarks.datasets import Dataset
from gpuboost import OrderedTargetEncoder

CHANGES: dict[str, dict[str, Any]] = {
    "plain": {"boosting_type": "plain"},
    "ordered, gain": {"boosting_type": "ordered", "score_function": "gain"},
    "ordered, cosine": {"boosting_type": "ordered", "score_function": "cosine"},
    "depthwise": {"grow_policy": "depthwise"},
    "no combinations": {"max_ctr_complexity": 1},
    "no rotation": {"rotated_splits": False},
}
STATISTICS = ("ordered", "greedy", "leave-one-out")


def encoded(data: Dataset, statistic: str) -> Dataset:
    """Each categorical column replaced by one target statistic, so that only its kind differs."""
    encoder = OrderedTargetEncoder(device="cpu")
    columns = data.categorical
    train = encoder.fit_transform(data.X[columns], data.y)
    if statistic != "ordered":
        train = encoder.transform(data.X[columns])
    if statistic == "leave-one-out":
        counts = np.column_stack([data.X.groupby(c)[c].transform("size") for c in columns])
        others_sum = train * (counts + encoder.smooth) - data.y[:, None]
        train = others_sum / (counts - 1 + encoder.smooth)
    pairs = (data.X, train), (data.X_test, encoder.transform(data.X_test[columns]))
    X, X_test = (frame.assign(**dict(zip(columns, new.T, strict=True))) for frame, new in pairs)
    return replace(data, X=X, X_test=X_test, categorical=[])


def measure(data: Dataset, threads: int) -> dict[str, float]:
    """The trees and the rate stay as the default fit chose them."""

    def fitted(table: Dataset, settings: dict[str, Any]) -> tuple[Any, float]:
        estimator = libraries.build("gpuboost", table, threads, **settings).fit(table.X, table.y)
        return estimator.params_, table.loss(libraries.predicted(estimator, table))

    chosen, usual = fitted(data, {})
    losses = {"default": usual}
    for name, change in CHANGES.items():
        if name != "no combinations" or data.categorical:
            losses[name] = usual if chosen | change == chosen else fitted(data, chosen | change)[1]
    if data.categorical and data.task != "multiclass":
        for statistic in STATISTICS:
            losses[f"{statistic} statistic alone"] = fitted(encoded(data, statistic), chosen)[1]
    return losses


def summary(results: dict[str, dict[str, float]]) -> str:
    rows = []
    for change in dict.fromkeys(name for losses in results.values() for name in losses):
        ratios = {s: one[change] / one["default"] for s, one in results.items() if change in one}
        ends = [f"{ratios[s]:.3f} {s}" for s in sorted(ratios, key=ratios.__getitem__)]
        rows.append([change, len(ratios), geometric_mean(ratios.values()), ends[0], ends[-1]])
    return report.table(["change", "sets", "geometric mean", "best", "worst"], rows[1:])


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    parser.add_argument("--threads", type=int, default=-1)
    parser.add_argument("--output", type=Path, default=report.RESULTS / "ablation.json")
    options = parser.parse_args(arguments)
    sets = options.sets or datasets.names(options.data)
    results = {s: measure(datasets.load(s, options.data), options.threads) for s in sets}
    report.save(options.output, {"losses": results})
    print(summary(results))


if __name__ == "__main__":
    main()
