"""This module computes ordered target statistics, as CatBoost does.

A row's statistic is the smoothed mean target of the rows that have its level and come before it in
a random order, so that its own target does not leak in. Rows of its own group are left out too. A
caller may exempt levels with so many rows that one target hardly moves their mean.

Training uses up to three orders, called permutations: the stored one, that with its halves swapped,
and the reverse of the latter. All three follow from one scan, and the sums over the first half.
Evaluation rows and the finished model use all training rows of a level, or else the prior.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpuboost.backends.batches import joined
from gpuboost.backends.feature_structs import STATISTIC_BINS, LevelLookup, LevelSums, Recipes
from gpuboost.backends.protocol import Backend, Levels
from gpuboost.backends.structs import SplitKind
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.features.family import Candidate
from gpuboost.features.layout import FeatureShape
from gpuboost.features.matrix import BinMatrix
from gpuboost.model.features import Category, Combination, Lookup
from gpuboost.model.links import Link
from gpuboost.problem.problem import Problem
from gpuboost.runtime.declarations import Array

NEVER = 1 << 31  # more rows than any level has, so as `unordered_from` it exempts none
MOST_TARGETS = 8  # classes or targets that get statistics of their own
_BORDER_SAMPLE = 20_000


class Recipe(NamedTuple):
    """Defines one statistic: `(sum of w * target + strength * prior) / (sum of w + strength)`."""

    target: int  # counted from 1; 0 asks for the level's number of rows instead
    prior: float
    strength: float


class BorderRows(NamedTuple):
    """Says where a candidate's bin borders are on the device, with one row for each recipe."""

    batch: Array
    first_row: int


