"""The gains and discounts of ranking, which its gradients and its metrics share."""

import numpy as np

from gpuboost.dataset.examples import Examples
from gpuboost.runtime.arithmetic import rank_discount


def ideal_gains(examples: Examples, cutoff: int | None) -> np.ndarray:
    """Return (queries,) of the discounted cumulative gain in the best order, up to `cutoff`."""
    assert examples.group_numbers is not None
    queries, gains, sizes = examples.group_numbers, examples.targets[:, 0], examples.group_sizes
    ranks = np.arange(len(queries)) - (np.cumsum(sizes) - sizes)[queries]
    discounts = rank_discounts(sizes)
    if cutoff:
        discounts[cutoff:] = 0.0
    return np.bincount(queries, gains[np.lexsort((-gains, queries))] * discounts[ranks])


def rank_discounts(sizes: np.ndarray) -> np.ndarray:
    """Return the discount of each rank, up to the largest of the queries' sizes."""
    return rank_discount(np.arange(sizes.max(initial=1)))
