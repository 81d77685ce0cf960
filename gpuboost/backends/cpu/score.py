"""The best split of each feature, and the best of those."""

from typing import Any, NamedTuple

import numpy as np

from gpuboost.backends.codes import Cells, State
from gpuboost.backends.cpu.scales import is_wide, scales, u
from gpuboost.backends.plan import Group
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime import hashing
from gpuboost.runtime.intrinsics import use_widest_vectors
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads

_CELLS = 2048  # scored together, so that their running sums stay in the cache


class _Rule(NamedTuple):
    g_unit: float
    h_unit: float
    l2: float
    floor: float  # the hessian under which a leaf gets no value


def score(cpu: Threads, ws: Workspace, level: int, group: Group) -> None:
    plan = ws.plan
    mode = plan.symmetric, plan.ordered, plan.cosine, plan.may_widen, plan.constrained_outputs
    rules = plan.seed, plan.column_threshold, plan.l2, plan.min_child_weight
    tables = ws.state, ws.noise, ws.features, ws.discounts, ws.constraints, ws.splits
    args = (
        level,
        *group,
        *mode,
        *rules,
        *tables,
        ws.node_counts,
        ws.sums,
        ws.best_cell,
        ws.best_scores,
    )
    # Threads share out the features of a symmetric tree, and the nodes of a depthwise one.
    count = group.end - group.begin if plan.symmetric else 1 << level
    cost = (plan.n_cells(group) * plan.n_searched * len(plan.parts) << level) / count
    cpu.spread(_score, count, cost, *args)


@inline
def _leaf(g: int, h: int, g_tail: int, h_tail: int, rule: _Rule) -> tuple[float, float, float]:
    """A leaf's value w from the body, with w * G and w * w * H of the tail."""
    mass = h * rule.h_unit
    w = g * rule.g_unit / (mass + rule.l2)
    w = w if (mass >= rule.floor) & (mass + rule.l2 > 0.0) else 0.0
    return w, w * (g_tail * rule.g_unit), w * w * (h_tail * rule.h_unit)


@inline
def _add_leaf(
    body: np.ndarray, tail: np.ndarray, at: int, n: int, last: int, rule: _Rule, work: Any, how: Any
) -> None:
    """Add one leaf's terms for cells `at..at + n` to `work[0]` and `work[1]`, and the terms of
    leaving it whole at index `n`. `work[2]` holds each cell's monotone direction."""
    use_widest_vectors()
    squares, monotone = how
    totals = body[0, last], body[1, last], tail[0, last], tail[1, last]
    _, whole_a, whole_b = _leaf(*totals, rule)
    work[0, n] += whole_a
    work[1, n] += whole_b
    for i in range(n):
        c = u(at + i)
        g, h, g_tail, h_tail = body[0, c], body[1, c], tail[0, c], tail[1, c]
        w_in, a_in, b_in = _leaf(g, h, g_tail, h_tail, rule)
        w_out, a_out, b_out = _leaf(
            totals[0] - g, totals[1] - h, totals[2] - g_tail, totals[3] - h_tail, rule
        )
        broken = monotone and work[2, i] * (w_out - w_in) < 0.0
        work[0, i] += whole_a if broken else a_in + a_out
        if squares:
            work[1, i] += whole_b if broken else b_in + b_out


@inline
def _all_rows(
    sums: np.ndarray, counts: np.ndarray, level: int, node: int, plane: int, cell: int
) -> tuple[int, int]:
    """The sums over all training rows, which the last prefix holds."""
    g = h = 0
    for part in range(max(0, len(sums) - 2), len(sums)):
        if level == 0 or counts[part, node]:
            g, h = g + sums[part, node, plane, 0, cell], h + sums[part, node, plane, 1, cell]
    return g, h


@inline
def _gain(
    sums: np.ndarray, counts: np.ndarray, level: int, nodes: Any, cell: int, last: int, rule: _Rule
) -> float:
    """The children's gain minus the parent's, on all rows."""
    gain = 0.0
    for node in range(nodes[0], nodes[1]):
        for plane in range(sums.shape[2]):
            g, h = _all_rows(sums, counts, level, node, plane, cell)
            g_all, h_all = _all_rows(sums, counts, level, node, plane, last)
            children = (
                _leaf(g, h, g, h, rule)[1] + _leaf(g_all - g, h_all - h, g_all - g, 0, rule)[1]
            )
            gain += children - _leaf(g_all, h_all, g_all, h_all, rule)[1]
    return gain


