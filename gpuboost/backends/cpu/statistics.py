"""Ordered target statistics, from one scan of the stored order."""

import numpy as np

from gpuboost.backends.cpu.tables import column, u
from gpuboost.backends.protocol import Levels
from gpuboost.backends.structs import STATISTIC_BINS, Bins, LevelSums, Recipes
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.intrinsics import count_below, use_widest_vectors
from gpuboost.runtime.single import narrowed
from gpuboost.runtime.threads import Threads

_CHUNK = 256
_NO_BUNDLES = np.zeros(0, np.int32)


def level_totals(cpu: Threads, ids: np.ndarray, n_levels: int, amounts: np.ndarray) -> np.ndarray:
    totals = np.zeros((n_levels, amounts.shape[1] + 1), np.int64)
    _level_totals(ids, amounts, totals)
    return totals


@jit
def _level_totals(ids: np.ndarray, amounts: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(amounts)):
        level = u(ids[row])
        for a in range(amounts.shape[1]):
            totals[level, a] += amounts[row, a]
        totals[level, u(amounts.shape[1])] += 1


def earlier_sums(
    cpu: Threads, levels: Levels, amounts: np.ndarray, bundles: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    earlier = np.empty_like(amounts)
    running = np.zeros((levels.capacity, amounts.shape[1]), np.int64)
    own = amounts if bundles is None else np.empty_like(amounts)
    _earlier_sums(
        levels.ids, amounts, _NO_BUNDLES if bundles is None else bundles, running, earlier, own
    )
    return earlier, own


@jit
def _earlier_sums(
    ids: np.ndarray,
    amounts: np.ndarray,
    bundles: np.ndarray,
    running: np.ndarray,
    earlier: np.ndarray,
    own: np.ndarray,
) -> None:
    (n_rows, n_amounts), begin = amounts.shape, 0
    if not len(bundles):
        for row in range(n_rows):
            for a in range(n_amounts):
                earlier[row, a] = running[u(ids[row]), a]
                running[u(ids[row]), a] += amounts[row, a]
        return
    for end in range(1, n_rows + 1):
        if end < n_rows and bundles[end] == bundles[begin]:
            continue
        for a in range(n_amounts):
            for row in range(begin, end):
                earlier[row, a] = running[u(ids[row]), a]
            for row in range(begin, end):
                running[u(ids[row]), a] += amounts[row, a]
            for row in range(begin, end):
                own[row, a] = running[u(ids[row]), a] - earlier[row, a]
        begin = end


@inline
def _sums_before(
    sums: LevelSums, rows: np.ndarray, permutation: int, a: int, out: np.ndarray
) -> None:
    """An amount's sum over the rows of each row's level that come before it in a permutation."""
    ids = sums.ids
    totals = sums.totals
    earlier = sums.earlier
    first_half = sums.first_half
    own = sums.own
    amount, count = u(a), u(sums.n_amounts)
    for i in range(len(rows)):
        row = u(rows[i])
        level = u(ids[row])
        found = total = totals[level, amount]
        if rows[i] < sums.n_rows and totals[level, count] < sums.settled:
            found = earlier[row, amount]
            if permutation:
                found += (total if rows[i] < sums.half else 0) - first_half[level, amount]
            if permutation == 2:
                found = total - found - own[row, amount]
        out[i] = found * sums.resolution


@inline
def _values(
    sums: LevelSums, recipes: Recipes, rows: np.ndarray, permutation: int, out: np.ndarray
) -> None:
    """Fill (recipes + 2, rows). The last two rows are scratch."""
    weights, amounts, last_target = out[-1], out[-2], 0
    _sums_before(sums, rows, permutation, 0, weights)
    for r in range(recipes.n_recipes):
        target, strength = recipes.targets[r], recipes.strengths[r]
        if not target:
            for i in range(len(rows)):
                out[r, i] = sums.totals[u(sums.ids[u(rows[i])]), u(sums.n_amounts)]
            continue
        if target != last_target:
            _sums_before(sums, rows, permutation, target, amounts)
        last_target, prior = target, recipes.priors[r]
        for i in range(len(rows)):
            mass = weights[i] + strength
            out[r, i] = (amounts[i] + strength * prior) / mass if mass > 0.0 else prior


def statistics(cpu: Threads, sums: LevelSums, recipes: Recipes, rows: np.ndarray) -> np.ndarray:
    values = np.empty((recipes.n_recipes + 2, len(rows)))
    _statistics(sums, recipes, rows, values)
    return values[:-2]


@jit
def _statistics(sums: LevelSums, recipes: Recipes, rows: np.ndarray, out: np.ndarray) -> None:
    _values(sums, recipes, rows, 0, out)


def statistic_borders(cpu: Threads, sample: np.ndarray, recipes: Recipes) -> np.ndarray:
    """Even steps over the central 99.6% of a mean; equal shares of the rows for a count."""
    borders = np.full((len(sample), STATISTIC_BINS), np.inf)
    steps, count = np.arange(1, STATISTIC_BINS), sample.shape[1]
    for row, ordered, is_mean in zip(
        borders, np.sort(narrowed(sample)), recipes.targets, strict=True
    ):
        if is_mean:
            low, high = float(ordered[count // 500]), float(ordered[-1 - count // 500])
            found = low + (high - low) * (steps / STATISTIC_BINS)
        else:
            found = ordered[steps * count // STATISTIC_BINS].astype(np.float64) + 0.5
        distinct = found[np.append(True, found[1:] > found[:-1])]
        row[: len(distinct)] = distinct
    return borders


def bin_statistics(
    cpu: Threads,
    sums: LevelSums,
    recipes: Recipes,
    borders: np.ndarray,
    bins: Bins,
    first_feature: int,
) -> None:
    cost = 3 * recipes.n_recipes * len(bins.column_of)
    cpu.spread(_bin_statistics, sums.n_all_rows, cost, sums, recipes, borders, bins, first_feature)


@jit
def _bin_statistics(
    sums: LevelSums,
    recipes: Recipes,
    borders: np.ndarray,
    bins: Bins,
    first_feature: int,
    begin: int,
    end: int,
) -> None:
    use_widest_vectors()
    values, rows = np.empty((recipes.n_recipes + 2, _CHUNK)), np.empty(_CHUNK, np.int32)
    for first in range(begin, end, _CHUNK):
        for i in range(_CHUNK):
            rows[i] = first + i
        for permutation in range(len(bins.column_of)):
            n = max(0, min(first + _CHUNK, end, sums.n_rows if permutation else end) - first)
            _values(sums, recipes, rows[:n], permutation, values)
            for r in range(recipes.n_recipes):
                if permutation and not recipes.targets[r]:  # a count is the same in all
                    continue
                out = column(bins, bins.column_of[permutation, first_feature + r])[first:]
                at = r * STATISTIC_BINS
                for i in range(n):
                    out[i] = (
                        1
                        + count_below(borders, at, values[r, i])
                        + count_below(borders, at + 16, values[r, i])
                    )
