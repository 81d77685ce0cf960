"""LambdaMART's gradients: a logistic loss on each pair, weighted by what a swap does to NDCG.

Rows after the leaders are not sorted. Each counts as standing in the middle of them.
"""

import numpy as np

from gpuboost.backends.structs import RANK_CUTOFF, Gradients, Models, Queries, Rows
from gpuboost.runtime.float32 import ZERO, both_sides, f32, narrow32
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.intrinsics import use_widest_vectors
from gpuboost.runtime.threads import Threads


def rank_gradients(
    cpu: Threads, queries: Queries, rows: Rows, models: Models, out: Gradients
) -> None:
    for start, length, _, _ in models.table.tolist():
        if length:
            n_queries = int(queries.query_of[length - 1]) + 1
            cost = 50 * length / n_queries
            cpu.spread(_lambdas, n_queries, cost, queries, rows, models, out, start)


@inline
def _find_leaders(scores: np.ndarray, ranks: np.ndarray, leaders: np.ndarray, first: int) -> int:
    """Of one query, whose rows begin at `first`. Of equal scores, the earlier leads."""
    count = 0
    for i in range(len(scores)):
        ranks[i] = RANK_CUTOFF
        if count == RANK_CUTOFF and not scores[i] > scores[leaders[count - 1] - first]:
            continue
        count = min(count + 1, RANK_CUTOFF)
        at = count - 1
        while at and scores[i] > scores[leaders[at - 1] - first]:
            leaders[at] = leaders[at - 1]
            at -= 1
        leaders[at] = first + i
    for rank in range(count):
        ranks[leaders[rank] - first] = rank
    return count


@inline
def _pair(lead: f32, margin: f32, discount_change: f32) -> tuple[np.int32, np.int32]:
    """The leader's gradient, whose negative is the other row's, and the hessian of both."""
    right, wrong = both_sides(margin if lead > ZERO else -margin)
    pull = narrow32(lead * discount_change * wrong)
    return np.int32(pull), np.int32(abs(pull) * right)


@jit
def _lambdas(
    queries: Queries, rows: Rows, models: Models, out: Gradients, start: int, begin: int, end: int
) -> None:
    use_widest_vectors()
    by_rank = queries.discounts
    discounts = np.empty(len(by_rank), f32)
    sums = np.empty((2, len(by_rank)), np.int32)
    leaders_sums = np.empty((2, RANK_CUTOFF), np.int64)
    for query in range(begin, end):
        first, last = queries.starts[query], queries.starts[query + 1]
        n = last - first
        unit = queries.units[query]
        positions = slice(start + first, start + last)
        scores = models.raw[0][positions]
        gains = rows.targets[0][first:last]
        ranks = queries.ranks[positions]
        leaders = queries.leaders[positions]
        count = _find_leaders(scores, ranks, leaders, first)
        for j in range(n):
            discounts[j] = by_rank[ranks[j] if ranks[j] < RANK_CUTOFF else (RANK_CUTOFF + n) // 2]
            sums[0, j] = sums[1, j] = 0
        for rank in range(count):
            i = leaders[rank] - first
            g_total = h_total = 0
            gain, score, discount = gains[i], scores[i], discounts[i]
            for j in range(n):
                discount_change = discount - discounts[j] if ranks[j] > rank else ZERO
                g, h = _pair((gain - gains[j]) * unit, score - scores[j], discount_change)
                sums[0, j] -= g
                sums[1, j] += h
                g_total, h_total = g_total + int(g), h_total + int(h)
            leaders_sums[0, rank], leaders_sums[1, rank] = g_total, h_total
        scale = queries.scales[query]
        for j in range(n):
            g_all, h_all = np.int64(sums[0, j]), np.int64(sums[1, j])
            if ranks[j] < RANK_CUTOFF:
                g_all, h_all = g_all + leaders_sums[0, ranks[j]], h_all + leaders_sums[1, ranks[j]]
            out.g[0, start + first + j] = narrow32(f32(g_all) * scale)
            out.h[0, start + first + j] = narrow32(f32(h_all) * scale)
