"""Which rows to hold out."""

import numpy as np

from gpuboost.cluster.shard import Shard
from gpuboost.runtime import hashing

_MOST_RUNS = 100_000  # of a class; a larger one is dealt out in runs of adjacent rows


def shares(shard: Shard, classes: np.ndarray | None, seed: int) -> np.ndarray:
    """For each row a number in (0, 1), such that any interval of them is a fair held-out part, and
    each class spreads evenly."""
    labels = np.zeros(shard.count, np.int16) if classes is None else classes.astype(np.int16)
    by_worker = shard.workers.gather(np.bincount(labels))
    counts = np.zeros((len(by_worker), max(map(len, by_worker))), np.int64)
    for row, theirs in zip(counts, by_worker, strict=True):
        row[: len(theirs)] = theirs
    sizes, before = counts.sum(axis=0), counts[: shard.workers.rank].sum(axis=0)
    if classes is not None and sizes.max() == 1:  # all rows would get the same share
        return shares(shard, None, seed)
    found, order = np.empty(shard.count, np.float32), np.argsort(labels, kind="stable")
    for label, rows in enumerate(np.split(order, np.cumsum(by_worker[shard.workers.rank]))[:-1]):
        if len(rows):
            n_runs = min(sizes[label], _MOST_RUNS)
            dealt = hashing.shuffled(seed, hashing.Purpose.HOLDOUT, label, n_runs)
            ranks = before[label] + np.arange(len(rows))
            found[rows] = (dealt[ranks * n_runs // sizes[label]] + 0.5) / n_runs
    return found


def shares_in_time(shard: Shard) -> np.ndarray:
    """The last rows have the lowest."""
    rows_after = shard.total - shard.first - np.arange(shard.count)
    return ((rows_after - 0.5) / shard.total).astype(np.float32)
