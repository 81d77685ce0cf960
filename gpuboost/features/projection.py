"""The projection family turns a text or vector column into a few numeric features.

Each feature is the prediction of a ridge regression of the target on the column's *terms*: a text's
tokens, or a vector's components. Training rows get out-of-fold predictions, so their targets do not
leak.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from gpuboost.backends.structs import SplitKind
from gpuboost.dataset.dataset import Dataset
from gpuboost.features.family import Candidate, Family, ModelFeatures, Refresh
from gpuboost.features.layout import FeatureShape
from gpuboost.features.matrix import BinMatrix
from gpuboost.features.ridge import Ridge
from gpuboost.features.statistics import n_statistic_targets, statistic_targets
from gpuboost.model.features import Projection
from gpuboost.problem.problem import Problem
from gpuboost.tables.bins import bins_of, even_borders

STEPS = (1, 2, 4, 8)  # after each of these conjugate-gradient steps, the fit gives a feature
STEPS_OF_SEVERAL = (1, 4)  # the same, for each target where there are several
PROJECTION_BINS = 64
_WEIGHT_BITS = 14
_BORDER_SAMPLE = 20_000


class ProjectionFamily(Family):
    """Has one slot for each text or vector column. A candidate is `(its place among those,)`."""

    def __init__(self, problem: Problem, dataset: Dataset) -> None:
        self.problem, self.dataset = problem, dataset
        schema = dataset.schema
        self.inputs = [n for n, c in enumerate(schema.term_columns) if not schema.fields[c].unused]
        n_targets = n_statistic_targets(problem)
        self.steps = STEPS if n_targets == 1 else STEPS_OF_SEVERAL
        shape = FeatureShape(PROJECTION_BINS + 1, SplitKind.ORDINAL)
        self.slots = [[shape] * n_targets * len(self.steps)] * len(self.inputs)
        self._fitted: dict[int, list[tuple[Projection, np.ndarray]]] = {}  # with each row's bin

    def propose(self, refresh: Refresh) -> dict[int, Candidate]:
        return {slot: (self.inputs[slot],) for slot in refresh.replaceable}

    def write(self, matrix: BinMatrix, entering: list[tuple[Candidate, int]]) -> None:
        for (number,), first in entering:
            if number not in self._fitted:
                self._fitted[number] = list(self._fit(number))
            for feature, (_, bins) in enumerate(self._fitted[number], first):
                matrix.column(feature)[: len(bins)] = self.dataset.backend.put(bins)

    def _fit(self, number: int) -> Iterator[tuple[Projection, np.ndarray]]:
        """Yield each feature of a column, as the model stores it and with the (all rows,) bins."""
        train = self.dataset.train
        terms = self.dataset.terms[number]
        ridge = Ridge(self.dataset.backend, train, terms, self.problem.has_time)
        sampled = train.shard.sample(self.problem.seed, _BORDER_SAMPLE)
        for targets in self._targets().T:
            path = enumerate(islice(ridge.steps(targets), self.steps[-1]), 1)
            weights = np.stack([_as_integers(one) for step, one in path if step in self.steps], 2)
            # The rows after the last cut are for evaluation, and get the fit that saw all.
            spans = zip(ridge.cuts, [*ridge.cuts[1:], terms.shape[0]], strict=True)
            by_fold = [terms[begin:end] @ weights[:, fit] for fit, (begin, end) in enumerate(spans)]
            sums = np.vstack(by_fold)
            for its_weights, its_sums in zip(weights[:, -1].T, sums.T, strict=True):
                sample = np.sort(train.shard.collect(its_sums[sampled]))
                borders = even_borders(sample, PROJECTION_BINS)
                yield Projection(number, its_weights.copy(), borders), bins_of(borders, its_sums)

    def _targets(self) -> np.ndarray:
        """Return the (rows, targets) to regress on. For ranking, each query's mean is taken off."""
        train = self.dataset.train
        targets = statistic_targets(self.problem, train)
        if self.problem.loss.ranks and train.group_numbers is not None:
            means = np.bincount(train.group_numbers, targets[:, 0]) / train.group_sizes
            return targets - means[train.group_numbers, None]  # only order within a query counts
        return targets

    def columns(self, candidate: Candidate) -> list[int]:
        return [self.dataset.schema.term_columns[candidate[0]]]

    def for_model(self, wanted: dict[Candidate, list[int]]) -> ModelFeatures:
        return {one: {at: self._fitted[one[0]][at][0] for at in wanted[one]} for one in wanted}


def _as_integers(weights: np.ndarray) -> np.ndarray:
    """Round (terms, fits) weights to integers, in one unit so that all fits share their borders."""
    exponent = math.frexp(np.abs(weights).max())[1]
    return np.rint(np.ldexp(weights, _WEIGHT_BITS - exponent)).astype(np.int64)
