"""A user's table before it is binned, and the targets and weights that the host keeps of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpuboost.cluster.shard import Shard
from gpuboost.cluster.workers import Workers
from gpuboost.runtime.threads import lazy
from gpuboost.tables.sources import Source

_QUANTILE_SAMPLE = 1 << 20
_BY_ROW = ("targets", "sample_weights", "class_weights", "offset", "group_numbers", "origins")


@dataclass(frozen=True, eq=False)
class LabelledTable:
    """A user's X, not yet binned, with the checked arguments that have an entry for each row."""

    source: Source
    targets: np.ndarray  # (rows, targets) float64; among several, NaN marks a missing target
    sample_weights: np.ndarray | None = None
    offset: np.ndarray | None = None  # (rows, outputs)
    groups: np.ndarray | None = None  # uint64 labels of rows that stay together, or of queries
    class_weights: np.ndarray | None = None  # of training rows only
    index_times: np.ndarray | None = None  # seconds since 1970, if the frame's index holds dates

    @lazy
    def kept(self) -> np.ndarray | None:
        """A (rows,) mask of the rows whose weight is above 0, or None if all are."""
        weights = _product(self.sample_weights, self.class_weights)
        return None if weights is None or weights.all() else weights > 0

    @property
    def kept_rows(self) -> np.ndarray:
        """The ascending numbers of the rows whose weight is above 0."""
        return self.drop_zero_weight_rows(np.arange(self.source.n_rows))

    @property
    def kept_groups(self) -> np.ndarray | None:
        """The group labels of the rows whose weight is above 0."""
        return None if self.groups is None else self.drop_zero_weight_rows(self.groups)

    def drop_zero_weight_rows(self, by_row: np.ndarray) -> np.ndarray:
        """Return an array or CSR matrix of this table's rows, without those of weight 0."""
        return by_row if self.kept is None else by_row[np.flatnonzero(self.kept)]

    def examples(self, workers: Workers, with_origins: bool = False) -> "Examples":
        """Return everything but X for the rows whose weight is above 0."""
        shard = Shard.of(workers, self.source.n_rows)
        every = Examples(shard, self.targets, self.sample_weights, self.class_weights, self.offset)
        if with_origins:
            every = replace(every, origins=shard.positions)
        return every.rearranged(self.drop_zero_weight_rows)


@dataclass(frozen=True, eq=False)
class Examples:
    """Everything but X for one worker's rows of one set. The fields are those of `LabelledTable`.

    Statistics cover the rows of all workers, which must therefore ask for them together.
    """

    shard: Shard
    targets: np.ndarray
    sample_weights: np.ndarray | None = None
    class_weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    # A *group* is adjacent rows that must not see each other's labels, and so stay together: a
    # query, a group, or the copies of a row. They are numbered from 0; None if each row is alone.
    group_numbers: np.ndarray | None = None
    origins: np.ndarray | None = None  # each row's position in the user's table, if that is needed

    def __len__(self) -> int:
        return self.shard.count

    @lazy
    def weights(self) -> np.ndarray | None:
        """The (rows,) product of sample and class weights, scaled to mean 1; None if all are
        equal."""
        weights = _product(self.sample_weights, self.class_weights)
        if weights is None or self.shard.least(weights) == self.shard.most(weights):
            return None
        weights = weights / self.shard.most(weights)
        return np.maximum(weights / self.shard.mean(weights), 1e-20)

    @property
    def group_sizes(self) -> np.ndarray:
        """The number of rows in each of this worker's groups."""
        assert self.group_numbers is not None
        return np.bincount(self.group_numbers)

    @lazy
    def n_groups(self) -> int:
        """The number of groups on all workers, or of rows if there are no groups."""
        if self.group_numbers is None:
            return self.shard.total
        return sum(self.shard.workers.gather(len(self.group_sizes)))

    def group_start(self, position: int) -> int:
        """Return the position of the first row of the group that holds a position."""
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
        """Whether any worker has a row in which one of several targets is NaN."""
        return self.targets.shape[1] > 1 and bool(self.shard.tally(np.isnan(self.targets)))

    def without_missing(self, values: np.ndarray) -> np.ndarray:
        """Drop the NaNs from values that are NaN where a target is missing."""
        return values[~np.isnan(values)] if self.has_missing_targets else values

    def mean(self, values: np.ndarray) -> float:
        """Return the weighted mean of (rows,) values, without missing targets; NaN if all are."""
        if not self.has_missing_targets:
            return self.shard.mean(values, self.weights)
        known = ~np.isnan(values)
        if not self.shard.tally(known):
            return math.nan
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return self.shard.mean(values[known], weights[known])

    def quantile(self, values: np.ndarray, level: float) -> float:
        """Return a weighted quantile of (rows,) values, from a large sample of them."""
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
        """Return the rows that `change` selects or reorders. It must keep groups contiguous."""
        arrays = self.changed_arrays(change)
        return replace(self, shard=Shard.of(self.shard.workers, len(arrays["targets"])), **arrays)

    def changed_arrays(self, change: Callable[[np.ndarray], np.ndarray]) -> dict[str, np.ndarray]:
        """Return its arrays by name, with `change` applied and the groups numbered anew."""
        arrays = {
            name: change(array) for name in _BY_ROW if (array := getattr(self, name)) is not None
        }
        if self.group_numbers is not None:
            arrays["group_numbers"] = number_groups(arrays["group_numbers"])
        return arrays


def number_groups(labels: np.ndarray) -> np.ndarray:
    """Number the groups from 0, given labels that are equal for the adjacent rows of a group."""
    return np.cumsum(np.diff(labels, prepend=labels[:1]) != 0, dtype=np.int32)


def _product(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    if first is None or second is None:
        return second if first is None else first
    return first * second
