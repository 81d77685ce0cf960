"""Exact sums over rows of the float32 terms that metrics are made of."""

import numpy as np

from gpuboost.backends.cpu.censored import censored_loss32
from gpuboost.backends.cpu.scales import bag_of, fixed, in_bag
from gpuboost.backends.cpu.tables import model_at
from gpuboost.backends.cpu.totals import accumulate, sums_of
from gpuboost.backends.structs import (
    LIMB_BITS,
    LIMBS,
    Draws,
    Leaves,
    Measure,
    Measurement,
    Models,
    Nodes,
    Ring,
    Rows,
)
from gpuboost.model.links import Link
from gpuboost.runtime.float32 import (
    HALF,
    ONE,
    TWO,
    ZERO,
    both_sides,
    exp32,
    exp_bend32,
    f32,
    log1p32,
    log32,
    narrow32,
    softplus32,
)
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.concurrency import atomic_add
from gpuboost.runtime.threads import Threads


def measure(
    cpu: Threads,
    job: Measurement,
    rows: Rows,
    models: Models,
    nodes: Nodes,
    leaves: Leaves,
    ring: Ring,
    draws: Draws,
) -> None:
    raw = models.raw if job.out_of_bag else models.eval_raw
    arguments = job, rows, models, raw, nodes.leaves, leaves.increments, ring, draws
    cpu.spread(_pointwise, job.end - job.begin, 15 * models.n_outputs, *arguments)


@inline
def _in_order(raw: np.ndarray, k: int) -> f32:
    """The output with `k` others before it."""
    value = ZERO
    for i in range(len(raw)):
        value, before = raw[i], 0
        for j in range(len(raw)):
            before += raw[j] < value or (raw[j] == value and j < i)
        if before == k:
            break
    return value


@inline
def _top_class(raw: np.ndarray) -> int:
    top = 0
    for k in range(1, len(raw)):
        top = k if raw[k] > raw[top] else top
    return top


@inline
def _bend_over(factor: f32, x: f32) -> f32:
    return exp_bend32(factor * x) / factor if factor else ZERO


@inline
def _deviance(y: f32, log_mean: f32, power: f32) -> f32:
    """In terms of log(mean / y), so that nothing cancels where the fit is good."""
    upper, lower = TWO - power, ONE - power
    if y <= ZERO and upper > ZERO:
        return TWO * exp32(upper * log_mean) / upper
    log_y = log32(max(y, f32(1e-30)))
    miss = log_mean - log_y
    return TWO * exp32(upper * log_y) * (_bend_over(upper, miss) - _bend_over(lower, miss))


@inline
def _regression_term(kind: int, link: int, y: f32, z: f32, parameter: f32) -> f32:
    if kind == Measure.DEVIANCE:
        return _deviance(y, z, parameter)
    if link == Link.EXP:
        z = exp32(z)
    if link >= Link.BINARY:
        z = both_sides(z)[0]
    error = y - z
    if kind == Measure.SQUARED:
        return error * error
    if kind == Measure.ABSOLUTE:
        return abs(error)
    if kind == Measure.RELATIVE:
        return abs(error) * parameter
    if kind == Measure.PINBALL:
        return error * (parameter if error > ZERO else parameter - ONE)
    reach = min(abs(error), parameter)
    return reach * (abs(error) - HALF * reach)


@inline
def _softmax_term(kind: int, raw: np.ndarray, label: int) -> f32:
    """The likeliest class's complement is summed from the others, so that it keeps its digits."""
    top = _top_class(raw)
    others = wrong = wrong_squares = of_label = ZERO
    for j in range(len(raw)):
        below = raw[j] - raw[top]
        odds = exp32(below)
        if j != top:
            others += odds
        if j == label:
            of_label = below
        else:
            wrong += odds
            wrong_squares += narrow32(odds * odds)
    if kind == Measure.SOFTMAX:
        return log1p32(others) - of_label
    return (narrow32(wrong * wrong) + wrong_squares) / ((ONE + others) * (ONE + others))


