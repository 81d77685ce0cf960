"""The metrics that a user may ask for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import SupportsFloat

from gpuboost import other_libraries
from gpuboost.backends.protocol import Backend
from gpuboost.metrics.builtin import METRIC_NAMES, SCALED, offered_metrics
from gpuboost.metrics.concordance import concordance
from gpuboost.metrics.kinds import WEIGHTED, HostMetric, OwnMetric
from gpuboost.metrics.scikit_learn import ScikitLearnMetric
from gpuboost.problem.losses import Loss
from gpuboost.problem.problem import Problem
from gpuboost.problem.user_functions import LossChange, UserFunction
from gpuboost.runtime.declarations import Array


@dataclass(frozen=True)
class CustomMetric:
    """`function(y, raw, weights) -> float`, called with the device's arrays after each tree.

    `raw` is the output before the link, and `weights` is None if the set has none.
    """

    name: str
    function: Callable[[Array, Array, Array | None], SupportsFloat]
    greater_is_better: bool = False


AnyMetric = str | CustomMetric | ScikitLearnMetric


def read_metric(given: object) -> AnyMetric:
    """Check one entry of `eval_metric`, and return it as a name or as an object."""
    if isinstance(given, str):
        name = given.lower()
        return name if name in METRIC_NAMES else ScikitLearnMetric.by_name(name) or name
    if isinstance(given, CustomMetric):
        return given
    if callable(given):
        return ScikitLearnMetric(given)
    raise ValueError(
        f"eval_metric must be a name, a metric or scorer of scikit-learn, a CustomMetric, or a "
        f"list of those; got {given!r}."
    )


def name_of(metric: AnyMetric) -> str:
    """Return the name under which a metric is logged."""
    return metric if isinstance(metric, str) else metric.name


def check_metric(metric: AnyMetric, loss: Loss) -> None:
    """Raise if a metric does not suit the loss, and list those that do."""
    offered = offered_metrics(loss)
    if isinstance(metric, ScikitLearnMetric) and loss.ranks:
        raise ValueError(
            f"The eval_metric {metric.name} would ignore the queries. Choose from {offered}."
        )
    if not isinstance(metric, str) or re.sub(r"@[1-9]\d{0,5}$", "@K", metric) in offered:
        return
    ours = other_libraries.choice("eval_metric", metric)
    raise ValueError(
        f"eval_metric={metric!r} does not fit this task and loss.{ours} "
        f"Choose from {offered}, or pass a metric of scikit-learn or a CustomMetric."
    )


def logged_metrics(
    wanted: Sequence[AnyMetric], problem: Problem, backend: Backend, deciding: bool
) -> list[str | OwnMetric]:
    """Return the metrics to log: those that are wanted, or else that of the loss.

    The last one decides early stopping and trials. So the loss is added once more where the trained
    one differs from the plain one: by class weights or, if `deciding`, by scale or as a user's own.
    """
    loss = problem.loss
    metrics = [_ready(metric, problem) for metric in wanted] or [loss.metric]
    if problem.class_factors is not None and metrics[-1] == loss.metric:
        metrics.append(WEIGHTED + loss.metric)
    if deciding and not wanted:
        if loss.function is not None:
            metrics.append(LossChange(UserFunction(loss.function, backend), problem))
        elif len(set(problem.units.target_scale.tolist())) > 1:
            metrics.append(SCALED + loss.metric)  # or the target with the largest unit would decide
    return metrics


def _ready(metric: AnyMetric, problem: Problem) -> str | OwnMetric:
    if isinstance(metric, ScikitLearnMetric):
        function = metric.on_raw(problem.loss.link, problem.classes)
        return HostMetric(metric.name, function, metric.greater_is_better)
    if metric == "concordance":
        return HostMetric("concordance", concordance, greater_is_better=True)
    return metric