@inline
def _lighter_child(
    sums: np.ndarray, counts: np.ndarray, level: int, node: int, cell: int, last: int
) -> int:
    inside = whole = 0
    for plane in range(sums.shape[2]):
        inside += _all_rows(sums, counts, level, node, plane, cell)[1]
        whole += _all_rows(sums, counts, level, node, plane, last)[1]
    return min(inside, whole - inside)


@inline
def _allowed(constraints: np.ndarray, splits: np.ndarray, f: int, level: int, node: int) -> bool:
    """Whether one interaction group holds this feature and all those above the node."""
    for word in range(constraints.shape[1]):
        groups = constraints[f, word]
        for above in range(level):
            used = splits[(1 << above) - 1 + (node & ((1 << above) - 1)), 0]
            groups &= constraints[used, word] if used >= 0 else -1
        if groups:
            return True
    return constraints.shape[1] == 0


@inline
def _sampled(key: np.uint64, f: int, n_features: int, threshold: int) -> bool:
    """Column sampling, with one hashed feature always in."""
    forced = hashing.high_word(key) % n_features
    return bool(f == forced or hashing.high_word(hashing.draw(key, f)) < threshold)


@inline
def _deviation(state: np.ndarray) -> float:
    """The size of the square root of a gain that comes from chance alone."""
    g_scale, h_scale = scales(state, 15)
    squares, mass = state[State.SQUARE_SUM.value], state[State.HESSIAN_SUM.value]
    return np.sqrt(squares * h_scale / mass) / g_scale if mass else 0.0


@inline
def _merit(best: float, whole: float, discount: float, cosine: bool) -> float:
    value = whole + discount * (best - whole)
    return value if cosine else np.sqrt(value) if value > 0.0 else -np.sqrt(-value)


@jit
def _score(
    level: int,
    group_begin: int,
    group_end: int,
    symmetric: bool,
    ordered: bool,
    cosine: bool,
    may_widen: bool,
    constrained: int,
    seed: int,
    threshold: int,
    l2: float,
    min_child_weight: float,
    state: np.ndarray,
    noise: np.ndarray,
    features: np.ndarray,
    discounts: np.ndarray,
    constraints: np.ndarray,
    splits: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
    best_cell: np.ndarray,
    best_scores: np.ndarray,
    begin: int,
    end: int,
) -> None:
    use_widest_vectors()
    g_scale, h_scale = scales(state, 30 if is_wide(state, may_widen) else 15)
    rule = _Rule(1.0 / g_scale, 1.0 / h_scale, l2, min_child_weight if symmetric else 0.0)
    tree, origin = state[State.TREE.value], features[group_begin, 0]
    last, deviation = features[group_end, 0] - origin, noise[tree] * _deviation(state)
    column_key = hashing.draw(hashing.stream(seed, hashing.COLUMNS, tree), level)
    work = np.empty((3, _CELLS + 1))
    for unit in range(1) if symmetric else range(begin, end):
        nodes = (0, 1 << level) if symmetric else (unit, unit + 1)
        first, stop = (
            (group_begin + begin, group_begin + end) if symmetric else (group_begin, group_end)
        )
        best_cell[unit, first:stop] = -1
        if not symmetric and level and _closed(splits, counts, level, unit):
            continue
        noise_key = hashing.draw(hashing.stream(seed, hashing.NOISE, tree), (1 << level) + unit)
        while first < stop:
            if not _sampled(column_key, first, len(discounts), threshold):
                first += 1
                continue
            after = first + 1
            while after < stop and features[after + 1, 0] - features[first, 0] <= _CELLS:
                if not _sampled(column_key, after, len(discounts), threshold):
                    break
                after += 1
            at = features[first, 0] - origin
            mode = level, ordered, cosine, constrained
            whole = _fill(
                features[first : after + 1], counts, sums, nodes, at, last, rule, mode, work
            )
            for f in range(first, after):
                if not _allowed(constraints, splits, f, level, unit):
                    continue
                start, best, cell = features[f, 0] - origin, -np.inf, -1
                values = work[0][start - at : features[f + 1, 0] - origin - at]
                for i in range(len(values)):
                    if values[i] > best and values[i] != whole:
                        if not symmetric:
                            mass = _lighter_child(sums, counts, level, unit, start + i, last)
                            if mass == 0 or mass * rule.h_unit < min_child_weight:
                                continue
                        best, cell = values[i], i
                if cell >= 0:
                    best_cell[unit, f] = cell
                    jitter = deviation * hashing.normal(hashing.draw(noise_key, f))
                    best_scores[unit, f, 0] = _merit(best, whole, discounts[f], cosine) + jitter
                    if ordered or cosine:
                        gain = _gain(sums, counts, level, nodes, start + cell, last, rule)
                        best_scores[unit, f, 1] = gain
                    else:
                        best_scores[unit, f, 1] = best - whole
            first = after


