"""Learning curves that were taken on other runs than the model's own: its trials and its folds."""

from collections.abc import Iterable, Mapping
from typing import TypedDict


class Curve(TypedDict):
    """An entry of an estimator's `learning_curves_`."""

    trees: list[float]  # for each point, the number of the model's trees that it stands for
    scores: dict[str, list[float]]  # by metric


def curve_of(scores: Mapping[str, Iterable[float]], worth: float) -> Curve:
    """Return the curve of a run, each of whose trees goes as far as `worth` of the model's."""
    logs = {name: [*map(float, log)] for name, log in scores.items()}
    length = max(map(len, logs.values()))
    return Curve(trees=[worth * n_trees for n_trees in range(1, length + 1)], scores=logs)
