"""One way to hold out rows: at random, by whole groups, or by time.

It gives each row a *split key* in (0, 1), such that the rows of any interval of keys make a fair
held-out set of about that size. For example, `keys < 0.1` holds out a tenth of the rows, and `int(5
* key)` is a row's fold among five.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuboost.cluster.shard import Shard
from gpuboost.dataset.examples import Examples
from gpuboost.runtime import hashing

_BUCKETS = 1 << 17  # different keys, at most


class Holdout(NamedTuple):
    """Says which rows are held out together. With no `labels` or `times`, single rows are."""

    name: str  # such as "random", "groups" or "last"
    reason: str  # why it is used, for the report
    labels: np.ndarray | None = None  # uint64 by row; the rows of a label are held out together
    times: np.ndarray | None = None  # by row; the latest have the lowest keys

    def rearranged(self, change: Callable[[np.ndarray], np.ndarray]) -> "Holdout":
        """Return the hold-out after `change` has reordered or selected the rows."""
        labels, times = (None if one is None else change(one) for one in (self.labels, self.times))
        return self._replace(labels=labels, times=times)

    def keys(self, examples: Examples, stratified: bool, seed: int) -> np.ndarray:
        """Return the (rows,) split keys. If `stratified`, every class spreads evenly over them.

        Rows go into buckets by a hash of their label. The buckets are put in a shuffled order, and
        a row's key is the fraction of all rows that come before the middle of its bucket.
        """
        shard = examples.shard
        if self.times is not None:
            return 1 - ranks(self.times, shard.collect(self.times[shard.sample(0, _BUCKETS)]))
        labels = shard.positions if self.labels is None else self.labels
        # Hashing labels into buckets shuffles them, and bounds what the workers must exchange.
        drawn = hashing.draws(seed, hashing.Purpose.HOLDOUT, 0, labels)
        buckets = (drawn % np.uint64(_BUCKETS)).astype(np.intp)
        sizes = shard.sums_by_class(buckets, _BUCKETS, None)
        order = np.flatnonzero(sizes)
        if stratified:
            rarest, counts = _rarest_classes(shard, buckets, examples.targets[:, 0])
            order = order[np.lexsort((counts[order], rarest[order]))]
        # Neighbours in `order` have the same class. The multiples of the golden ratio send them far
        # apart, so that every interval of keys gets its part of each class.
        steps = np.arange(len(order), dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        start = hashing.draws(seed, hashing.Purpose.HOLDOUT, 1, np.zeros(1, int))
        dealt = order[np.argsort(start + steps)]
        sizes[dealt] = (np.cumsum(sizes[dealt]) - sizes[dealt] / 2) / shard.total
        return sizes[buckets]


def ranks(values: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Return the fraction of the sample that lies below each value, with half of any ties."""
    ordered = np.sort(sample)
    below, up_to = (np.searchsorted(ordered, values, side) for side in ("left", "right"))
    return (below + up_to) / (2 * len(ordered))


def _rarest_classes(
    shard: Shard, buckets: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each bucket the rank of its rarest class, and how many such rows it has."""
    sizes = shard.sums_by_class(classes, int(shard.most(classes)) + 1, None)
    rarity = np.argsort(np.argsort(-sizes, kind="stable"))[classes.astype(np.intp)]
    rarest = np.zeros(_BUCKETS, np.int64)
    np.maximum.at(rarest, buckets, rarity)
    shard.workers.max(rarest)
    return rarest, shard.sums_by_class(buckets[rarity == rarest[buckets]], _BUCKETS, None)
