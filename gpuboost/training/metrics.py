"""The metrics that a user may ask for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import SupportsFloat

from gpuboost.boosting.custom import LossChange
from gpuboost.boosting.evaluation import WEIGHTED, OwnMetric
from gpuboost.boosting.losses import Custom, Loss
from gpuboost.boosting.metrics import offered_metrics
from gpuboost.boosting.problem import Problem
from gpuboost.runtime.declarations import Array


@dataclass(frozen=True)
class CustomMetric:
    """`function(y, raw, weights) -> float`, called with the device's arrays after each tree.

    `raw` is the output before the link, and `weights` is None if the set has none.
    """

    name: str
    function: Callable[[Array, Array, Array | None], SupportsFloat]
    greater_is_better: bool = False


def check_metric(metric: object, loss: Loss) -> None:
    offered = offered_metrics(loss)
    if isinstance(metric, CustomMetric):
        return
    if (
        isinstance(metric, str)
        and metric != "ndcg@K"
        and re.sub(r"@[1-9]\d{0,5}$", "@K", metric) in offered
    ):
        return
    raise ValueError(
        f"eval_metric={metric!r} does not fit this task and loss; choose from {offered}, "
        "or pass a CustomMetric."
    )


def logged_metrics(
    wanted: Sequence[str | OwnMetric], problem: Problem, deciding: bool
) -> list[str | OwnMetric]:
    """If the last is `deciding` in the name of the loss, it must be the loss that is trained."""
    loss, metrics = problem.loss, list(wanted) or [problem.loss.metric]
    if problem.class_factors is not None and metrics[-1] == loss.metric:
        metrics.append(WEIGHTED + loss.metric)
    if isinstance(loss, Custom) and deciding and not wanted:
        metrics.append(LossChange(loss.function, problem))
    return metrics
