"""Exact sums over rows of the terms that metrics are made of."""

import numpy as np

from gpuboost.backends.cpu.censored import censored_loss
from gpuboost.backends.cpu.scales import bag_of, in_bag
from gpuboost.backends.cpu.tables import model_at
from gpuboost.backends.cpu.totals import accumulate, sums_of
from gpuboost.backends.structs import LIMBS, Draws, Measure, Measurement, Models, Ring, Rows
from gpuboost.model.links import Link
from gpuboost.runtime.arithmetic import exp, log, sigmoid
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.single import ONE
from gpuboost.runtime.threads import Threads


def measure(
    cpu: Threads, job: Measurement, rows: Rows, models: Models, ring: Ring, draws: Draws
) -> None:
    raw = models.raw if job.out_of_bag else models.eval_raw
    out, cost = sums_of(job, ring, draws), 15 * models.n_outputs
    for sums in cpu.spread(_pointwise, job.end - job.begin, cost, job, rows, models, raw, draws):
        out[: len(sums)] += sums


@inline
def _prediction(link: int, raw: np.ndarray, at: int, k: int) -> float:
    if link == Link.SORTED:  # the value with k others before it
        for i in range(len(raw)):
            before = 0
            for j in range(len(raw)):
                before += raw[j, at] < raw[i, at] or (raw[j, at] == raw[i, at] and j < i)
            if before == k:
                return np.float64(raw[i, at])
    z = np.float64(raw[k, at])
    if link == Link.EXP:
        return exp(z)
    return sigmoid(z) if link >= Link.BINARY else z


@inline
def _top_class(raw: np.ndarray, at: int) -> int:
    top = 0
    for k in range(len(raw)):
        top = k if raw[k, at] > raw[top, at] else top
    return top


@inline
def _deviance(y: float, mean: float, power: float) -> float:
    log_mean = log(max(mean, 1e-300))
    log_y = log(y) if y > 0.0 else 0.0
    if power == 1.0:
        return 2.0 * (y * (log_y - log_mean) - y + mean)
    if power == 2.0:
        return 2.0 * (log_mean - log_y + y / mean - 1.0)
    first = exp((2.0 - power) * log_y) / ((1.0 - power) * (2.0 - power)) if y > 0.0 else 0.0
    second = y * exp((1.0 - power) * log_mean) / (1.0 - power)
    return 2.0 * (first - second + exp((2.0 - power) * log_mean) / (2.0 - power))


@inline
def _regression_term(kind: int, y: float, predicted: float, parameter: float) -> float:
    error = y - predicted
    if kind == Measure.SQUARED:
        return error * error
    if kind == Measure.ABSOLUTE:
        return abs(error)
    if kind == Measure.RELATIVE:
        return abs(error) * parameter
    if kind == Measure.PINBALL:
        return error * (parameter if error > 0.0 else parameter - 1.0)
    if kind == Measure.HUBER:
        reach = min(abs(error), parameter)
        return reach * (abs(error) - 0.5 * reach)
    return _deviance(y, predicted, parameter)


@inline
def _tally_term(
    kind: int, link: int, raw: np.ndarray, at: int, targets: np.ndarray, row: int, k: int
) -> bool:
    if link == Link.SOFTMAX:
        top = _top_class(raw, at)
        correct, predicted, actual = top == targets[0, row], top == k, targets[0, row] == k
    else:
        correct, predicted, actual = True, raw[k, at] > 0, targets[k, row] > 0
        if kind == Measure.CORRECT:
            for j in range(len(raw)):
                is_gap = targets[j, row] != targets[j, row]
                correct &= is_gap or (raw[j, at] > 0) == (targets[j, row] > 0)
    if kind == Measure.CORRECT:
        return correct
    return predicted and (actual or kind == Measure.PREDICTED)


@inline
def _loss_term(kind: int, raw: np.ndarray, at: int, y: float, k: int) -> float:
    z = np.float64(raw[k, at])
    if kind == Measure.GAUSSIAN:
        scaled = (y - z) * exp(-np.float64(raw[1, at]))
        return 0.5 * scaled * scaled + raw[1, at]
    if kind == Measure.SOFTMAX or kind == Measure.BRIER:
        top, total, squares = np.float64(raw[_top_class(raw, at), at]), 0.0, 0.0
        for j in range(len(raw)):
            odds = exp(raw[j, at] - top)
            total, squares = total + odds, squares + odds * odds
        if kind == Measure.BRIER:
            return (squares / total - 2.0 * exp(raw[int(y), at] - top)) / total + 1.0
        return log(total) + (top - raw[int(y), at])
    if kind == Measure.LOGISTIC:
        return log(1.0 + exp(-abs(z))) + (max(z, 0.0) - y * z)
    margin = (2.0 * y - 1.0) * z
    if kind == Measure.EXPONENTIAL:
        return exp(-0.5 * margin)
    return 2.0 * sigmoid(-margin) * sigmoid(-margin)


@jit
def _pointwise(
    job: Measurement,
    rows: Rows,
    models: Models,
    raw: np.ndarray,
    draws: Draws,
    begin: int,
    end: int,
) -> np.ndarray:
    kind, link, bag = job.measure, job.link, bag_of(draws)
    targets, weights, parameters = rows.targets, rows.weights, job.parameters
    to_slot = model_at(models.table, models.first_final).start if job.out_of_bag else -rows.n_rows
    sums = np.zeros((job.width + 1 if job.out_of_bag else job.width, LIMBS), np.int64)
    for row in range(job.begin + begin, job.begin + end):
        if job.out_of_bag and in_bag(bag, row):
            continue
        weight, at = np.float64(weights[row] if rows.weighted else ONE), row + to_slot
        for k in range(len(sums)):
            y = np.float64(targets[min(k, len(targets) - 1), row])
            if k == job.width:
                term = 1.0
            elif y != y and kind != Measure.CORRECT:  # a gap
                continue
            elif kind <= Measure.DEVIANCE:
                place = k
                if kind == Measure.RELATIVE:
                    place = k * (job.end - job.begin) + row - job.begin
                term = _regression_term(kind, y, _prediction(link, raw, at, k), parameters[place])
            elif kind == Measure.CENSORED:
                upper, z = np.float64(targets[1, row]), np.float64(raw[0, at])
                term = censored_loss(int(parameters[0]), y, upper, z)
            elif kind < Measure.CORRECT:
                term = _loss_term(kind, raw, at, y, k)
            else:
                term = 1.0 if _tally_term(kind, link, raw, at, targets, row, k) else 0.0
            accumulate(sums, k, weight * term)
    return sums
