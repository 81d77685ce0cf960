"""LambdaMART's gradients: a logistic loss on each pair, weighted by what a swap does to NDCG."""

import numpy as np

from gpuboost.backends.codes import RANK_CUTOFF
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.arithmetic import LN2, log, narrow, sigmoid
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads


@inline
def discount(rank: int) -> float:
    return LN2 / log(rank + 2.0)


def rank_gradients(cpu: Threads, ws: Workspace) -> None:
    for start, length, _, _ in ws.plan.segments:
        arrays = ws.raw[0, start:], ws.targets[0], ws.group_starts, ws.group_scales
        outputs = ws.ranks[start:], ws.gradients[0, start:], ws.hessians[0, start:]
        n_groups = int(ws.group_of[length - 1]) + 1
        cpu.spread(_lambdas, n_groups, 200 * length / n_groups, *arrays, *outputs)


@jit
def _lambdas(
    raw: np.ndarray,
    gains: np.ndarray,
    starts: np.ndarray,
    scales: np.ndarray,
    ranks: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for group in range(begin, end):
        first, last = starts[group], starts[group + 1]
        discounts = np.empty(last - first)
        for i in range(first, last):
            rank = 0
            for j in range(first, last):
                rank += (raw[j] > raw[i]) | ((raw[j] == raw[i]) & (j < i))
            ranks[i], discounts[i - first] = rank, discount(rank)
        for i in range(first, last):
            g = h = 0.0
            for j in range(first, last):
                if gains[i] != gains[j] and min(ranks[i], ranks[j]) < RANK_CUTOFF:
                    lead = np.float64(gains[i]) - np.float64(gains[j])
                    swap = lead * abs(discounts[i - first] - discounts[j - first]) * scales[group]
                    margin = np.float64(raw[i]) - np.float64(raw[j])
                    wrong = sigmoid(-margin if lead > 0.0 else margin)
                    g += swap * wrong
                    h += abs(swap) * (wrong * (1.0 - wrong))
            gradients[i], hessians[i] = narrow(g), narrow(h)
