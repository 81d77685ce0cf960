"""Metrics: which sums the device takes for each, and how they become one number."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from gpuboost.backends.structs import Measure
from gpuboost.boosting import losses
from gpuboost.boosting.problem import Problem
from gpuboost.boosting.rows import ideal_gains
from gpuboost.dataset.examples import Examples
from gpuboost.model.links import Link
from gpuboost.runtime.arithmetic import log, raised


class Sum(NamedTuple):
    measure: Measure
    parameters: np.ndarray  # one for each sum taken; for NDCG, one for each query


class Metric(NamedTuple):
    sums: list[Sum]
    finish: Callable[..., float]  # of one array of weighted means for each entry of `sums`
    greater_is_better: bool = False


def _average(values: Collection[float]) -> float:
    return math.fsum(values) / len(values)


def _width(problem: Problem) -> int:
    return 1 if problem.loss.link == Link.GAUSSIAN else problem.loss.n_outputs


def _by_target(
    problem: Problem, measure: Measure, parameters: np.ndarray | float = 0.0
) -> tuple[list[Sum], np.ndarray]:
    """A sum for each output that predicts a target, and that target's scale."""
    width = _width(problem)
    sums = [Sum(measure, np.resize(np.asarray(parameters, np.float64), width))]
    return sums, np.resize(problem.units.target_scale, width)


def _rmse(problem: Problem, rows: Examples) -> Metric:
    sums, scale = _by_target(problem, Measure.SQUARED)
    return Metric(sums, lambda squares: _average(np.sqrt(squares) * scale))


def _mae(problem: Problem, rows: Examples) -> Metric:
    sums, scale = _by_target(problem, Measure.ABSOLUTE)
    return Metric(sums, lambda errors: _average(errors * scale))


def _r2(problem: Problem, rows: Examples) -> Metric:
    sums, scale = _by_target(problem, Measure.SQUARED)
    centred = [(y - rows.mean(y)) / s for y, s in zip(rows.targets.T, scale, strict=False)]
    spread = np.resize([rows.mean(y * y) for y in centred], len(scale))

    def finish(squares: np.ndarray) -> float:
        return _average(
            [1 - s / v if v else float(s == 0) for s, v in zip(squares, spread, strict=True)]
        )

    return Metric(sums, finish, True)


def _pinball(problem: Problem, rows: Examples) -> Metric:
    sums, scale = _by_target(problem, Measure.PINBALL, getattr(problem.loss, "levels", 0.5))
    return Metric(sums, lambda errors: _average(errors * scale))


def _huber(problem: Problem, rows: Examples) -> Metric:
    sums, scale = _by_target(problem, Measure.HUBER, problem.loss.parameters(problem.units))
    return Metric(sums, lambda errors: _average(errors * scale * scale))


def _deviance(power: float | None) -> Callable[[Problem, Examples], Metric]:
    def build(problem: Problem, rows: Examples) -> Metric:
        assert isinstance(problem.loss, losses.Tweedie)
        chosen = power or problem.loss.power
        if chosen == 2 and rows.shard.least(rows.targets) <= 0:
            raise ValueError("The gamma deviance needs positive targets in the evaluation set.")
        sums, scale = _by_target(problem, Measure.DEVIANCE, chosen)
        factor = np.array([raised(one, 2 - chosen) for one in scale])
        return Metric(sums, lambda deviances: _average(deviances * factor))

    return build


def _gaussian(problem: Problem, rows: Examples) -> Metric:
    constant = problem.units.shift[1] + 0.5 * log(2 * math.pi)
    return Metric([Sum(Measure.GAUSSIAN, np.zeros(1))], lambda terms: terms[0] + constant)


def _margin(measure: Measure) -> Callable[[Problem, Examples], Metric]:
    def build(problem: Problem, rows: Examples) -> Metric:
        if problem.loss.link == Link.SOFTMAX:
            return Metric([Sum(Measure.SOFTMAX, np.zeros(1))], _average)
        return Metric([Sum(measure, np.zeros(problem.loss.n_outputs))], _average)

    return build


