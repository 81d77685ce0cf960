"""The metrics that kernels compute: which sums the device takes, and how they become one number."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost.backends.structs import Measure
from gpuboost.dataset.examples import Examples
from gpuboost.metrics.queries import ideal_gains
from gpuboost.model.links import CLASS_LINKS, Link
from gpuboost.problem import losses
from gpuboost.problem.losses.survival import log_bounds
from gpuboost.problem.problem import Problem
from gpuboost.runtime.arithmetic import average, log, raised
from gpuboost.runtime.float32 import narrowed

SCALED = "scaled_"  # before a metric's name: with each target in units of its own spread


class Sum(NamedTuple):
    """One measure that a kernel adds up over the rows of a set."""

    measure: Measure
    parameters: np.ndarray  # a first axis for the sums taken; but a ranking's are by query


class Metric(NamedTuple):
    """The sums that one metric needs on one set, and the host's function that finishes it."""

    sums: list[Sum]
    finish: Callable[..., float]  # of one array of weighted means for each entry of `sums`
    greater_is_better: bool = False


def _width(problem: Problem) -> int:
    """Return the number of outputs that predict a target."""
    return 1 if problem.loss.link == Link.GAUSSIAN else problem.loss.n_outputs


def _by_target(
    problem: Problem, measure: Measure, parameters: np.ndarray | float = 0.0
) -> tuple[list[Sum], np.ndarray]:
    """Return a sum for each output that predicts a target, and those targets' scales."""
    width = _width(problem)
    sums = [Sum(measure, np.resize(np.asarray(parameters, np.float64), width))]
    return sums, np.resize(problem.units.target_scale, width)


def _rmse(problem: Problem, rows: Examples) -> Metric:
    sums, scale = _by_target(problem, Measure.SQUARED)
    return Metric(sums, lambda squares: average(np.sqrt(squares) * scale))


def _mae(problem: Problem, rows: Examples) -> Metric:
    sums, scale = _by_target(problem, Measure.ABSOLUTE)
    return Metric(sums, lambda errors: average(errors * scale))


def _mape(problem: Problem, rows: Examples) -> Metric:
    width, sizes = _width(problem), np.maximum(np.abs(rows.targets), np.finfo(float).eps).T
    means = np.array([rows.mean(1 / column) for column in sizes])
    factors = np.broadcast_to(1 / (sizes * means[:, None]), (width, len(rows)))
    scale = np.resize(problem.units.target_scale * means, width)
    return Metric([Sum(Measure.RELATIVE, factors)], lambda errors: average(errors * scale))


def _r2(problem: Problem, rows: Examples) -> Metric:
    sums, scale = _by_target(problem, Measure.SQUARED)
    centred = [(y - rows.mean(y)) / s for y, s in zip(rows.targets.T, scale, strict=False)]
    spread = np.resize([rows.mean(y * y) for y in centred], len(scale))

    def finish(squares: np.ndarray) -> float:
        explained = 1 - squares / np.where(spread == 0, 1.0, spread)
        return average(np.where(spread == 0, squares == 0, explained))

    return Metric(sums, finish, True)


def _pinball(problem: Problem, rows: Examples) -> Metric:
    sums, scale = _by_target(problem, Measure.PINBALL, getattr(problem.loss, "levels", 0.5))
    return Metric(sums, lambda errors: average(errors * scale))


def _huber(problem: Problem, rows: Examples) -> Metric:
    sums, scale = _by_target(problem, Measure.HUBER, problem.loss.parameters(problem.units))
    return Metric(sums, lambda errors: average(errors * scale * scale))


def _deviance(power: float | None) -> Callable[[Problem, Examples], Metric]:
    def build(problem: Problem, rows: Examples) -> Metric:
        chosen = power or float(problem.loss.parameters(problem.units)[0])
        if chosen == 2 and rows.shard.least(rows.without_missing(rows.targets)) <= 0:
            raise ValueError("The gamma deviance needs positive targets in the evaluation set.")
        sums, scale = _by_target(problem, Measure.DEVIANCE, chosen)
        factor = np.array([raised(one, 2 - chosen) for one in scale])
        return Metric(sums, lambda deviances: average(deviances * factor))

    return build


