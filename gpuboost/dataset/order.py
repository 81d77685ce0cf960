"""The stored order: the one permutation of the training rows, with each bundle whole."""

from dataclasses import replace

import numpy as np

from gpuboost.cluster.moves import Move, at_first_row
from gpuboost.cluster.shard import Shard
from gpuboost.dataset.examples import Examples, runs
from gpuboost.runtime import hashing

_UPPER_HALF = np.uint64(0xFFFFFFFF00000000)


def stored_order(shard: Shard, labels: np.ndarray | None, seed: int | None) -> Move | None:
    """Rows of one label join the first of them. With a seed, the bundles are then shuffled.

    A worker ends with about as many rows as it had. None means that no row moves.
    """
    if labels is None and seed is None:
        return None
    keys = shard.positions.astype(np.uint64)
    if labels is not None:
        keys = at_first_row(shard.workers, labels, keys)
    least_key = shard.first
    if seed is not None:
        drawn = hashing.draws(seed, hashing.Purpose.PERMUTATION, 0, keys)
        keys |= drawn & _UPPER_HALF
        least_key = (2**64 - 1) * shard.first // shard.total
    return Move(shard.workers, keys, least_key, distinct=labels is None)


def moved(examples: Examples, move: Move, bundled: bool) -> Examples:
    return replace(examples.rearranged(move), bundles=runs(move.keys) if bundled else None)
