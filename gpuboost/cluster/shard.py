"""One worker's range of a set's rows, and statistics over the rows of all workers."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from gpuboost.cluster.workers import Workers
from gpuboost.runtime.cards import beside, to_host
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.hashing import spread_sample

_CHUNK = 1 << 15  # rows whose temporaries stay in the cache
_LIMB_BITS = 32  # a billion such numbers add up within an int64


@dataclass(frozen=True)
class Shard:
    """This worker has the rows at the positions from `first` to `first + count`, out of `total`.

    A *position* counts the rows of all workers, and a *row* only this worker's. All workers must
    call a method together, except `positions`, `within`, `sample` and `own_rows`.
    """

    workers: Workers
    first: int
    count: int
    total: int

    @classmethod
    def of(cls, workers: Workers, count: int) -> "Shard":
        """Return the shard of a worker that has `count` rows."""
        counts = workers.gather(count)
        return cls(workers, sum(counts[: workers.rank]), count, sum(counts))

    @property
    def positions(self) -> np.ndarray:
        """The position of each of this worker's rows."""
        return self.first + np.arange(self.count)

    def within(self, position: int) -> int:
        """Return how many of this worker's rows come before a position."""
        return min(max(position - self.first, 0), self.count)

    def sample(self, seed: int, size: int) -> np.ndarray:
        """Return this worker's ascending rows among an even sample of up to `size` of all."""
        return self.own_rows(spread_sample(seed, self.total, size))

    def own_rows(self, positions: np.ndarray) -> np.ndarray:
        """Return this worker's rows among some positions."""
        rows = positions - self.first
        return rows[(rows >= 0) & (rows < self.count)]

    def collect(self, array: Array) -> Array:
        """Join all workers' arrays along the last axis, on the device that holds this one."""
        if self.workers.count == 1:
            return array
        return beside(array, np.concatenate(self.workers.gather(to_host(array)), axis=-1))

    def tally(self, marks: np.ndarray) -> int:
        """Count the true entries of all workers' masks."""
        return sum(self.workers.gather(int(np.count_nonzero(marks))))

    def steps(self, values: np.ndarray) -> np.ndarray:
        """Return each value less the one before it, on whichever worker; 0 for the very first."""
        earlier = self.workers.gather(values[-1:])[: self.workers.rank]
        before = np.concatenate([values[:1], *earlier])[-1:]
        return np.diff(values, prepend=before[: len(values)])

    def least(self, values: np.ndarray) -> float:
        """Return the minimum over all workers."""
        return float(np.min(self.workers.gather(values.min(initial=np.inf))))

    def most(self, values: np.ndarray) -> float:
        """Return the maximum over all workers."""
        return float(np.max(self.workers.gather(values.max(initial=-np.inf))))

    def reach(self, values: np.ndarray) -> float:
        """Return the largest absolute value over all workers."""
        return max(self.most(values), -self.least(values))

    def mean(self, values: np.ndarray, weights: np.ndarray | None = None) -> float:
        """Return the mean over all workers, which does not depend on how they divide the rows."""
        if weights is None:
            return float(self.sum(values) / self.total)
        return float(self.sum(values * weights) / self.sum(weights))

    def sum(self, values: np.ndarray) -> Fraction | float:
        """Add up all workers' values in 64-bit fixed point, so that their order does not matter."""
        values = values.astype(np.float64, copy=False)
        reach = self.reach(values)
        if reach == -math.inf:  # no worker has any
            return 0.0
        if not math.isfinite(reach):
            return self.least(values) + self.most(values)
        exponent = math.frexp(reach)[1]
        total = 0
        for begin in range(0, len(values), _CHUNK):
            scaled = np.ldexp(values[begin : begin + _CHUNK], _LIMB_BITS - exponent)
            upper = scaled.astype(np.int64)
            lower = ((scaled - upper) * 2.0**_LIMB_BITS).astype(np.int64)
            total += (int(upper.sum()) << _LIMB_BITS) + int(lower.sum())
        return sum(self.workers.gather(total)) * Fraction(2) ** (exponent - 2 * _LIMB_BITS)

    def sums_by_class(
        self, classes: np.ndarray, n_classes: int, weights: np.ndarray | None
    ) -> np.ndarray:
        """Return the (n_classes,) total weight of each class, given each row's class number."""
        classes = classes.astype(np.intp)
        if weights is None:
            counts = self.workers.gather(np.bincount(classes, minlength=n_classes))
            return np.sum(counts, axis=0).astype(np.float64)
        exponent = math.frexp(self.most(weights))[1]
        scaled = np.ldexp(weights, _LIMB_BITS - exponent)
        limbs = np.zeros((2, n_classes), np.int64)
        np.add.at(limbs[0], classes, scaled.astype(np.int64))
        np.add.at(limbs[1], classes, (scaled % 1 * 2.0**_LIMB_BITS).astype(np.int64))
        self.workers.sum(limbs)
        return np.ldexp(limbs[0] + limbs[1] * 2.0**-_LIMB_BITS, exponent - _LIMB_BITS)
