"""Exact sums over rows of the terms that metrics are made of."""

import numpy as np

from gpuboost.backends.cpu.scales import WEIGHT_SCALE, bag_of, fixed, in_bag, weight_of
from gpuboost.backends.cpu.tables import model_at
from gpuboost.backends.structs import (
    LIMB_BITS,
    LIMBS,
    Draws,
    Measure,
    Measurement,
    Models,
    Queries,
    Ring,
    Rows,
)
from gpuboost.model.links import Link
from gpuboost.runtime.arithmetic import exp, log, rank_discount, sigmoid
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.single import ONE
from gpuboost.runtime.threads import Threads

_LIMB = float(1 << LIMB_BITS)


def measure(
    cpu: Threads, job: Measurement, rows: Rows, models: Models, ring: Ring, draws: Draws
) -> None:
    raw, out = models.raw if job.out_of_bag else models.eval_raw, _sums_of(job, ring, draws)
    cost = 15 * models.n_outputs
    for sums in cpu.spread(_pointwise, job.end - job.begin, cost, job, rows, models, raw, draws):
        out[: len(sums)] += sums


def measure_ndcg(
    cpu: Threads,
    job: Measurement,
    queries: Queries,
    rows: Rows,
    models: Models,
    ring: Ring,
    draws: Draws,
) -> None:
    if job.end > job.begin:
        _ndcg(job, queries, rows, models.eval_raw[0], _sums_of(job, ring, draws))


def measure_auc(
    cpu: Threads, job: Measurement, rows: Rows, scores: np.ndarray, ring: Ring, draws: Draws
) -> None:
    _auc(rows, scores, np.argsort(scores), job.parameters[0], _sums_of(job, ring, draws))


def _sums_of(job: Measurement, ring: Ring, draws: Draws) -> np.ndarray:
    """(sums, LIMBS), from the job's first on."""
    return ring.sums[draws.tree[0] % ring.size, job.at :].reshape(-1, LIMBS)


@inline
def _accumulate(sums: np.ndarray, k: int, value: float) -> None:
    rest = (value if abs(value) < _LIMB * _LIMB else _LIMB * _LIMB) / _LIMB
    for limb in range(LIMBS - 1, -1, -1):
        whole = np.trunc(rest)
        sums[k, limb] += np.int64(whole)
        rest = (rest - whole) * _LIMB


@inline
def _prediction(link: int, raw: np.ndarray, at: int, k: int) -> float:
    if link == Link.SORTED:  # the value with k others before it
        for i in range(len(raw)):
            before = 0
            for j in range(len(raw)):
                before += raw[j, at] < raw[i, at] or (raw[j, at] == raw[i, at] and j < i)
            if before == k:
                return np.float64(raw[i, at])
    return exp(np.float64(raw[k, at])) if link == Link.EXP else np.float64(raw[k, at])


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
        for j in range(len(raw) if kind == Measure.CORRECT else 0):
            correct &= (raw[j, at] > 0) == (targets[j, row] > 0)
    if kind == Measure.CORRECT:
        return correct
    return predicted and (actual or kind == Measure.PREDICTED)


@inline
def _loss_term(kind: int, raw: np.ndarray, at: int, y: float, k: int) -> float:
    z = np.float64(raw[k, at])
    if kind == Measure.GAUSSIAN:
        scaled = (y - z) * exp(-np.float64(raw[1, at]))
        return 0.5 * scaled * scaled + raw[1, at]
    if kind == Measure.SOFTMAX:
        top, total = np.float64(raw[_top_class(raw, at), at]), 0.0
        for j in range(len(raw)):
            total += exp(raw[j, at] - top)
        return log(total) + (top - raw[int(y), at])
    margin = (2.0 * y - 1.0) * z
    if kind == Measure.LOGISTIC:
        return log(1.0 + exp(-abs(margin))) + max(-margin, 0.0)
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
            elif kind <= Measure.DEVIANCE:
                term = _regression_term(kind, y, _prediction(link, raw, at, k), parameters[k])
            elif kind < Measure.CORRECT:
                term = _loss_term(kind, raw, at, y, k)
            else:
                term = 1.0 if _tally_term(kind, link, raw, at, targets, row, k) else 0.0
            _accumulate(sums, k, weight * term)
    return sums


@jit
def _auc(
    rows: Rows, scores: np.ndarray, order: np.ndarray, per_negative: float, out: np.ndarray
) -> None:
    """Each positive adds the share of the negatives below it, and half of those tied with it."""
    labels, below, through, first = rows.targets[0], 0, 0, 0
    while first < len(order):
        after = first
        while after < len(order) and scores[order[after]] == scores[order[first]]:
            if not labels[order[after]] > 0:
                through += fixed(weight_of(rows, order[after]), WEIGHT_SCALE)
            after += 1
        share = (below + through) * (0.5 / WEIGHT_SCALE) * per_negative
        for i in range(first, after):
            if labels[order[i]] > 0:
                _accumulate(out, 0, np.float64(weight_of(rows, order[i])) * share)
        below, first = through, after


@jit
def _ndcg(
    job: Measurement, queries: Queries, rows: Rows, scores: np.ndarray, out: np.ndarray
) -> None:
    """Tied rows share the discounts of the ranks that they cover."""
    gains, best = rows.targets[0][rows.n_rows :], np.empty(min(job.cutoff, len(scores)))
    for query in range(queries.query_of[job.begin], queries.query_of[job.end - 1] + 1):
        first, last = queries.starts[query] - rows.n_rows, queries.starts[query + 1] - rows.n_rows
        count = 0
        for i in range(first, last):  # the best scores, in order
            if count < len(best) or scores[i] > best[count - 1]:
                count = min(count + 1, len(best))
                at = count - 1
                while at and scores[i] > best[at - 1]:
                    best[at] = best[at - 1]
                    at -= 1
                best[at] = scores[i]
        n_last = 0  # the last of those may be shared by rows beyond them
        for i in range(first, last):
            n_last += scores[i] == best[count - 1]
        for i in range(first, last):
            if scores[i] < best[count - 1]:
                continue
            above = tied = 0
            for at in range(count):
                above += best[at] > scores[i]
                tied += best[at] == scores[i]
            tied = n_last if scores[i] == best[count - 1] else max(1, tied)
            total = 0.0
            for rank in range(above, min(above + tied, job.cutoff)):
                total += rank_discount(rank)
            _accumulate(out, 0, np.float64(gains[i]) * (total / tied) * job.parameters[query])