@inline
def _margin_term(kind: int, y: f32, z: f32) -> f32:
    if kind == Measure.LOGISTIC:
        return softplus32(-abs(z)) + (max(z, ZERO) - y * z)
    margin = (TWO * y - ONE) * z
    if kind == Measure.EXPONENTIAL:
        return exp32(-HALF * margin)
    wrong = both_sides(margin)[1]
    return TWO * wrong * wrong


@inline
def _tally_term(
    kind: int, link: int, raw: np.ndarray, targets: np.ndarray, row: int, k: int
) -> bool:
    if link == Link.SOFTMAX:
        top = _top_class(raw)
        correct, predicted, actual = top == targets[0, row], top == k, targets[0, row] == k
    else:
        correct, predicted, actual = True, raw[k] > 0, targets[k, row] > 0
        if kind == Measure.CORRECT:
            for j in range(len(raw)):
                is_missing = targets[j, row] != targets[j, row]
                correct &= is_missing or (raw[j] > 0) == (targets[j, row] > 0)
    if kind == Measure.CORRECT:
        return correct
    return predicted and (actual or kind == Measure.PREDICTED)


@inline
def _term(
    kind: int, link: int, raw: np.ndarray, targets: np.ndarray, row: int, k: int, parameter: f32
) -> f32:
    """`raw` holds the row's outputs."""
    y = targets[min(k, len(targets) - 1), row]
    if y != y and kind != Measure.CORRECT:  # a missing target
        return ZERO
    if kind >= Measure.CORRECT:
        return ONE if _tally_term(kind, link, raw, targets, row, k) else ZERO
    if kind == Measure.SOFTMAX or kind == Measure.BRIER:
        return _softmax_term(kind, raw, int(y))
    z = _in_order(raw, k) if link == Link.SORTED else raw[k]
    if kind <= Measure.DEVIANCE:
        return _regression_term(kind, link, y, z, parameter)
    if kind == Measure.CENSORED:
        return censored_loss32(int(parameter), y, targets[1, row], z)
    if kind != Measure.GAUSSIAN:
        return _margin_term(kind, y, z)
    scaled = (y - z) * exp32(-raw[1])
    return HALF * scaled * scaled + raw[1]


@jit
def _pointwise(
    job: Measurement,
    rows: Rows,
    models: Models,
    raw: np.ndarray,
    all_leaves: np.ndarray,
    all_increments: np.ndarray,
    ring: Ring,
    draws: Draws,
    begin: int,
    end: int,
) -> None:
    kind, link, width, bag = job.measure, job.link, job.width, bag_of(draws)
    targets, weights, parameters = rows.targets, rows.weights, job.parameters
    model = model_at(models.table, models.first_final)
    leaf_of, increments = all_leaves[model.permutation], all_increments[models.first_final]
    to_position = model.start if job.out_of_bag else -rows.n_rows
    sums = np.zeros((2 * width + 1 if job.out_of_bag else width, LIMBS), np.int64)
    z = np.empty(len(raw), f32)
    for row in range(job.begin + begin, job.begin + end):
        if job.out_of_bag and in_bag(bag, row):
            continue
        weight = weights[row] if rows.weighted else ONE
        for with_tree in range(2 if job.out_of_bag else 1):
            for k in range(len(z)):
                value = f32(raw[k, row + to_position])
                z[k] = narrow32(value + increments[k, leaf_of[row]] if with_tree else value)
            for k in range(width):
                place = k
                if kind == Measure.RELATIVE:
                    place = k * (job.end - job.begin) + row - job.begin
                term = _term(kind, link, z, targets, row, k, narrow32(f32(parameters[place])))
                accumulate(sums, with_tree * width + k, np.float64(weight * narrow32(term)))
        if job.out_of_bag:
            sums[2 * width, 1] += fixed(weight, 2.0**LIMB_BITS)  # in units of that limb
    out = sums_of(job, ring, draws)
    for k in range(len(sums)):
        for limb in range(LIMBS):
            atomic_add(out, k * LIMBS + limb, sums[k, limb])