@inline
def _closed(splits: np.ndarray, counts: np.ndarray, level: int, node: int) -> bool:
    """Whether a depthwise node is under a leaf, or has too few rows to split."""
    half = 1 << (level - 1)
    rows = counts[-1, node] + (counts[-2, node] if len(counts) > 1 else 0)
    return rows < 2 or splits[half - 1 + (node & (half - 1)), 0] < 0


@inline
def _fill(
    features: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
    nodes: Any,
    at: int,
    last: int,
    rule: _Rule,
    mode: Any,
    work: np.ndarray,
) -> float:
    """Put each cell's score in `work[0]`, and return the score of not splitting."""
    level, ordered, cosine, constrained = mode
    n, step = features[-1, 0] - features[0, 0], 2 if ordered else 1
    for i in range(n + 1):
        work[0, i] = work[1, i] = 0.0
    for f in range(len(features) - 1 if constrained else 0):
        for cell in range(features[f, 0], features[f + 1, 0]):
            work[2, cell - features[0, 0]] = features[f, 3]
    for part in range(0, len(sums), step):
        for node in range(nodes[0], nodes[1]):
            if level and not (counts[part, node] and counts[part + step - 1, node]):
                continue
            for plane in range(sums.shape[2]):
                body, tail = sums[part, node, plane], sums[part + step - 1, node, plane]
                if plane < constrained or ordered or cosine:
                    _add_leaf(body, tail, at, n, last, rule, work, (True, plane < constrained))
                else:
                    _add_leaf(body, body, at, n, last, rule, work, (False, False))
    if cosine:
        for i in range(n + 1):
            work[0, i] = work[0, i] / np.sqrt(work[1, i]) if work[1, i] > 0.0 else 0.0
    elif ordered:
        for i in range(n + 1):
            work[0, i] = 2.0 * work[0, i] - work[1, i]
    return work[0, n]


def select(cpu: Threads, ws: Workspace, level: int) -> None:
    arrays = ws.features, ws.best_cell, ws.best_scores, ws.splits, ws.gains
    _select(level, ws.plan.symmetric, ws.plan.min_split_gain, *arrays)


@jit
def _select(
    level: int,
    symmetric: bool,
    min_split_gain: float,
    features: np.ndarray,
    best_cell: np.ndarray,
    best_scores: np.ndarray,
    splits: np.ndarray,
    gains: np.ndarray,
) -> None:
    n_nodes = 1 << level
    for unit in range(1 if symmetric else n_nodes):
        winner, merit = -1, -np.inf
        for f in range(best_cell.shape[1]):
            worthwhile = best_cell[unit, f] >= 0 and best_scores[unit, f, 1] > min_split_gain
            if worthwhile and best_scores[unit, f, 0] > merit:
                winner, merit = f, best_scores[unit, f, 0]
        low, high, gain = 0, 255, 0.0
        if winner >= 0:
            cell, n_bins = best_cell[unit, winner], features[winner, 1]
            low = cell if features[winner, 2] == Cells.ONE_HOT else cell // n_bins
            high, gain = cell % n_bins, best_scores[unit, winner, 1]
        for node in range(unit, n_nodes if symmetric else unit + 1):
            at = n_nodes - 1 + node
            splits[at, 0], splits[at, 1], splits[at, 2] = winner, low, high
            gains[at] = gain if node == unit else 0.0
