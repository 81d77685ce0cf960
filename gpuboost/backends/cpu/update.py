"""Add a tree to the predictions, and hand it to the host."""

import numpy as np

from gpuboost.backends.cpu.tables import model_at, split_at, u, write_row
from gpuboost.backends.layout import count_leaves
from gpuboost.backends.structs import Draws, Gradients, Leaves, Models, Nodes, Ring, Summary
from gpuboost.runtime.arithmetic import narrow
from gpuboost.runtime.float32 import f32, narrow32
from gpuboost.runtime.jit import jit
from gpuboost.runtime.threads import Threads

_CHUNK = 512


def advance(
    cpu: Threads, models: Models, nodes: Nodes, leaves: Leaves, gradients: Gradients
) -> None:
    _add_to(cpu, models, nodes, leaves, gradients.g)


def add_tree(
    cpu: Threads,
    models: Models,
    nodes: Nodes,
    leaves: Leaves,
    gradients: Gradients,
    ring: Ring,
    draws: Draws,
) -> None:
    _add_to(cpu, models, nodes, leaves, models.raw)
    cpu.call(_record, models.first_final, nodes, leaves, gradients.summary, ring, draws)
    if models.n_eval_rows:
        arguments = ring.values, draws, nodes.leaves[0, nodes.n_rows :], models.eval_raw
        cpu.spread(_add_to_evaluation, models.n_eval_rows, models.n_outputs, *arguments)


def _add_to(cpu: Threads, models: Models, nodes: Nodes, leaves: Leaves, out: np.ndarray) -> None:
    arguments = models, nodes.leaves, leaves.increments, out
    cpu.spread(_add_increments, models.n_positions, 0.5 * models.n_outputs, *arguments)


@jit
def _add_increments(
    models: Models,
    all_leaves: np.ndarray,
    increments: np.ndarray,
    out: np.ndarray,
    begin: int,
    end: int,
) -> None:
    added = np.empty(_CHUNK, f32)
    raw = models.raw
    for m in range(models.n_models):
        model = model_at(models.table, m)
        stop = min(end, model.start + model.length)
        for at in range(max(begin, model.start), stop, _CHUNK):
            n = min(_CHUNK, stop - at)
            leaf_of = all_leaves[model.permutation][at - model.start :]
            for k in range(len(raw)):
                values = increments[m, k]
                for i in range(n):
                    added[i] = raw[k, u(at + i)] + values[leaf_of[i]]
                for i in range(n):
                    out[k, u(at + i)] = narrow32(added[i])


@jit
def _record(
    first_final: int, nodes: Nodes, leaves: Leaves, summary: np.ndarray, ring: Ring, draws: Draws
) -> None:
    """The ensemble's leaf is the mean over the final models."""
    n_leaves, at = count_leaves(nodes), draws.tree[0] % ring.size
    ring.n_splits[at] = n_leaves - 1
    for split in range(n_leaves - 1):
        ring.gains[at, split] = nodes.gains[split]
        ring.split_nodes[at, split] = nodes.split_nodes[split]
        write_row(ring.splits[at], split, split_at(nodes.splits, split))
    steps = leaves.steps
    for leaf in range(n_leaves):
        ring.weights[at, leaf] = leaves.weights[leaf]
        for k in range(steps.shape[1]):
            total = 0.0
            for m in range(first_final, len(steps)):
                total += steps[m, k, leaf]
            ring.values[at, leaf, k] = narrow(ring.rate * (total / (len(steps) - first_final)))
    ring.sums[at, 0] = summary[Summary.INVALID.value]
    summary[:] = 0
    nodes.own_counts[:] = 0


@jit
def _add_to_evaluation(
    by_tree: np.ndarray, draws: Draws, leaf_of: np.ndarray, raw: np.ndarray, begin: int, end: int
) -> None:
    values = by_tree[draws.tree[0] % len(by_tree)]
    for k in range(len(raw)):
        for row in range(begin, end):
            raw[k, u(row)] += values[leaf_of[u(row)], k]
