"""Ordered target statistics: what a level's earlier rows say about the target."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuboost.backends.protocol import Backend, Levels
from gpuboost.backends.structs import STATISTIC_BINS, Candidates, LevelSums, Recipes
from gpuboost.boosting.plan import FeatureShape
from gpuboost.boosting.problem import Problem
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.features.matrix import BinMatrix
from gpuboost.model.features import Category, Combination, Lookup
from gpuboost.model.links import Link
from gpuboost.runtime.declarations import Array
from gpuboost.tables.bins import bins_of

NEVER = 1 << 31  # a `settled` count that no level reaches
MOST_TARGETS = 8  # classes or targets that get statistics of their own
_BORDER_SAMPLE = 20_000


class Recipe(NamedTuple):
    """`(sum of w * target + strength * prior) / (sum of w + strength)`."""

    target: int  # counted from 1; 0 asks for the level's number of rows instead
    prior: float
    strength: float


class TargetSums:
    """Weights and weighted targets in fixed point, and their sums by level."""

    def __init__(self, backend: Backend, examples: Examples, targets: np.ndarray) -> None:
        self.backend, self.shard = backend, examples.shard
        self.priors = [examples.mean(column) for column in targets.T]
        amounts = np.column_stack([np.ones(len(examples)), targets])
        if examples.weights is not None:
            amounts *= examples.weights[:, None]
        bits = 62 - self.shard.total.bit_length() - math.frexp(self.shard.reach(amounts))[1]
        self.resolution = math.ldexp(1.0, -bits)
        self.amounts = backend.put((amounts / self.resolution).astype(np.int64))
        self.bundles = None if examples.bundles is None else backend.put(examples.bundles)
        self.half = self.shard.within(examples.bundle_start(self.shard.total // 2))

    def recipe(self, target: int, strength: float) -> Recipe:
        return Recipe(target, self.priors[target - 1] if target else 0.0, strength)

    def totals(self, ids: Array, n_levels: int) -> np.ndarray:
        """(levels, amounts + 1), on the host: the sums over all training rows, then their count."""
        totals = self.backend.level_totals(ids, n_levels, self.amounts)
        self.shard.workers.sum(totals)
        return self.backend.get(totals)

    def level_sums(self, levels: Levels, settled: int) -> LevelSums:
        """All that every permutation's statistics follow from, by one scan of the stored order."""
        backend, workers, ids = self.backend, self.shard.workers, levels.ids
        earlier, own = backend.earlier_sums(levels, self.amounts, self.bundles)
        first_half = backend.level_totals(ids, levels.capacity, self.amounts[: self.half])
        totals = backend.level_totals(ids[self.half :], levels.capacity, self.amounts[self.half :])
        totals += first_half
        if workers.count > 1:
            before = np.sum(workers.gather(backend.get(totals))[: workers.rank], axis=0)
            if workers.rank:
                earlier += backend.put(before[:, :-1]).take(ids[: self.shard.count], axis=0)
        workers.sum(first_half)
        workers.sum(totals)
        return LevelSums(
            ids=ids,
            earlier=earlier,
            own=own,
            first_half=first_half,
            totals=totals,
            n_amounts=self.amounts.shape[1],
            n_rows=self.shard.count,
            n_all_rows=len(ids),
            half=self.half,
            settled=settled,
            resolution=self.resolution,
        )

    def full_statistic(self, totals: np.ndarray, recipe: Recipe) -> np.ndarray:
        """The value of each level at prediction, from all its training rows."""
        if not recipe.target:
            return totals[:, -1].astype(np.float64)
        amount = totals[:, recipe.target] * self.resolution + recipe.strength * recipe.prior
        mass = totals[:, 0] * self.resolution + recipe.strength
        return np.divide(amount, mass, out=np.full(len(mass), recipe.prior), where=mass > 0)


def on_device(backend: Backend, recipes: list[Recipe]) -> Recipes:
    targets, priors, strengths = zip(*recipes, strict=True)
    put = backend.put
    return Recipes(
        put(np.array(targets, np.int32)),
        put(np.array(priors)),
        put(np.array(strengths)),
        len(recipes),
    )


def class_shares(examples: Examples, n_classes: int, most: int) -> np.ndarray:
    """(rows, classes) indicators of up to `most` classes, the commonest if there are more."""
    labels = examples.targets[:, 0]
    counts = examples.shard.sums_by_class(labels, n_classes, None)
    chosen = np.sort(np.argsort(-counts, kind="stable")[:most])
    return (labels[:, None] == chosen).astype(np.float64)


def n_statistic_targets(problem: Problem) -> int:
    single = problem.loss.link in (Link.SORTED, Link.GAUSSIAN)
    return 1 if single else min(MOST_TARGETS, problem.loss.n_outputs)


def statistic_targets(problem: Problem, train: Examples) -> np.ndarray:
    """(rows, n_statistic_targets)"""
    if problem.loss.link == Link.SOFTMAX:
        return class_shares(train, problem.loss.n_outputs, n_statistic_targets(problem))
    return problem.loss.stand_ins(problem.units, train)[:, : n_statistic_targets(problem)]


def _strengths(problem: Problem) -> tuple[float, ...]:
    return (1.0, 10.0) if n_statistic_targets(problem) == 1 else (1.0,)


def statistic_shapes(problem: Problem) -> list[FeatureShape]:
    """A mean for each target and strength of the prior, then the count."""
    count = FeatureShape(STATISTIC_BINS + 1, Candidates.ORDINAL)
    n_means = n_statistic_targets(problem) * len(_strengths(problem))
    return [*[count._replace(per_permutation=True)] * n_means, count]


class Statistics:
    """The features of `statistic_shapes`, for any division of a dataset's rows into levels."""

    def __init__(self, problem: Problem, dataset: Dataset) -> None:
        self.backend, train = dataset.backend, dataset.train
        n_targets = n_statistic_targets(problem)
        self.sums = TargetSums(self.backend, train, statistic_targets(problem, train))
        self.recipes = [
            self.sums.recipe(t + 1, a) for t in range(n_targets) for a in _strengths(problem)
        ]
        self.recipes.append(self.sums.recipe(0, 1.0))
        self._recipes = on_device(self.backend, self.recipes)
        self._sample = self.backend.put(
            train.shard.sample(problem.seed, _BORDER_SAMPLE).astype(np.int32)
        )

    def write(self, matrix: BinMatrix, first_feature: int, levels: Levels, settled: int) -> Array:
        """Fill the features in every permutation. Their borders are returned on the device."""
        sums = self.sums.level_sums(levels, settled)
        sample = self.sums.shard.collect(self.backend.statistics(sums, self._recipes, self._sample))
        borders = self.backend.statistic_borders(sample, self._recipes)
        self.backend.bin_statistics(sums, self._recipes, borders, matrix.bins, first_feature)
        return borders

    def lookups(
        self, table: Category | Combination, ids: Array, borders: Array, places: Iterable[int]
    ) -> dict[int, Lookup]:
        """The model's features for some of the recipes, from the training rows alone."""
        totals = self.sums.totals(ids, table.size + 1)
        borders, lookups = self.backend.get(borders), {}
        for place in places:
            recipe = self.recipes[place]
            bins = bins_of(borders[place], self.sums.full_statistic(totals, recipe))
            lookups[place] = Lookup(table, bins, "mean" if recipe.target else "count")
        return lookups
