"""Ordered target statistics: what a level's earlier rows say about the target."""

import math
from collections.abc import Iterator

import numpy as np

from gpuboost.backends.protocol import Backend, Ordering, Statistic
from gpuboost.runtime.arithmetic import mean
from gpuboost.runtime.declarations import Array
from gpuboost.training.examples import Selection, runs
from gpuboost.training.permutations import permutation

NEVER = 1 << 31  # a `settled` count that no level reaches


def class_shares(labels: np.ndarray, n_classes: int, most: int) -> np.ndarray:
    """(rows, classes) indicators of up to `most` classes, the commonest if there are more."""
    counts = np.bincount(labels.astype(np.intp), minlength=n_classes)
    chosen = np.sort(np.argsort(-counts, kind="stable")[:most])
    return (labels[:, None] == chosen).astype(np.float64)


class TargetSums:
    """Weights and weighted targets in fixed point, with the permutations to sum them in."""

    def __init__(self, backend: Backend, stored: Selection, targets: np.ndarray) -> None:
        self.backend, self.stored = backend, stored
        weights = stored.weights
        self.priors = [mean(column, weights) for column in targets.T]
        amounts = np.column_stack([np.ones(len(stored)), targets])
        amounts *= 1.0 if weights is None else weights[:, None]
        bits = 62 - len(stored).bit_length() - math.frexp(np.abs(amounts).max())[1]
        self.unit = math.ldexp(1.0, -bits)
        self.amounts = backend.put((amounts / self.unit).astype(np.int64))

    def ordering(self, seed: int, view: int | None) -> Ordering:
        """Permutation number `view`, or with None the order in which rows are stored."""
        n, blocks = len(self.stored), self.stored.blocks
        rows = (
            np.arange(n, dtype=np.int32) if view is None else permutation(self.stored, seed, view)
        )
        blocks = np.arange(n, dtype=np.int32) if blocks is None else runs(blocks[rows])
        return Ordering(self.backend.put(rows), self.backend.put(blocks))

    def recipe(self, target: int, strength: float, settled: int) -> Statistic:
        """`target` counts from 1; 0 asks for the number of rows."""
        return Statistic(target, self.priors[max(0, target - 1)], strength, self.unit, settled)

    def totals(self, ids: Array, n_levels: int) -> Array:
        return self.backend.level_totals(ids, n_levels, self.amounts)

    def ordered(
        self, ids: Array, totals: Array, order: Ordering, recipes: list[Statistic]
    ) -> Iterator[Array]:
        """Each recipe's value for every row."""
        earlier = self.backend.earlier_sums(ids, len(totals), self.amounts, order)
        return (self.backend.statistic(ids, earlier, totals, recipe) for recipe in recipes)


def full_statistic(totals: np.ndarray, recipe: Statistic) -> np.ndarray:
    """The value of each level at prediction, from all its training rows."""
    if not recipe.target:
        return totals[:, -1].astype(np.float64)
    amount = totals[:, recipe.target] * recipe.unit + recipe.strength * recipe.prior
    return amount / (totals[:, 0] * recipe.unit + recipe.strength)
