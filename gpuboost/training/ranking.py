"""What the host works out about ranking groups."""

import numpy as np

from gpuboost.runtime.arithmetic import rank_discount
from gpuboost.training.examples import Selection


def group_sizes(selection: Selection) -> np.ndarray:
    assert selection.blocks is not None
    return np.bincount(selection.blocks)


def group_starts(selections: list[Selection]) -> np.ndarray:
    return np.cumsum(np.concatenate([[0], *map(group_sizes, selections)]), dtype=np.int32)


def ideal_gains(selection: Selection, cutoff: int | None) -> np.ndarray:
    """Each group's discounted cumulative gain in the best order."""
    assert selection.blocks is not None
    groups, gains, sizes = selection.blocks, selection.targets[:, 0], group_sizes(selection)
    ranks = np.arange(len(groups)) - (np.cumsum(sizes) - sizes)[groups]
    discounts = np.array([rank_discount(rank) for rank in range(sizes.max())])
    discounts[cutoff or len(discounts) :] = 0.0
    return np.bincount(groups, gains[np.lexsort((-gains, groups))] * discounts[ranks])