def _accuracy(problem: Problem, rows: Examples) -> Metric:
    return Metric([Sum(Measure.CORRECT, np.zeros(1))], _average, True)


def _f1(problem: Problem, rows: Examples) -> Metric:
    """Of the positive class; with more classes or labels, the mean of theirs."""
    n, softmax = problem.loss.n_outputs, problem.loss.link == Link.SOFTMAX
    truth = (rows.targets[:, 0] == k for k in range(n)) if softmax else rows.targets.T
    actual = np.array([rows.mean(column) for column in truth])

    def finish(hits: np.ndarray, predicted: np.ndarray) -> float:
        both = predicted + actual
        scores = 2 * hits / np.where(both > 0, both, 1.0)
        return _average(scores[both > 0] if softmax else scores)

    return Metric(
        [Sum(Measure.HITS, np.zeros(n)), Sum(Measure.PREDICTED, np.zeros(n))], finish, True
    )


def _auc(problem: Problem, rows: Examples) -> Metric:
    positive = rows.mean(rows.targets[:, 0])
    if rows.shard.least(rows.targets) == rows.shard.most(rows.targets):
        raise ValueError("AUC needs both classes in every evaluation set.")
    per_negative = np.array([1 / (rows.shard.total * (1 - positive))])
    return Metric([Sum(Measure.AUC, per_negative)], lambda area: area[0] / positive, True)


def _ndcg(rows: Examples, cutoff: int | None) -> Metric:
    """A query weighs the mean of its rows' weights, and scores 0 if no row is relevant."""
    ideal, sizes = ideal_gains(rows, cutoff), rows.bundle_sizes
    assert rows.bundles is not None
    weights = np.bincount(rows.bundles, rows.weights) / sizes
    factors = (
        weights
        * (rows.shard.total / float(rows.shard.sum(weights)))
        / np.where(ideal > 0, ideal, np.inf)
    )
    return Metric([Sum(Measure.NDCG, factors)], _average, True)


_REGRESSION = (Link.IDENTITY, Link.EXP, Link.SORTED, Link.GAUSSIAN)
_TWO_SIDED = (Link.BINARY, Link.MULTILABEL)
_METRICS: dict[str, tuple[Callable[[Problem, Examples], Metric], tuple[Link, ...]]] = {
    "rmse": (_rmse, _REGRESSION),
    "mae": (_mae, _REGRESSION),
    "r2": (_r2, _REGRESSION),
    "pinball": (_pinball, _REGRESSION),
    "huber": (_huber, (Link.IDENTITY,)),
    "poisson_deviance": (_deviance(1.0), (Link.EXP,)),
    "gamma_deviance": (_deviance(2.0), (Link.EXP,)),
    "tweedie_deviance": (_deviance(None), (Link.EXP,)),
    "gaussian_nll": (_gaussian, (Link.GAUSSIAN,)),
    "log_loss": (_margin(Measure.LOGISTIC), (*_TWO_SIDED, Link.SOFTMAX)),
    "exponential": (_margin(Measure.EXPONENTIAL), _TWO_SIDED),
    "savage": (_margin(Measure.SAVAGE), _TWO_SIDED),
    "accuracy": (_accuracy, (*_TWO_SIDED, Link.SOFTMAX)),
    "f1": (_f1, (*_TWO_SIDED, Link.SOFTMAX)),
    "auc": (_auc, (Link.BINARY,)),
}


def offered_metrics(loss: losses.Loss) -> list[str]:
    if isinstance(loss, losses.LambdaMart):
        return ["ndcg", "ndcg@K"]
    names = [name for name, (_, links) in _METRICS.items() if loss.link in links]
    return [name for name in names if name != "huber" or isinstance(loss, losses.Huber)]


def ndcg_cutoff(name: str) -> int | None:
    return int(name.partition("@")[2] or 0) or None


def build_metric(name: str, problem: Problem, rows: Examples) -> Metric:
    if name.startswith("ndcg"):
        return _ndcg(rows, ndcg_cutoff(name))
    return _METRICS[name][0](problem, rows)
