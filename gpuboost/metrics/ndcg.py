"""NDCG as the ranker's metric defines it."""

import numpy as np

CUTOFF = 10


def mean_ndcg(
    gains: np.ndarray, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None
) -> float:
    """Return the mean NDCG at `CUTOFF`. All arrays are (rows,), and `labels` gives the queries.

    A query weighs the mean of its rows' weights, and scores 0 if no row is relevant. Rows of weight
    0 do not count.
    """
    if weights is not None:
        kept = weights > 0
        gains, scores, labels, weights = gains[kept], scores[kept], labels[kept], weights[kept]
    queries = np.unique(labels, return_inverse=True)[1]
    ideal = _dcg(gains, gains, queries)
    each = _dcg(gains, scores, queries) / np.where(ideal > 0, ideal, np.inf)
    return float(np.average(each, weights=np.bincount(queries, weights) / np.bincount(queries)))


def _dcg(gains: np.ndarray, scores: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return each query's DCG. Tied rows share the discounts of the ranks that they cover."""
    order = np.lexsort((-scores, queries))
    gains, scores, queries = gains[order], scores[order], queries[order]
    ranks = np.arange(len(order)) - np.searchsorted(queries, queries)
    discounts = np.where(ranks < CUTOFF, 1 / np.log2(ranks + 2), 0.0)
    ties = np.cumsum((ranks == 0) | (scores != np.roll(scores, 1))) - 1
    shared = np.bincount(ties, discounts) / np.bincount(ties)
    return np.bincount(queries, gains * shared[ties])
