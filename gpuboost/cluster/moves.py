"""Operations in which rows, or their labels, go from one worker to another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.cluster.workers import Workers


class Move:
    """A stable sort of rows by key across all workers, which can then be applied to any array."""

    def __init__(
        self, workers: Workers, keys: np.ndarray, least_key: int, order: np.ndarray | None = None
    ) -> None:
        """A worker gets the keys from its `least_key` up to the next worker's.

        If the caller has sorted the keys already, `order` holds the row of each.
        """
        self.workers = workers
        if order is None:
            order = np.argsort(keys, kind="stable")
            keys = keys[order]
        self.order = order
        self.keys = keys  # of the rows that this worker has after the move
        if workers.count > 1:
            least_keys = np.array(workers.gather(least_key)[1:], keys.dtype)
            self._cuts = np.searchsorted(self.keys, least_keys)
            arrived = np.concatenate(workers.exchange(np.split(self.keys, self._cuts)))
            self._arrival_order = np.argsort(arrived, kind="stable")
            self.keys = arrived[self._arrival_order]

    def __call__(self, by_row: np.ndarray) -> np.ndarray:
        """Return this worker's rows of an array after the move. All workers call this together."""
        if self.workers.count == 1:
            return by_row.take(self.order, axis=0)  # which is quicker than an index
        return self.of_rows(by_row, np.concatenate)

    def of_rows(self, rows: Any, join: Callable[[list], Any]) -> Any:
        """Move the rows of anything that an array can index, such as a CSR matrix."""
        if self.workers.count == 1:
            return rows[self.order]
        parcels = [rows[theirs] for theirs in np.split(self.order, self._cuts)]
        return join(self.workers.exchange(parcels))[self._arrival_order]


def count_distinct(workers: Workers, labels: np.ndarray) -> int:
    """Return the number of distinct values among all workers' 64-bit labels."""
    if workers.count > 1:
        parcels = [labels[owned] for owned in _owners(workers, labels)]
        labels = np.concatenate(workers.exchange(parcels))
    ordered = np.sort(labels)
    n_own = int(np.count_nonzero(ordered[1:] != ordered[:-1])) + 1 if len(labels) else 0
    return sum(workers.gather(n_own))


def at_first_row(workers: Workers, labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return for each row the value of the first row, on any worker, with its 64-bit label."""
    distinct, first_rows, places = np.unique(labels, return_index=True, return_inverse=True)
    firsts = values[first_rows]
    if workers.count > 1:
        owners = _owners(workers, distinct)
        asked = workers.exchange([(distinct[owned], firsts[owned]) for owned in owners])
        all_labels, all_values = map(np.concatenate, zip(*asked, strict=True))
        _, first_asked, asked_places = np.unique(all_labels, return_index=True, return_inverse=True)
        cuts = np.cumsum([len(theirs) for theirs, _ in asked])[:-1]
        answers = workers.exchange(np.split(all_values[first_asked][asked_places], cuts))
        for owned, answer in zip(owners, answers, strict=True):
            firsts[owned] = answer
    return firsts[places]


def _owners(workers: Workers, labels: np.ndarray) -> list[np.ndarray]:
    """Deal the labels out by their remainder, and return the places of each worker's."""
    owner = labels % labels.dtype.type(workers.count)
    return [np.flatnonzero(owner == rank) for rank in range(workers.count)]
