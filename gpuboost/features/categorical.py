"""Categorical columns, each on its own."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gpuboost.backends.protocol import Levels
from gpuboost.backends.structs import Candidates
from gpuboost.boosting.plan import FeatureShape
from gpuboost.boosting.problem import Problem
from gpuboost.dataset.dataset import Dataset
from gpuboost.features.family import Election, Family, Member
from gpuboost.features.matrix import BinMatrix
from gpuboost.features.statistics import NEVER, Statistics, n_statistic_targets, statistic_shapes
from gpuboost.model.features import Category, Feature, Lookup
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import lazy

ONE_HOT_LEVELS = 16
# In a level this full, the jitter of an ordered statistic outweighs the leak of a full one.
WELL_FILLED = 200
_RANK_STRENGTH = 10.0


class _Treatment(NamedTuple):
    """The features that one column gets, in this order."""

    one_hot: bool
    rank_bins: int  # of each target's rank; 0 for no ranks
    statistics: bool


class Categoricals(Family):
    """A member is (categorical input,)."""

    def __init__(self, problem: Problem, dataset: Dataset) -> None:
        self.problem, self.dataset = problem, dataset
        schema = dataset.schema
        self.tables = [
            Category(i, len(schema.fields[c].levels)) for i, c in enumerate(schema.category_columns)
        ]
        self.inputs = [table.input for table in self.tables if table.size > 1]
        self.seats = [self._shapes(self.tables[number]) for number in self.inputs]
        self._lookups: dict[int, list[Lookup]] = {}  # by input: its one-hot feature and ranks
        self._borders: dict[int, Array] = {}  # by input: of its statistics

    @lazy
    def statistics(self) -> Statistics:
        return Statistics(self.problem, self.dataset)

    def codes(self, number: int) -> Array:
        return self.dataset.codes[number, : self.dataset.n_all_rows]

    def _treatment(self, table: Category) -> _Treatment:
        size = table.size
        train = self.dataset.train
        n_independent = train.n_bundles if self.problem.grouped else train.shard.total
        leaks_little = size <= ONE_HOT_LEVELS or n_independent >= WELL_FILLED * size
        ranked = size > 2 and leaks_little and not self.problem.has_time
        return _Treatment(
            one_hot=size <= ONE_HOT_LEVELS,
            rank_bins=min(size + 1, 256) if ranked else 0,
            statistics=size > 2 and not (ranked and size <= 255),
        )

    def _shapes(self, table: Category) -> list[FeatureShape]:
        treatment = self._treatment(table)
        shapes = []
        if treatment.one_hot:
            shapes.append(FeatureShape(table.size + 1, Candidates.ONE_HOT))
        if treatment.rank_bins:
            rank = FeatureShape(treatment.rank_bins, Candidates.ORDINAL)
            shapes += [rank] * n_statistic_targets(self.problem)
        if treatment.statistics:
            shapes += statistic_shapes(self.problem)
        return shapes

    @lazy
    def shifted(self) -> list[Category]:
        """The inputs that are split by level or by rank, whose unseen levels need a shift."""
        treatments = {number: self._treatment(self.tables[number]) for number in self.inputs}
        return [self.tables[n] for n, one in treatments.items() if one.one_hot or one.rank_bins]

    def propose(self, election: Election) -> dict[int, Member]:
        return {seat: (self.inputs[seat],) for seat in election.vacant}

    def write(self, matrix: BinMatrix, newcomers: list[tuple[Member, int]]) -> None:
        backend = self.dataset.backend
        for (number,), first in newcomers:
            table, codes = self.tables[number], self.codes(number)
            if number not in self._lookups:
                self._lookups[number] = self._levels_and_ranks(table)
            for f, lookup in enumerate(self._lookups[number], first):
                matrix.column(f)[: len(codes)] = backend.take(backend.put(lookup.bins), codes)
            if self._treatment(table).statistics:
                settled = NEVER if self.problem.has_time or self.problem.grouped else WELL_FILLED
                first += len(self._lookups[number])
                levels = Levels(codes, table.size + 1)
                self._borders[number] = self.statistics.write(matrix, first, levels, settled)

    def _levels_and_ranks(self, table: Category) -> list[Lookup]:
        treatment = self._treatment(table)
        lookups = []
        if treatment.one_hot:
            lookups.append(Lookup(table, np.arange(table.size + 1, dtype=np.uint8), "level"))
        if treatment.rank_bins:
            sums = self.statistics.sums
            totals = sums.totals(self.codes(table.input), table.size + 1)
            for target in range(1, n_statistic_targets(self.problem) + 1):
                means = sums.full_statistic(totals, sums.recipe(target, _RANK_STRENGTH))
                ranks = np.searchsorted(np.sort(means), means) * treatment.rank_bins // len(means)
                lookups.append(Lookup(table, ranks.astype(np.uint8), "rank"))
        return lookups

    def columns(self, member: Member) -> list[int]:
        return [self.dataset.schema.category_columns[member[0]]]

    def for_model(self, wanted: dict[Member, list[int]]) -> dict[Member, Mapping[int, Feature]]:
        features: dict[Member, Mapping[int, Feature]] = {}
        for (number,), places in wanted.items():
            found = dict(enumerate(self._lookups[number]))
            first = len(found)  # the place of the first statistic
            if recipes := [place - first for place in places if place >= first]:
                lookups = self.statistics.lookups(
                    self.tables[number], self.codes(number), self._borders[number], recipes
                )
                found |= {first + recipe: lookup for recipe, lookup in lookups.items()}
            features[number,] = found
        return features