def _gaussian(problem: Problem, rows: Examples) -> Metric:
    constant = problem.units.shift[1] + 0.5 * log(2 * math.pi)
    return Metric([Sum(Measure.GAUSSIAN, np.zeros(1))], lambda terms: terms[0] + constant)


def _failure_time(problem: Problem, rows: Examples) -> Metric:
    """Return the AFT likelihood, with an exact time's density in the user's units of time."""
    bounds = narrowed(problem.loss.scaled(problem.units, rows.targets))
    log_jacobian = log_bounds(rows.targets)[:, 0] + log(float(problem.units.scale[0]))
    constant = rows.mean(np.where(bounds[:, 0] == bounds[:, 1], log_jacobian, 0.0))
    sums = [Sum(Measure.CENSORED, problem.loss.parameters(problem.units))]
    return Metric(sums, lambda terms: terms[0] + constant)


def _margin(measure: Measure) -> Callable[[Problem, Examples], Metric]:
    def build(problem: Problem, rows: Examples) -> Metric:
        if problem.loss.link == Link.SOFTMAX:
            return Metric([Sum(Measure.SOFTMAX, np.zeros(1))], average)
        return Metric([Sum(measure, np.zeros(problem.loss.n_outputs))], average)

    return build


def _brier(problem: Problem, rows: Examples) -> Metric:
    if problem.loss.link == Link.SOFTMAX:
        return Metric([Sum(Measure.BRIER, np.zeros(1))], average)
    return Metric([Sum(Measure.SQUARED, np.zeros(problem.loss.n_outputs))], average)


def _positives(problem: Problem, rows: Examples) -> np.ndarray:
    """Return for each class or label the fraction of the weight that has it."""
    if problem.loss.link == Link.SOFTMAX:
        totals = rows.shard.sums_by_class(rows.targets[:, 0], problem.loss.n_outputs, rows.weights)
        return totals / math.fsum(totals)
    return np.array([rows.mean(column) for column in rows.targets.T])


def _accuracy(problem: Problem, rows: Examples) -> Metric:
    return Metric([Sum(Measure.CORRECT, np.zeros(1))], average, True)


def _f1(problem: Problem, rows: Examples) -> Metric:
    """Return the F1 of the positive class, or the mean over more classes or labels."""
    n, softmax = problem.loss.n_outputs, problem.loss.link == Link.SOFTMAX
    actual = _positives(problem, rows)

    def finish(hits: np.ndarray, predicted: np.ndarray) -> float:
        both = predicted + actual
        scores = 2 * hits / np.where(both > 0, both, 1.0)
        return average(scores[both > 0] if softmax else scores)

    return Metric(
        [Sum(Measure.HITS, np.zeros(n)), Sum(Measure.PREDICTED, np.zeros(n))], finish, True
    )


def _area(measure: Measure) -> Callable[[Problem, Examples], Metric]:
    """Return the builder of AUC or average precision. More classes are each set against the
    rest."""

    def build(problem: Problem, rows: Examples) -> Metric:
        positives = _positives(problem, rows)
        positives[(positives == 0) | (positives == 1)] = np.nan
        if np.isnan(positives).all():
            raise ValueError("AUC and average precision need both classes in every evaluation set.")
        negatives = rows.shard.total * _known_fractions(rows) * (1 - positives)
        sums = [Sum(measure, np.nan_to_num(1 / negatives))]
        return Metric(sums, lambda areas: average(areas / positives), True)

    return build


