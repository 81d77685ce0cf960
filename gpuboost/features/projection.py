"""What a text's tokens, or a vector's parts, say together about the target."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from gpuboost.backends.structs import Candidates
from gpuboost.dataset.dataset import Dataset
from gpuboost.features.family import Election, Family, Member
from gpuboost.features.layout import FeatureShape
from gpuboost.features.matrix import BinMatrix
from gpuboost.features.ridge import Ridge
from gpuboost.features.statistics import n_statistic_targets, statistic_targets
from gpuboost.model.features import Feature, Projection
from gpuboost.problem.problem import Problem
from gpuboost.tables.bins import bins_of, even_borders

STEPS = (1, 2, 4, 8)  # of the ridge regression, after which a feature is taken
STEPS_OF_SEVERAL = (1, 4)  # for each of several targets
PROJECTION_BINS = 64
_WEIGHT_BITS = 14
_BORDER_SAMPLE = 20_000


class Projections(Family):
    """A member is (a column's place among those with terms,)."""

    def __init__(self, problem: Problem, dataset: Dataset) -> None:
        self.problem, self.dataset = problem, dataset
        schema = dataset.schema
        self.inputs = [n for n, c in enumerate(schema.term_columns) if not schema.fields[c].unused]
        n_targets = n_statistic_targets(problem)
        self.steps = STEPS if n_targets == 1 else STEPS_OF_SEVERAL
        shape = FeatureShape(PROJECTION_BINS + 1, Candidates.ORDINAL)
        self.seats = [[shape] * n_targets * len(self.steps)] * len(self.inputs)
        self._fitted: dict[int, list[tuple[Projection, np.ndarray]]] = {}  # with each row's bin

    def propose(self, election: Election) -> dict[int, Member]:
        return {seat: (self.inputs[seat],) for seat in election.vacant}

    def write(self, matrix: BinMatrix, newcomers: list[tuple[Member, int]]) -> None:
        for (number,), first in newcomers:
            if number not in self._fitted:
                self._fitted[number] = list(self._fit(number))
            for feature, (_, bins) in enumerate(self._fitted[number], first):
                matrix.column(feature)[: len(bins)] = self.dataset.backend.put(bins)

    def _fit(self, number: int) -> Iterator[tuple[Projection, np.ndarray]]:
        train = self.dataset.train
        terms = self.dataset.terms[number]
        ridge = Ridge(self.dataset.backend, train, terms, self.problem.has_time)
        sampled = train.shard.sample(self.problem.seed, _BORDER_SAMPLE)
        for targets in self._targets().T:
            path = enumerate(islice(ridge.steps(targets), self.steps[-1]), 1)
            weights = np.stack([_whole(one) for step, one in path if step in self.steps], axis=2)
            # The rows after the last cut are for evaluation, and get the fit that saw all.
            spans = zip(ridge.cuts, [*ridge.cuts[1:], terms.shape[0]], strict=True)
            sums = np.vstack(
                [terms[begin:end] @ weights[:, fit] for fit, (begin, end) in enumerate(spans)]
            )
            for its_weights, its_sums in zip(weights[:, -1].T, sums.T, strict=True):
                sample = np.sort(train.shard.collect(its_sums[sampled]))
                borders = even_borders(sample, PROJECTION_BINS)
                yield Projection(number, its_weights.copy(), borders), bins_of(borders, its_sums)

    def _targets(self) -> np.ndarray:
        train = self.dataset.train
        targets = statistic_targets(self.problem, train)
        if self.problem.loss.ranks and train.group_numbers is not None:
            means = np.bincount(train.group_numbers, targets[:, 0]) / train.group_sizes
            return (
                targets - means[train.group_numbers, None]
            )  # only the order within a query counts
        return targets

    def columns(self, member: Member) -> list[int]:
        return [self.dataset.schema.term_columns[member[0]]]

    def for_model(self, wanted: dict[Member, list[int]]) -> dict[Member, Mapping[int, Feature]]:
        return {
            member: {place: self._fitted[member[0]][place][0] for place in places}
            for member, places in wanted.items()
        }


def _whole(weights: np.ndarray) -> np.ndarray:
    """In one unit for all fits."""
    exponent = math.frexp(np.abs(weights).max())[1]
    return np.rint(np.ldexp(weights, _WEIGHT_BITS - exponent)).astype(np.int64)
