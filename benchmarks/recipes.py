"""Calls of other libraries, each beside its translation into gpuboost's names."""

from argparse import ArgumentParser
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks import datasets, libraries, report


class Recipe(NamedTuple):
    library: str
    theirs: dict[str, Any]
    ours: dict[str, Any]  # the same call, renamed as the errors say
    their_defaults: dict[str, Any]  # what else makes gpuboost grow trees as that library does


_PLAIN_TREES = {
    "colsample_bylevel": 1.0,
    "random_strength": 0,
    "rotated_splits": False,
    "max_ctr_complexity": 1,
    "shrink_to_parent": False,
}
_LIGHTGBM = _PLAIN_TREES | {
    "max_leaves": 31,
    "min_samples_leaf": 20,
    "min_child_weight": 1e-3,
    "reg_lambda": 0,
    "subsample": 1.0,
    "colsample_bytree": 1.0,
}
_XGBOOST = _PLAIN_TREES | {
    "grow_policy": "depthwise",
    "min_child_weight": 1,
    "min_samples_leaf": 1,
    "reg_lambda": 1,
}
_CATBOOST = {
    "grow_policy": "symmetric",
    "score_function": "cosine",
    "subsample": 0.8,
    "colsample_bylevel": 1.0,
    "random_strength": 1,
    "rotated_splits": False,
    "shrink_to_parent": False,
}
_TUTORIAL = {"n_estimators": 100, "learning_rate": 0.1}
_TUNED = {"n_estimators": 300, "learning_rate": 0.05, "subsample": 0.8, "colsample_bytree": 0.8}
RECIPES = {
    "LightGBM's defaults": Recipe("lightgbm", {}, _TUTORIAL, _LIGHTGBM),
    "LightGBM, tuned": Recipe(
        "lightgbm",
        _TUNED | {"num_leaves": 63, "min_child_samples": 50, "subsample_freq": 1, "reg_alpha": 0.1},
        _TUNED | {"max_leaves": 63, "min_samples_leaf": 50, "reg_alpha": 0.1},
        _LIGHTGBM,
    ),
    "XGBoost, tuned": Recipe(
        "xgboost",
        _TUNED | {"max_depth": 6, "min_child_weight": 5, "gamma": 0.1},
        _TUNED | {"max_depth": 6, "min_child_weight": 5, "min_split_gain": 0.1},
        _XGBOOST,
    ),
    "CatBoost, tuned": Recipe(
        "catboost",
        {"iterations": 300, "learning_rate": 0.1, "depth": 6, "l2_leaf_reg": 3},
        {"n_estimators": 300, "learning_rate": 0.1, "max_depth": 6, "reg_lambda": 3},
        _CATBOOST,
    ),
}


def losses(recipe: Recipe, data: datasets.Dataset, threads: int) -> list[float]:
    """Return the test loss of the peer, of the renamed call, and of that with their defaults."""
    calls = [
        (recipe.library, recipe.theirs),
        ("gpuboost", recipe.ours),
        ("gpuboost", recipe.their_defaults | recipe.ours),
    ]
    fits = (libraries.build(name, data, threads, **its).fit(data.X, data.y) for name, its in calls)
    return [data.loss(libraries.predicted(one, data)) for one in fits]


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    parser.add_argument("--threads", type=int, default=-1)
    parser.add_argument("--output", type=Path, default=report.RESULTS / "recipes.json")
    options = parser.parse_args(arguments)
    names = options.sets or datasets.names(options.data)
    tables = {name: datasets.load(name, options.data) for name in names}
    rows, means = [], []
    for title, recipe in RECIPES.items():
        if recipe.library in libraries.installed():
            found = {name: losses(recipe, data, options.threads) for name, data in tables.items()}
            rows += [[title, name, *its] for name, its in found.items()]
            ratios = [[its[k] / its[0] for its in found.values()] for k in (1, 2)]
            means.append([title, *(f(one) for one in ratios for f in (geometric_mean, max))])
    ports = ["renamed", "with their defaults"]
    summary = [f"{port}, {figure}" for port in ports for figure in ("mean", "worst")]
    report.save_tables(
        options.output,
        {
            "losses": (["recipe", "set", "peer", *ports], rows),
            "over the peer": (["recipe", *summary], means),
        },
    )


if __name__ == "__main__":
    main()
