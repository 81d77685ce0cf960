"""Move the evaluation rows with an unseen level to where the finished model will put them."""

import numpy as np

from gpuboost.backends.cpu.tables import column, split_at
from gpuboost.backends.layout import count_leaves
from gpuboost.backends.structs import Bins, Draws, Models, Nodes, Ring, Unseen
from gpuboost.runtime.jit import jit
from gpuboost.runtime.threads import Threads


def shift_unseen(
    cpu: Threads, unseen: Unseen, bins: Bins, models: Models, nodes: Nodes, ring: Ring, draws: Draws
) -> None:
    cpu.call(_find_shifts, unseen, bins, nodes, ring, draws)
    cpu.call(_add_shifts, unseen, models.n_rows, models.eval_raw)


@jit
def _find_shifts(unseen: Unseen, bins: Bins, nodes: Nodes, ring: Ring, draws: Draws) -> None:
    """Fold the tree from the leaves up. A node takes the place of its first child, and holds the
    mean of its leaves, and their mean if the splits on a column send the row as an unseen level."""
    at = draws.tree[0] % ring.size
    values, leaf_weights = ring.values[at], ring.weights[at]
    below = unseen.scratch[0, 0]
    weights, means, reached = below[:, 0], below[:, 1], below[:, 2]
    for c in range(unseen.n_columns):
        witness = unseen.columns[c, 2]
        for k in range(values.shape[1]):
            for leaf in range(count_leaves(nodes)):
                weights[leaf] = leaf_weights[leaf]
                means[leaf] = reached[leaf] = values[leaf, k]
            for number in range(count_leaves(nodes) - 2, -1, -1):
                split = split_at(nodes.splits, number)
                if split.feature < 0:  # every row goes to the first child
                    continue
                first, second = nodes.split_leaves[number], number + 1
                weight = weights[first] + weights[second]
                first_fraction = weights[first] / weight if weight > 0.0 else 0.5
                second_fraction = weights[second] / weight if weight > 0.0 else 0.5
                weights[first] = weight
                means[first] = first_fraction * means[first] + second_fraction * means[second]
                if not unseen.made_from[c, split.feature]:
                    from_second = second_fraction * reached[second]
                    reached[first] = first_fraction * reached[first] + from_second
                elif not split.low <= column(bins, split.feature)[witness] <= split.high:
                    reached[first] = reached[second]
            unseen.shifts[c, k] = means[0] - reached[0]


@jit
def _add_shifts(unseen: Unseen, n_rows: int, raw: np.ndarray) -> None:
    for c in range(unseen.n_columns):
        codes, size = unseen.codes[unseen.columns[c, 0]][n_rows:], unseen.columns[c, 1]
        for k in range(len(raw)):
            shift = unseen.shifts[c, k]
            for row in range(raw.shape[1]):
                if codes[row] >= size:
                    raw[k, row] += shift