def _by_query(measure: Measure, rows: Examples, cutoff: int | None) -> Metric:
    """Return NDCG or MAP. A query weighs its rows' mean weight, and scores 0 if none is
    relevant."""
    assert rows.group_numbers is not None
    if measure == Measure.NDCG:
        ideal = ideal_gains(rows, cutoff)
    else:
        ideal = np.minimum(
            np.bincount(rows.group_numbers, rows.targets[:, 0] > 0), cutoff or np.inf
        )
    weights = np.bincount(rows.group_numbers, rows.weights) / rows.group_sizes
    per_weight = rows.shard.total / float(rows.shard.sum(weights))
    factors = weights * per_weight / np.where(ideal > 0, ideal, np.inf)
    return Metric([Sum(measure, factors)], average, True)


def _known_fractions(rows: Examples) -> np.ndarray:
    """Return for each target the fraction of the weight in which it is known; NaN in place of 0."""
    if not rows.has_missing_targets:
        return np.ones(1)
    fractions = np.array([rows.mean(known * 1.0) for known in ~np.isnan(rows.targets.T)])
    return np.where(fractions > 0, fractions, np.nan)


_REGRESSION = (Link.IDENTITY, Link.EXP, Link.SORTED, Link.GAUSSIAN, Link.SIGMOID)
_TWO_SIDED = (Link.BINARY, Link.MULTILABEL)
BY_QUERY = {"ndcg": Measure.NDCG, "map": Measure.MAP}
_METRICS: dict[str, tuple[Callable[[Problem, Examples], Metric], tuple[Link, ...]]] = {
    "rmse": (_rmse, _REGRESSION),
    "mae": (_mae, _REGRESSION),
    "mape": (_mape, _REGRESSION),
    "r2": (_r2, _REGRESSION),
    "pinball": (_pinball, _REGRESSION),
    "huber": (_huber, (Link.IDENTITY,)),
    "poisson_deviance": (_deviance(1.0), (Link.EXP,)),
    "gamma_deviance": (_deviance(2.0), (Link.EXP,)),
    "tweedie_deviance": (_deviance(None), (Link.EXP,)),
    "gaussian_nll": (_gaussian, (Link.GAUSSIAN,)),
    "aft_nll": (_failure_time, ()),
    "log_loss": (_margin(Measure.LOGISTIC), (*CLASS_LINKS, Link.SIGMOID)),
    "brier": (_brier, (*CLASS_LINKS, Link.SIGMOID)),
    "exponential": (_margin(Measure.EXPONENTIAL), _TWO_SIDED),
    "savage": (_margin(Measure.SAVAGE), _TWO_SIDED),
    "accuracy": (_accuracy, CLASS_LINKS),
    "f1": (_f1, CLASS_LINKS),
    "auc": (_area(Measure.AUC), CLASS_LINKS),
    "average_precision": (_area(Measure.PRECISION), CLASS_LINKS),
}
METRIC_NAMES = frozenset(_METRICS)


def offered_metrics(loss: losses.Loss) -> list[str]:
    """Return the names of the built-in metrics that suit a loss."""
    if loss.only_metrics:
        return list(loss.only_metrics)
    names = [name for name, (_, links) in _METRICS.items() if loss.link in links]
    return [name for name in names if name != "huber" or loss.metric == name]


def cutoff_of(name: str) -> int | None:
    """Return the K of `ndcg@K` or `map@K`, or None if the name has none."""
    return int(name.partition("@")[2] or 0) or None


def build_metric(name: str, problem: Problem, rows: Examples) -> Metric:
    """Return the built-in metric of this name for one set of rows."""
    if name.startswith(SCALED):
        units = replace(problem.units, target_scale=np.ones_like(problem.units.target_scale))
        return build_metric(name.removeprefix(SCALED), replace(problem, units=units), rows)
    if measure := BY_QUERY.get(name.partition("@")[0]):
        return _by_query(measure, rows, cutoff_of(name))
    metric = _METRICS[name][0](problem, rows)
    if not rows.has_missing_targets or name == "accuracy":  # which judges a row as a whole
        return metric
    fractions = _known_fractions(rows)
    return metric._replace(finish=lambda *means: metric.finish(*(one / fractions for one in means)))
