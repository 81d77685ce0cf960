"""Harrell's concordance, for times that are known between two bounds."""

import numpy as np

from gpuboost.runtime.jit import jit


def concordance(bounds: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the fraction of the pairs of known order that `predicted` has right. Ties count half.

    `bounds` is (rows, 2), and the others are (rows,). A row comes before another if it has ended by
    the other's lower bound, unless both end exactly then. Without such a pair the answer is 0.5.
    """
    lower, upper = bounds.T
    is_exact = lower == upper
    # The rows that end at an instant come after its exact rows and before its others.
    times = np.concatenate([lower, upper])
    turns = np.concatenate([np.where(is_exact, 0, 2), np.ones(len(upper), int)])
    ranks = np.unique(predicted, return_inverse=True)[1]
    weights = np.ones(len(ranks)) if weights is None else np.ascontiguousarray(weights)
    right, comparable = _sweep(np.lexsort((turns, times)), ranks, weights)
    return right / comparable if comparable else 0.5


@jit
def _sweep(order: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Go through the bounds in time, and return the weight of the right pairs and of all.

    `order` lists lower bounds by their row, and upper ones by their row plus the number of rows. A
    Fenwick tree holds the weight of the rows that have ended, by the rank of their prediction.
    """
    n = len(ranks)
    tree, by_rank = np.zeros(n + 1), np.zeros(n)
    ended = right = comparable = 0.0
    for entry in order:
        rank, weight = ranks[entry % n], weights[entry % n]
        if entry >= n:
            ended += weight
            by_rank[rank] += weight
            at = rank + 1
            while at <= n:
                tree[at] += weight
                at += at & -at
        else:
            below, at = 0.5 * by_rank[rank], rank
            while at:
                below += tree[at]
                at -= at & -at
            right += weight * below
            comparable += weight * ended
    return right, comparable