class TargetSums:
    """Sums weights and weighted targets by level, in fixed point so that order does not matter."""

    def __init__(self, backend: Backend, examples: Examples, targets: np.ndarray) -> None:
        """Put the *amounts* on the device: each row's weight, then its weighted (rows, n)
        `targets`.
        """
        self.backend, self.shard = backend, examples.shard
        self.priors = [examples.mean(column) for column in targets.T]
        amounts = np.column_stack([np.ones(len(examples)), targets])
        if examples.weights is not None:
            amounts *= examples.weights[:, None]
        bits = 62 - self.shard.total.bit_length() - math.frexp(self.shard.reach(amounts))[1]
        self.resolution = math.ldexp(1.0, -bits)
        self.amounts = backend.put((amounts / self.resolution).astype(np.int64))
        groups = examples.group_numbers
        self.group_numbers = None if groups is None else backend.put(groups)
        self.half = self.shard.within(examples.group_start(self.shard.total // 2))

    def recipe(self, target: int, strength: float) -> Recipe:
        """Return the recipe of a target's mean, with its overall mean as prior. Target 0 is the
        count.
        """
        return Recipe(target, self.priors[target - 1] if target else 0.0, strength)

    def totals(self, levels: Levels) -> Array:
        """Return (levels, amounts + 1): the sums over all training rows, then their count."""
        totals = self.backend.level_totals(levels, self.amounts)
        self.shard.workers.sum(totals)
        return totals

    def level_sums(self, levels: Levels, unordered_from: int) -> LevelSums:
        """Return the sums from which the statistics of every permutation follow.

        A level with `unordered_from` rows or more uses all of them, and not only the earlier ones.
        """
        backend, workers, ids = self.backend, self.shard.workers, levels.ids
        n_amounts, in_groups = self.amounts.shape[1], self.group_numbers is not None
        by_cell = len(ids), n_amounts
        by_level = backend.zeros((2, levels.capacity, n_amounts + 1), np.int64)
        sums = LevelSums(
            ids=ids,
            earlier=backend.empty(by_cell, np.int64),
            own=backend.empty(by_cell, np.int64) if in_groups else self.amounts,
            first_half=by_level[0],
            totals=by_level[1],
            in_groups=in_groups,
            n_groupings=levels.n_groupings,
            n_amounts=n_amounts,
            n_rows=self.shard.count,
            n_all_rows=len(ids) // levels.n_groupings,
            half=self.half,
            unordered_from=unordered_from,
            resolution=self.resolution,
        )
        backend.scan_levels(sums, self.amounts, self.group_numbers)
        if workers.count > 1:
            before = np.sum(workers.gather(backend.get(sums.totals))[: workers.rank], axis=0)
            if workers.rank:
                sums.earlier[...] += backend.put(before[:, :-1]).take(ids, axis=0)
            workers.sum(by_level)
        return sums

    def full_statistic(self, totals: np.ndarray, recipe: Recipe) -> np.ndarray:
        """Return each level's statistic over all its training rows, from `totals` on the host."""
        if not recipe.target:
            return totals[:, -1].astype(np.float64)
        amount = totals[:, recipe.target] * self.resolution + recipe.strength * recipe.prior
        mass = totals[:, 0] * self.resolution + recipe.strength
        return np.divide(amount, mass, out=np.full(len(mass), recipe.prior), where=mass > 0)


def recipes_on_device(backend: Backend, recipes: list[Recipe]) -> Recipes:
    """Return a list of recipes as the stages take it."""
    targets, priors, strengths = zip(*recipes, strict=True)
    arrays = backend.put(np.array(priors)), backend.put(np.array(strengths))
    return Recipes(backend.put(np.array(targets, np.int32)), *arrays, len(recipes))


def class_indicators(examples: Examples, n_classes: int, most: int) -> np.ndarray:
    """Return (rows, classes) indicators of the commonest classes, at most `most` of them."""
    labels = examples.targets[:, 0]
    counts = examples.shard.sums_by_class(labels, n_classes, None)
    chosen = np.sort(np.argsort(-counts, kind="stable")[:most])
    return (labels[:, None] == chosen).astype(np.float64)


def n_statistic_targets(problem: Problem) -> int:
    """Return how many targets or classes get statistics of their own."""
    single = problem.loss.link in (Link.SORTED, Link.GAUSSIAN)
    return 1 if single else min(MOST_TARGETS, problem.loss.n_outputs)


def statistic_targets(problem: Problem, train: Examples) -> np.ndarray:
    """Return the (rows, n_statistic_targets) values whose means the statistics are."""
    if problem.loss.link == Link.SOFTMAX:
        return class_indicators(train, problem.loss.n_outputs, n_statistic_targets(problem))
    return problem.loss.stand_ins(problem.units, train)[:, : n_statistic_targets(problem)]


def _strengths(problem: Problem) -> tuple[float, ...]:
    return (1.0, 10.0) if n_statistic_targets(problem) == 1 else (1.0,)


def statistic_shapes(problem: Problem) -> list[FeatureShape]:
    """Return the features of one slot: a mean for each target and prior strength, then a count.

    An oversampled table gets no count, since a row's own copies would give its class away.
    """
    count = FeatureShape(STATISTIC_BINS + 1, SplitKind.ORDINAL)
    n_means = n_statistic_targets(problem) * len(_strengths(problem))
    means = [count._replace(per_permutation=True)] * n_means
    return means if problem.oversampled else [*means, count]


class OrderedStatistics:
    """Writes the features of `statistic_shapes` for training, given each row's level."""

    def __init__(self, problem: Problem, dataset: Dataset) -> None:
        self.backend, train = dataset.backend, dataset.train
        n_targets = n_statistic_targets(problem)
        self.sums = TargetSums(self.backend, train, statistic_targets(problem, train))
        self.recipes = [
            self.sums.recipe(t + 1, a) for t in range(n_targets) for a in _strengths(problem)
        ]
        if not problem.oversampled:
            self.recipes.append(self.sums.recipe(0, 1.0))
        self.device_recipes = recipes_on_device(self.backend, self.recipes)
        sample = train.shard.sample(problem.seed, _BORDER_SAMPLE)
        self._sample = self.backend.put(sample.astype(np.int32))

    def write(
        self, matrix: BinMatrix, first_features: Sequence[int], levels: Levels, unordered_from: int
    ) -> list[BorderRows]:
        """Fill each candidate's features in every permutation, and return where its borders are."""
        backend, recipes = self.backend, self.device_recipes
        features = backend.put(np.array(first_features, np.int32))
        sums = self.sums.level_sums(levels, unordered_from)
        sample = self.sums.shard.collect(backend.statistics(sums, recipes, self._sample))
        borders = backend.statistic_borders(sample, recipes)
        backend.bin_statistics(sums, recipes, borders, matrix.bins, features)
        return [BorderRows(borders, m * recipes.n_recipes) for m in range(levels.n_groupings)]


class FinalStatistics:
    """Builds the finished model's statistics: a bin for each level, from all its training rows.

    Call `add` for each batch of levels, and then `finish`, which alone waits for the device.
    `wanted` lists, by candidate, the places of the recipes that the model's trees split on.
    """

    def __init__(
        self,
        statistics: OrderedStatistics,
        wanted: Mapping[Candidate, Sequence[int]],
        borders: Mapping[Candidate, BorderRows],
    ) -> None:
        self.statistics, self.backend, self.wanted = statistics, statistics.backend, wanted
        arrays: list[Array] = []
        starts: dict[int, int] = {}  # by the id of a batch's array: its first row among them all
        n_rows = 0
        self._first_rows: dict[Candidate, int] = {}
        for candidate in wanted:
            batch, first_row = borders[candidate]
            if id(batch) not in starts:
                starts[id(batch)] = n_rows
                n_rows += len(batch)
                arrays.append(batch)
            self._first_rows[candidate] = starts[id(batch)] + first_row
        self._borders = joined(self.backend, arrays)
        self._bins: list[Array] = []  # by batch
        self._n_bins = 0
        self._starts: dict[tuple[Candidate, int], int] = {}  # of each lookup, among all the bins

    def add(
        self, candidates: Sequence[Candidate], levels: Levels, first_levels: Sequence[int]
    ) -> None:
        """Bin the wanted statistics of a batch of candidates.

        Candidate `i` has the levels from `first_levels[i]` up to `first_levels[i + 1]`.
        """
        lookups, n_bins = [], 0
        for candidate, first, end in zip(candidates, first_levels, first_levels[1:], strict=False):
            for recipe in self.wanted.get(candidate, ()):
                borders = self._first_rows[candidate] + recipe
                lookups.append(LevelLookup(first, end - first, recipe, borders, n_bins))
                self._starts[candidate, recipe] = self._n_bins + n_bins
                n_bins += end - first + 1
        if not lookups:
            return
        backend, sums = self.backend, self.statistics.sums
        table, bins = backend.put(np.array(lookups, np.int32)), backend.empty((n_bins,), np.uint8)
        totals, recipes = sums.totals(levels), self.statistics.device_recipes
        backend.bin_levels(totals, sums.resolution, recipes, self._borders, table, bins)
        self._bins.append(bins)
        self._n_bins += n_bins

    def finish(
        self, tables: Mapping[Candidate, Category] | Mapping[Candidate, Combination]
    ) -> dict[Candidate, dict[int, Lookup]]:
        """Return the model's features, by candidate and by the place of the recipe."""
        bins = self.backend.get(joined(self.backend, self._bins))
        features: dict[Candidate, dict[int, Lookup]] = {candidate: {} for candidate in self.wanted}
        for (candidate, recipe), start in self._starts.items():
            table = tables[candidate]
            meaning = "mean" if self.statistics.recipes[recipe].target else "count"
            features[candidate][recipe] = Lookup(table, bins[start:][: table.size + 1], meaning)
        return features
