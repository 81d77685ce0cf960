"""The *stored order*: the one permutation of the training rows, in which each group is contiguous.

Ordered boosting and target statistics let a row see only the rows before it in this order.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.cluster.moves import Move, at_first_row
from gpuboost.cluster.shard import Shard
from gpuboost.dataset.dataset import Dataset, gathered
from gpuboost.dataset.examples import Examples, number_groups
from gpuboost.runtime import hashing
from gpuboost.runtime.declarations import Array
from gpuboost.tables.sparse import stacked

_UPPER_HALF = np.uint64(0xFFFFFFFF00000000)


def stored_order(shard: Shard, labels: np.ndarray | None, seed: int | None) -> Move | None:
    """Return the move that brings rows into the stored order, or None if they are in it.

    Rows of one label join the first of them. With a seed, the groups are then shuffled. A worker
    ends with about as many rows as it had.
    """
    if labels is None and seed is None:
        return None
    keys = shard.positions.view(np.uint64)
    if labels is not None:
        keys = at_first_row(shard.workers, labels, keys)
    least_key = shard.first
    if seed is not None:
        drawn = hashing.draws(seed, hashing.Purpose.PERMUTATION, 0, keys)
        drawn &= _UPPER_HALF
        keys |= drawn
        least_key = (2**64 - 1) * shard.first // shard.total
    if labels is not None:
        return Move(shard.workers, keys, least_key)
    keys.sort()  # which is much quicker than argsort, and each key ends in its row's position
    order = keys.astype(np.uint32).view(np.int32) - np.int32(shard.first)
    return Move(shard.workers, keys, least_key, order)


def moved(examples: Examples, move: Move, in_groups: bool) -> Examples:
    """Return the examples after a move. With `in_groups`, rows of one sort key form a group."""
    group_numbers = number_groups(move.keys) if in_groups else None
    return replace(examples.rearranged(move), group_numbers=group_numbers)


def in_stored_order(
    dataset: Dataset, labels: Sequence[np.ndarray | None], seed: int | None
) -> tuple[Dataset, Move | None]:
    """Return the dataset in its stored order, and the move that its training rows made.

    `labels` has an entry for each set, which gives the rows of a group one label. With a `seed`,
    the training rows are shuffled.
    """
    sets: list[Examples] = []
    moves = []
    for examples, its_labels in zip(dataset.sets, labels, strict=True):
        move = stored_order(examples.shard, its_labels, None if sets else seed)
        sets.append(moved(examples, move, its_labels is not None) if move else examples)
        moves.append(move)
    if not any(moves):
        return dataset, None
    by_set = [*zip(dataset.spans, moves, strict=True)]
    matrices = [
        stacked([move.of_rows(one[span], stacked) if move else one[span] for span, move in by_set])
        for one in dataset.csr_matrices
    ]
    bins, codes = _moved_columns(dataset, by_set)
    ordered = replace(dataset, bins=bins, codes=codes, train=sets[0], evals=tuple(sets[1:]))
    return replace(ordered, permuted=seed is not None).with_csr_matrices(matrices), moves[0]


def reshuffled(dataset: Dataset, seed: int) -> Dataset:
    """Return the dataset with its training rows in another random order, each group whole."""
    train, labels = dataset.train, None
    if train.group_numbers is not None:
        labels = train.shard.positions[np.searchsorted(train.group_numbers, train.group_numbers)]
    return in_stored_order(dataset, [labels, *(None for _ in dataset.evals)], seed)[0]


def _moved_columns(dataset: Dataset, by_set: list[tuple[slice, Move | None]]) -> list[Array]:
    """Return the bins and the codes. They go through the host only to reach another worker."""
    backend, arrays = dataset.backend, [dataset.bins, dataset.codes]
    if dataset.workers.count == 1:
        rows = [
            span.start + move.order if move else np.arange(span.start, span.stop)
            for span, move in by_set
        ]
        return gathered(backend, arrays, rows)
    exchanged = []
    for array in arrays:
        by_row = backend.get(array).T
        by_row = np.concatenate(
            [move(by_row[span]) if move else by_row[span] for span, move in by_set]
        )
        n_spare = aligned(len(by_row)) - len(by_row)
        exchanged.append(backend.put(np.pad(by_row.T, [(0, 0), (0, n_spare)])))
    return exchanged
