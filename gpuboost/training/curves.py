"""Learning curves that come from a fit's trials and folds, and not from its final model."""

from collections.abc import Iterable, Mapping
from typing import TypedDict


class Curve(TypedDict):
    """An entry of an estimator's `learning_curves_`."""

    trees: list[float]  # for each point, the number of the model's trees that it stands for
    scores: dict[str, list[float]]  # by metric


def curve_of(scores: Mapping[str, Iterable[float]], worth: float) -> Curve:
    """Return a run's curve. Its learning rate is `worth` times that of the final model."""
    logs = {name: [*map(float, log)] for name, log in scores.items()}
    length = max(map(len, logs.values()))
    return Curve(trees=[worth * n_trees for n_trees in range(1, length + 1)], scores=logs)
