"""Exact sums over rows of the terms that metrics are made of."""

import numpy as np

from gpuboost.backends.codes import LIMBS, Measure
from gpuboost.backends.cpu.quantiles import WEIGHT_SCALE
from gpuboost.backends.cpu.ranking import discount
from gpuboost.backends.cpu.scales import in_bag, row_key
from gpuboost.backends.protocol import Measurement
from gpuboost.backends.workspace import Workspace
from gpuboost.model.links import Link
from gpuboost.runtime.arithmetic import exp, log, sigmoid
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads

_LIMB = float(1 << 30)


def measure(cpu: Threads, ws: Workspace, job: Measurement) -> None:
    plan, count = ws.plan, job.end - job.begin
    out = ws.metric_sums[job.at : job.at + LIMBS * (job.width + job.out_of_bag)].reshape(-1, LIMBS)
    rows, first = slice(job.begin, job.end), job.begin - plan.n_rows
    if job.measure == Measure.AUC:
        scores = ws.eval_raw[0, first : first + count]
        order = np.argsort(scores)
        _auc(scores, order, ws.targets[0, rows], ws.weights[rows], job.parameters[0], out)
    elif job.measure == Measure.NDCG:
        groups = range(ws.group_of[job.begin], ws.group_of[job.end - 1] + 1)
        arrays = ws.eval_raw[0], ws.targets[0, plan.n_rows :], ws.group_starts, job.parameters
        _ndcg(job.cutoff, plan.n_rows, *arrays, groups.start, groups.stop, out)
    else:
        raw, shift = ws.eval_raw, -plan.n_rows
        if job.out_of_bag:
            raw, shift = ws.raw, plan.segments[plan.first_final].start
        bag = plan.seed, plan.row_threshold if job.out_of_bag else 0
        settings = int(job.measure), int(job.link), job.width, len(out), *bag, job.begin, shift
        inputs = ws.state, raw, ws.targets, ws.weights, job.parameters
        for sums in cpu.spread(_pointwise, count, 15 * plan.n_outputs, *settings, *inputs):
            out += sums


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
    kind: int,
    link: int,
    width: int,
    n_sums: int,
    seed: int,
    threshold: int,
    first: int,
    shift: int,
    state: np.ndarray,
    raw: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    parameters: np.ndarray,
    begin: int,
    end: int,
) -> np.ndarray:
    sums, bag_key = np.zeros((n_sums, LIMBS), np.int64), row_key(state, seed, 0)
    for row in range(first + begin, first + end):
        if threshold and in_bag(bag_key, row, threshold):
            continue
        weight, at = np.float64(weights[row]) if len(weights) else 1.0, row + shift
        for k in range(n_sums):
            y = np.float64(targets[min(k, len(targets) - 1), row])
            if k == width:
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
    scores: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    per_negative: float,
    out: np.ndarray,
) -> None:
    """Each positive adds the share of the negatives below it, and half of those tied with it."""
    below = through = first = 0
    while first < len(order):
        after = first
        while after < len(order) and scores[order[after]] == scores[order[first]]:
            weight = np.float64(weights[order[after]]) if len(weights) else 1.0
            through += 0 if labels[order[after]] > 0 else int(weight * WEIGHT_SCALE)
            after += 1
        share = (below + through) * (0.5 / WEIGHT_SCALE) * per_negative
        for row in order[first:after]:
            if labels[row] > 0:
                _accumulate(out, 0, (np.float64(weights[row]) if len(weights) else 1.0) * share)
        below, first = through, after


@jit
def _ndcg(
    cutoff: int,
    n_rows: int,
    scores: np.ndarray,
    gains: np.ndarray,
    starts: np.ndarray,
    factors: np.ndarray,
    begin: int,
    end: int,
    out: np.ndarray,
) -> None:
    """Tied rows share the discounts of the ranks that they cover."""
    for group in range(begin, end):
        first, last = starts[group] - n_rows, starts[group + 1] - n_rows
        for i in range(first, last):
            above = tied = 0
            for j in range(first, last):
                above += scores[j] > scores[i]
                tied += scores[j] == scores[i]
            total = 0.0
            for rank in range(above, min(above + tied, cutoff)):
                total += discount(rank)
            _accumulate(out, 0, np.float64(gains[i]) * (total / tied) * factors[group])
