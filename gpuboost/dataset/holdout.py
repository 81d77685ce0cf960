"""Which rows to hold out.

Each row gets a *share*, a number in (0, 1), such that any interval of them is a fair held-out part.
"""

import numpy as np

from gpuboost.cluster.shard import Shard
from gpuboost.dataset import entities
from gpuboost.runtime import hashing

RUNS = 400  # into which a table is cut
LONGEST_RUN = 1_250  # rows; so the trials' sample of a large table has as many runs
SEARCHED_ROWS = 200_000  # with more, runs are so long that few entities are cut
_MOST_LONE_RUNS = 100_000
_TIME_SAMPLE = 100_000
_GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)  # its multiples fill any interval evenly


def adjacent_runs(shard: Shard, columns: np.ndarray | None) -> np.ndarray:
    """Each row's run. `columns` holds codes of this worker's rows, which may show entities."""
    length = min(LONGEST_RUN, max(1, shard.total // RUNS))
    if columns is None:
        return shard.positions // length
    starts = entities.run_starts(entities.changes(shard.collect(columns)), length)
    return np.searchsorted(starts, shard.positions, "right")


def lone_runs(shard: Shard) -> np.ndarray:
    """For rows that are known to be independent."""
    return shard.positions // -(-shard.total // _MOST_LONE_RUNS)


def shares(shard: Shard, runs: np.ndarray, classes: np.ndarray | None, seed: int) -> np.ndarray:
    """A run's rows have one share. Runs of a kind, and so each class, spread evenly."""
    n_runs = int(shard.most(runs * 1.0)) + 1
    sizes = shard.sums_by_class(runs, n_runs, None)
    order = hashing.shuffled(seed, hashing.Purpose.HOLDOUT, 0, n_runs)
    if classes is not None:
        rarest, counts = _rarest_classes(shard, runs, n_runs, classes.astype(np.intp))
        order = order[np.lexsort((counts[order], rarest[order]))]
    start = hashing.draws(seed, hashing.Purpose.HOLDOUT, 1, np.zeros(1, int))
    dealt = order[np.argsort(start + np.arange(n_runs, dtype=np.uint64) * _GOLDEN_STEP)]
    of_run = np.empty(n_runs, np.float32)
    of_run[dealt] = (np.cumsum(sizes[dealt]) - sizes[dealt] / 2) / shard.total
    return of_run[runs]


def _rarest_classes(
    shard: Shard, runs: np.ndarray, n_runs: int, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each run, the rarity of its rarest class, and its rows of that class."""
    sizes = shard.sums_by_class(classes, int(shard.most(classes * 1.0)) + 1, None)
    rarity = np.argsort(np.argsort(-sizes, kind="stable"))[classes]
    rarest = np.zeros(n_runs, np.int64)
    np.maximum.at(rarest, runs, rarity)
    shard.workers.max(rarest)
    return rarest, shard.sums_by_class(runs[rarity == rarest[runs]], n_runs, None)


def shares_in_time(shard: Shard, times: np.ndarray) -> np.ndarray:
    """The latest rows have the lowest, and rows of one instant the same."""
    sample = np.sort(shard.collect(times[shard.sample(0, _TIME_SAMPLE)]))
    middles = (np.searchsorted(sample, times) + np.searchsorted(sample, times, "right")) / 2
    return (1 - middles / len(sample)).astype(np.float32)
