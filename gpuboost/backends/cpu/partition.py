"""Send rows down the splits. Bit `d` of a row's leaf is the side it took at level `d`."""

import numpy as np

from gpuboost.backends.cpu.scales import u
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.jit import jit
from gpuboost.runtime.threads import Threads


def partition(cpu: Threads, ws: Workspace, level: int) -> None:
    _send(cpu, ws, 0, range(level, level + 1), 0, ws.plan.n_rows)


def route(cpu: Threads, ws: Workspace) -> None:
    plan = ws.plan
    for view in range(1, plan.n_views):
        _send(cpu, ws, view, range(plan.depth), 0, plan.n_rows)
    if plan.n_eval_rows:
        _send(cpu, ws, 0, range(plan.depth), plan.n_rows, plan.n_eval_rows)


def _send(cpu: Threads, ws: Workspace, view: int, levels: range, first: int, count: int) -> None:
    symmetric = ws.plan.symmetric
    arrays = ws.splits, ws.view_columns[view], ws.columns, ws.leaves[view]
    cost = len(levels) * (0.1 if symmetric else 1.0)
    cpu.spread(_partition, count, cost, levels.start, levels.stop, symmetric, *arrays, first)


@jit
def _partition(
    first_level: int,
    end_level: int,
    symmetric: bool,
    splits: np.ndarray,
    column_of: np.ndarray,
    columns: np.ndarray,
    leaves: np.ndarray,
    first: int,
    begin: int,
    end: int,
) -> None:
    begin, end = first + begin, first + end
    mine, flat = leaves[begin:end], columns.reshape(columns.size)
    if first_level == 0:
        mine[:] = 0
    for level in range(first_level, end_level):
        # By node: where its column begins, its range's low end, and the range's span.
        rules = np.empty((1 if symmetric else 1 << level, 3), np.int64)
        for node in range(len(rules)):
            f, low, high = splits[(1 << level) - 1 + node]
            rules[node, 0] = column_of[max(f, 0)] * columns.shape[1] + begin
            rules[node, 1], rules[node, 2] = low, high - low
        if symmetric:
            bins, bit = flat[rules[0, 0] :], leaves.dtype.type(1 << level)
            low_bin, span = np.uint8(rules[0, 1]), np.uint8(rules[0, 2])
            for i in range(len(mine)):
                mine[i] = mine[i] | bit if np.uint8(bins[i] - low_bin) > span else mine[i]
        else:
            for i in range(len(mine)):
                node = mine[i]
                shifted = u(flat[u(rules[node, 0] + i)] - rules[node, 1])
                mine[i] = node | (shifted > u(rules[node, 2])) << level
