"""What the host knows of each row: everything but X."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuboost.cluster.shard import Shard
from gpuboost.runtime.threads import lazy
from gpuboost.tables.sources import Source

_QUANTILE_SAMPLE = 1 << 20
_BY_ROW = ("targets", "sample_weights", "class_weights", "offset", "group_numbers", "origins")


class Table(NamedTuple):
    """A user's table with its checked arguments, each of which has an entry for every row."""

    source: Source
    targets: np.ndarray  # (rows, targets) float64; among several, NaN marks a gap
    sample_weights: np.ndarray | None = None
    offset: np.ndarray | None = None  # (rows, outputs)
    groups: np.ndarray | None = None  # uint64 labels of rows that stay together, or of queries
    class_weights: np.ndarray | None = None  # of training rows only
    index_times: np.ndarray | None = None  # seconds since 1970, if the frame's index holds dates

    @property
    def kept(self) -> np.ndarray | None:
        """Which rows have a weight; None if all do."""
        weights = _product(self.sample_weights, self.class_weights)
        return None if weights is None or weights.all() else weights > 0


@dataclass(frozen=True, eq=False)
class Examples:
    """One worker's rows. All workers must use a property or a method together."""

    shard: Shard
    targets: np.ndarray
    sample_weights: np.ndarray | None = None
    class_weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    # A *group* is a run of rows that must not see each other's labels, and so stay together: a
    # query, a group, or the copies of a row. They are numbered from 0; None if each row is alone.
    group_numbers: np.ndarray | None = None
    origins: np.ndarray | None = None  # each row's position in the user's table, if that is needed

    def __len__(self) -> int:
        return self.shard.count

    @lazy
    def weights(self) -> np.ndarray | None:
        """With mean 1, and None if they are all alike."""
        weights = _product(self.sample_weights, self.class_weights)
        if weights is None or self.shard.least(weights) == self.shard.most(weights):
            return None
        weights = weights / self.shard.most(weights)
        return np.maximum(weights / self.shard.mean(weights), 1e-20)

    @property
    def group_sizes(self) -> np.ndarray:
        """Of this worker's."""
        assert self.group_numbers is not None
        return np.bincount(self.group_numbers)

    @lazy
    def n_groups(self) -> int:
        """Among all workers."""
        if self.group_numbers is None:
            return self.shard.total
        return sum(self.shard.workers.gather(len(self.group_sizes)))

    def group_start(self, position: int) -> int:
        """Where the group that holds a position begins."""
        if self.group_numbers is None:
            return position
        row, start = position - self.shard.first, 0
        if 0 <= row < len(self):
            start = self.shard.first + int(
                np.searchsorted(self.group_numbers, self.group_numbers[row])
            )
        return sum(self.shard.workers.gather(start))

    @lazy
    def has_missing_targets(self) -> bool:
        return self.targets.shape[1] > 1 and bool(self.shard.tally(np.isnan(self.targets)))

    def without_gaps(self, values: np.ndarray) -> np.ndarray:
        """Of values that are NaN where a target is, the others."""
        return values[~np.isnan(values)] if self.has_missing_targets else values

    def mean(self, values: np.ndarray) -> float:
        """Without the gaps; NaN if there is nothing else."""
        if not self.has_missing_targets:
            return self.shard.mean(values, self.weights)
        known = ~np.isnan(values)
        if not self.shard.tally(known):
            return math.nan
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return self.shard.mean(values[known], weights[known])

    def quantile(self, values: np.ndarray, level: float) -> float:
        """The least value at or below which lies that share of the weight, in a large sample."""
        rows = self.shard.sample(0, _QUANTILE_SAMPLE)
        if self.has_missing_targets:
            known = np.flatnonzero(~np.isnan(values))
            rows = known[Shard.of(self.shard.workers, len(known)).sample(0, _QUANTILE_SAMPLE)]
        sample = self.shard.collect(values[rows])
        if not len(sample):
            return 0.0
        if self.weights is None:
            return float(np.sort(sample)[max(0, math.ceil(level * len(sample)) - 1)]) + 0.0
        weights, order = self.shard.collect(self.weights[rows]), np.argsort(sample)
        running = np.cumsum((weights[order] * 2**30).astype(np.int64))  # ties may come in any order
        return float(sample[order[np.searchsorted(running, level * running[-1])]]) + 0.0

    def rearranged(self, change: Callable[[np.ndarray], np.ndarray]) -> "Examples":
        """With `change` applied to every array, which must keep each group's rows together."""
        arrays = self.changed_arrays(change)
        return replace(self, shard=Shard.of(self.shard.workers, len(arrays["targets"])), **arrays)

    def changed_arrays(self, change: Callable[[np.ndarray], np.ndarray]) -> dict[str, np.ndarray]:
        """Return its arrays by name, with `change` applied and the groups numbered anew."""
        arrays = {
            name: change(array) for name in _BY_ROW if (array := getattr(self, name)) is not None
        }
        if self.group_numbers is not None:
            arrays["group_numbers"] = runs(arrays["group_numbers"])
        return arrays


def runs(labels: np.ndarray) -> np.ndarray:
    """Number the runs of equal labels from 0."""
    return np.cumsum(np.diff(labels, prepend=labels[:1]) != 0, dtype=np.int32)


def _product(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    if first is None or second is None:
        return second if first is None else first
    return first * second
