"""LambdaMART's gradients: a logistic loss on each pair, weighted by what a swap does to NDCG."""

from gpuboost.backends.structs import RANK_CUTOFF, Gradients, Models, Queries, Rows
from gpuboost.runtime.jit import jit
from gpuboost.runtime.single import ZERO, both_sides, narrow32
from gpuboost.runtime.threads import Threads


def rank_gradients(
    cpu: Threads, queries: Queries, rows: Rows, models: Models, out: Gradients
) -> None:
    for start, length, _, _ in models.table.tolist():
        if length:
            n_queries = int(queries.query_of[length - 1]) + 1
            cpu.spread(
                _lambdas, n_queries, 200 * length / n_queries, queries, rows, models, out, start
            )


@jit
def _lambdas(
    queries: Queries, rows: Rows, models: Models, out: Gradients, start: int, begin: int, end: int
) -> None:
    scores, gains = models.raw[0][start:], rows.targets[0]
    ranks, discounts = queries.ranks[start:], queries.discounts
    for query in range(begin, end):
        first, last, scale = queries.starts[query], queries.starts[query + 1], queries.scales[query]
        for i in range(first, last):
            rank = 0
            for j in range(first, last):
                rank += (scores[j] > scores[i]) | ((scores[j] == scores[i]) & (j < i))
            ranks[i] = rank
        for i in range(first, last):
            g = h = ZERO
            for j in range(first, last):
                if gains[i] == gains[j] or min(ranks[i], ranks[j]) >= RANK_CUTOFF:
                    continue
                lead, margin = gains[i] - gains[j], scores[i] - scores[j]
                right, wrong = both_sides(margin if lead > ZERO else -margin)
                pull = lead * scale * abs(discounts[ranks[i]] - discounts[ranks[j]]) * wrong
                g += narrow32(pull)
                h += narrow32(abs(pull) * right)
            out.g[0, start + i], out.h[0, start + i] = g, h
