"""This module fits ridge regressions on a column's terms, by a few steps of conjugate gradients.

The training rows are cut into folds, and all fits are made side by side. Fit `f` predicts the rows
of fold `f` and is not trained on them. The last fit is trained on all rows, and goes into the
model.

The first step gives each token about its target statistic. Later steps correct for tokens that tend
to occur together.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

import numpy as np

from gpuboost.backends.feature_structs import FITS, Fits, Terms
from gpuboost.backends.protocol import Backend
from gpuboost.dataset.examples import Examples
from gpuboost.tables.sparse import CSR

STRENGTH = 30.0  # the L2 penalty, as a number of rows that hold the term
_WEIGHT_BITS = 20


class Ridge:
    """Runs all the fits of one column. Sums over rows are taken on the device, in fixed point."""

    def __init__(self, backend: Backend, train: Examples, terms: CSR, in_time: bool) -> None:
        """Put the first rows of the CSR matrix `terms`, which are those of `train`, on the device.

        With `in_time`, a fit is trained only on the folds before its own.
        """
        self.backend = backend
        self.shard = train.shard
        n_rows = len(train)
        starts = (train.group_start(train.shard.total * f // (FITS - 1)) for f in range(FITS - 1))
        self.cuts = [*map(train.shard.within, starts), n_rows]
        folds, fits = np.arange(FITS - 1)[:, None], np.arange(FITS)
        self._trains_on = folds < fits if in_time else folds != fits
        self._row_weights = np.ones(n_rows) if train.weights is None else train.weights
        row_starts = terms.indptr[: n_rows + 1].astype(np.int64)
        values = terms.data[: row_starts[-1]]
        self._terms = Terms(
            row_starts=backend.put(row_starts),
            places=backend.put(terms.indices[: len(values)].astype(np.int32, copy=False)),
            values=backend.put(values.view(np.uint8)),
            folds=backend.put(np.arange(FITS - 1, dtype=np.uint8).repeat(np.diff(self.cuts))),
            targets=backend.zeros((n_rows,), np.float64),
            row_weights=backend.put(self._row_weights),
            n_rows=n_rows,
        )
        counts = np.bincount(values.view(np.uint8), minlength=256)
        self.shard.workers.sum(counts)
        squares = np.square(np.arange(256, dtype=np.uint8).view(np.int8).astype(np.int64))
        self._penalty = STRENGTH * max(1, int(counts @ squares)) / max(1, int(counts.sum()))
        most_terms = max(1.0, self.shard.most(np.diff(row_starts) * 1.0))
        self._longest = 127 * most_terms  # the most that the sizes of a row's values add up to
        self._heaviest = self.shard.most(self._row_weights)
        self._zero_weights = np.zeros((terms.shape[1], FITS), np.int32)
        diagonal = self._sums(self._zero_weights, (0.0, 0.0, 1.0), 1.0, squared=True)
        self._diagonal = diagonal + self._penalty

    def steps(self, targets: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the (terms, FITS) weights after each step, without end, for (rows,) targets."""
        self._terms.targets[...] = self.backend.put(np.ascontiguousarray(targets))
        means = self._means(targets)
        residual = self._sums(self._zero_weights, (1.0, 0.0, -means), 2 * self.shard.reach(targets))
        weights = np.zeros(residual.shape)
        direction = np.zeros(residual.shape)
        former_size = np.ones(FITS)
        while True:
            scaled = residual / self._diagonal
            size = _dot(residual, scaled)
            direction = scaled + _ratio(size, former_size) * direction
            product = self._times_gram(direction)
            step = _ratio(size, _dot(direction, product))
            weights = weights + step * direction
            residual = residual - step * product
            former_size = size
            yield weights

    def _means(self, targets: np.ndarray) -> np.ndarray:
        """Return each fit's weighted mean target, over the rows that it is trained on."""
        spans = [slice(begin, end) for begin, end in pairwise(self.cuts)]
        weighted = self._row_weights * targets
        sums = [
            [Fraction(self.shard.sum(one[span])) for span in spans]
            for one in (weighted, self._row_weights)
        ]
        amounts, masses = np.array(sums, object) @ self._trains_on.astype(object)
        return _ratio(amounts.astype(np.float64), masses.astype(np.float64))

    def _times_gram(self, direction: np.ndarray) -> np.ndarray:
        """Multiply each fit's (terms,) direction by the penalised Gram matrix of its rows."""
        units = np.ldexp(1.0, np.frexp(np.abs(direction).max(axis=0))[1] - _WEIGHT_BITS)
        whole = np.rint(direction / units).astype(np.int32)
        sums = self._sums(whole, (0.0, 1.0, 0.0), self._longest * 2**_WEIGHT_BITS)
        return sums * units + self._penalty * direction

    def _sums(
        self, weights: np.ndarray, factors: tuple, reach: float, squared: bool = False
    ) -> np.ndarray:
        """Return `Backend.term_sums` as floats, for the `factors` (a, b, c) that `Fits` describes.

        `reach` bounds a row's amount before weighting, and so sets the fixed-point scale.
        """
        bits = min(30, 62 - (14 if squared else 7) - self.shard.total.bit_length())
        scale = math.ldexp(1.0, bits - math.frexp(reach * self._heaviest)[1])
        table = np.stack([self._trains_on * (scale * factor) for factor in factors], axis=1)
        put = self.backend.put
        sums = self.backend.term_sums(self._terms, Fits(put(weights), put(table), squared))
        self.shard.workers.sum(sums)
        return self.backend.get(sums) / scale


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.cumsum(first * second, axis=0)[-1]  # in one order on every machine


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.inf)
