"""Add a finished tree to the predictions, and hand it to the host."""

import numpy as np

from gpuboost.backends.codes import State
from gpuboost.backends.cpu.scales import u
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.arithmetic import narrow
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads


def advance(cpu: Threads, ws: Workspace, trial: bool) -> None:
    plan = ws.plan
    rate, out = (1.0, ws.gradients) if trial else (plan.rate, ws.raw)
    arrays = ws.segments, ws.leaves, ws.steps, ws.raw, out
    cpu.spread(_advance, ws.raw.shape[1], 0.6 * plan.n_outputs, rate, *arrays)
    if plan.n_eval_rows and not trial:
        evals = ws.leaves[0, plan.n_rows :], ws.steps, ws.eval_raw
        cpu.spread(_advance_eval, plan.n_eval_rows, plan.n_outputs, rate, plan.first_final, *evals)


def record(cpu: Threads, ws: Workspace) -> None:
    current = ws.state, ws.splits, ws.gains, ws.steps, ws.leaf_weights, ws.metric_sums
    done = ws.done_splits, ws.done_gains, ws.done_values, ws.done_weights, ws.done_metrics
    _record(ws.plan.rate, ws.plan.first_final, *current, *done)


@inline
def _leaf_value(steps: np.ndarray, first_final: int, k: int, leaf: int, rate: float) -> np.float32:
    total = 0.0
    for s in range(first_final, len(steps)):
        total += steps[s, k, leaf]
    return narrow(rate * (total / (len(steps) - first_final)))


@jit
def _advance(
    rate: float,
    segments: np.ndarray,
    leaves: np.ndarray,
    steps: np.ndarray,
    raw: np.ndarray,
    out: np.ndarray,
    begin: int,
    end: int,
) -> None:
    added = np.empty(512)
    for s in range(len(segments)):
        start, stop = segments[s, 0], min(end, segments[s, 0] + segments[s, 1])
        for at in range(max(begin, start), stop, len(added)):
            leaf_of = leaves[segments[s, 3]][at - start : min(at + len(added), stop) - start]
            for k in range(len(raw)):
                values = steps[s, k]
                for i in range(len(leaf_of)):
                    added[i] = raw[k, u(at + i)] + rate * values[leaf_of[i]]
                for i in range(len(leaf_of)):
                    out[k, u(at + i)] = narrow(added[i])


@jit
def _advance_eval(
    rate: float,
    first_final: int,
    leaves: np.ndarray,
    steps: np.ndarray,
    raw: np.ndarray,
    begin: int,
    end: int,
) -> None:
    values = np.empty(steps.shape[2])
    for k in range(len(raw)):
        for leaf in range(len(values)):
            values[leaf] = _leaf_value(steps, first_final, k, leaf, rate)
        for row in range(begin, end):
            raw[k, u(row)] += values[leaves[u(row)]]


@jit
def _record(
    rate: float,
    first_final: int,
    state: np.ndarray,
    splits: np.ndarray,
    gains: np.ndarray,
    steps: np.ndarray,
    leaf_weights: np.ndarray,
    metric_sums: np.ndarray,
    done_splits: np.ndarray,
    done_gains: np.ndarray,
    done_values: np.ndarray,
    done_weights: np.ndarray,
    done_metrics: np.ndarray,
) -> None:
    at = state[State.TREE.value] % len(done_splits)
    for node in range(len(splits)):
        done_gains[at, node] = gains[node]
        for field in range(3):
            done_splits[at, node, field] = splits[node, field]
    for leaf in range(len(leaf_weights)):
        done_weights[at, leaf] = leaf_weights[leaf]
        for k in range(steps.shape[1]):
            done_values[at, leaf, k] = _leaf_value(steps, first_final, k, leaf, rate)
    for i in range(len(metric_sums)):
        done_metrics[at, i], metric_sums[i] = metric_sums[i], 0
    done_metrics[at, len(metric_sums)] = state[State.INVALID.value]
    state[State.TREE.value] += 1
    state[State.TREE.value + 1 :] = 0
