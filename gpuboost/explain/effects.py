"""A feature's mean effect: the trees' mean output by training weight, for each of its bins."""

from collections.abc import Sequence

import numpy as np

from gpuboost.model.trees import NodeTrees
from gpuboost.runtime.jit import jit

N_BINS = 256


def mean_effects(nodes: NodeTrees, features: Sequence[int], n_features: int) -> np.ndarray:
    """Return the mean effects of some features, (features, bins, outputs), up to a constant.

    The features' bins must have an order.
    """
    place_of = np.full(n_features, -1)
    place_of[list(features)] = range(len(features))
    places = np.append(place_of, -1)[nodes.feature]
    # Bin 0 is missing, and stands apart. The others are kept as steps from the bin before.
    steps = np.zeros((len(features), N_BINS + 1, nodes.values.shape[1]))
    splits = places, nodes.low.astype(np.int64), nodes.high.astype(np.int64)
    is_leaf, values = nodes.feature < 0, nodes.values * 1.0
    _add_steps(nodes.starts, is_leaf, splits, nodes.target, nodes.fraction, values, steps)
    np.cumsum(steps[:, 1:], axis=1, out=steps[:, 1:])
    return steps[:, :N_BINS]


@jit
def _add_steps(
    starts: np.ndarray,
    is_leaf: np.ndarray,
    splits: tuple,
    target: np.ndarray,
    fraction: np.ndarray,
    values: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Fill `steps` by one pass down a tree for each feature in it, tracking the bins that can still
    reach each node."""
    places, low, high = splits
    reach, takes_missing = np.ones(len(places)), np.ones(len(places), np.bool_)
    first, end = np.ones(len(places), np.int64), np.full(len(places), N_BINS)
    last_tree = np.full(len(steps), -1)
    for tree in range(len(starts) - 1):
        for place in places[starts[tree] : starts[tree + 1]]:
            if place < 0 or last_tree[place] == tree:
                continue
            last_tree[place] = tree
            for node in range(starts[tree], starts[tree + 1]):
                if is_leaf[node]:
                    for k in range(values.shape[1]):
                        amount = reach[node] * values[target[node], k]
                        steps[place, 0, k] += amount * takes_missing[node]
                        steps[place, first[node], k] += amount
                        steps[place, max(first[node], end[node]), k] -= amount
                    continue
                inside, outside = target[node], target[node] + 1
                for child in (inside, outside):
                    reach[child] = reach[node] * (1.0 if places[node] == place else fraction[child])
                    takes_missing[child] = takes_missing[node]
                    first[child], end[child] = first[node], end[node]
                if places[node] == place:
                    takes_missing[outside if low[node] == 0 else inside] = False
                    end[inside] = min(end[node], high[node] + 1)
                    first[outside] = max(first[node], high[node] + 1)
