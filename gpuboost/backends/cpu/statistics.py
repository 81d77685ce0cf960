"""Ordered target statistics, from one scan of the stored order."""

from itertools import cycle

import numpy as np

from gpuboost.backends.cpu.tables import column, u
from gpuboost.backends.feature_structs import STATISTIC_BINS, LevelSums, Recipes
from gpuboost.backends.protocol import Levels
from gpuboost.backends.structs import Bins
from gpuboost.runtime.float32 import narrowed
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.intrinsics import count_below, use_widest_vectors
from gpuboost.runtime.threads import Threads

_CHUNK = 256
_NO_GROUPS = np.zeros(0, np.int32)


def level_totals(cpu: Threads, levels: Levels, amounts: np.ndarray) -> np.ndarray:
    totals = np.zeros((levels.capacity, amounts.shape[1] + 1), np.int64)
    for ids in np.split(levels.ids, levels.n_groupings):
        _level_totals(ids, amounts, totals)
    return totals


@jit
def _level_totals(ids: np.ndarray, amounts: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(amounts)):
        level = u(ids[row])
        for a in range(amounts.shape[1]):
            totals[level, a] += amounts[row, a]
        totals[level, u(amounts.shape[1])] += 1


def _of_grouping(sums: LevelSums, m: int) -> LevelSums:
    """Return the view of one grouping of the batch, whose cells are simply its rows."""
    cells = slice(m * sums.n_all_rows, (m + 1) * sums.n_all_rows)
    own = sums.own[cells] if sums.in_groups else sums.own
    return sums._replace(ids=sums.ids[cells], earlier=sums.earlier[cells], own=own, n_groupings=1)


def scan_levels(
    cpu: Threads, sums: LevelSums, amounts: np.ndarray, group_numbers: np.ndarray | None
) -> None:
    groupings = [_of_grouping(sums, m) for m in range(sums.n_groupings)]
    group_numbers = _NO_GROUPS if group_numbers is None else group_numbers
    for grouping in groupings:
        _scan_rows(grouping, amounts, group_numbers, 0, sums.half)
    sums.first_half[...] = sums.totals
    for grouping in groupings:
        _scan_rows(grouping, amounts, group_numbers, sums.half, sums.n_rows)


@jit
def _scan_rows(
    sums: LevelSums, amounts: np.ndarray, group_numbers: np.ndarray, first_row: int, end_row: int
) -> None:
    """Add some rows, which are whole groups, to the running totals."""
    ids, running, earlier, own = sums.ids, sums.totals, sums.earlier, sums.own
    n_amounts = amounts.shape[1]
    if not sums.in_groups:
        for row in range(first_row, end_row):
            level = u(ids[u(row)])
            for a in range(n_amounts):
                earlier[u(row), a] = running[level, a]
                running[level, a] += amounts[u(row), a]
            running[level, u(n_amounts)] += 1
        return
    begin = first_row
    for end in range(first_row + 1, end_row + 1):
        if end < end_row and group_numbers[end] == group_numbers[begin]:
            continue
        for a in range(n_amounts):
            for row in range(begin, end):
                earlier[row, a] = running[u(ids[row]), a]
            for row in range(begin, end):
                running[u(ids[row]), a] += amounts[row, a]
            for row in range(begin, end):
                own[row, a] = running[u(ids[row]), a] - earlier[row, a]
        for row in range(begin, end):
            running[u(ids[row]), u(n_amounts)] += 1
        begin = end


@inline
def _sums_before(
    sums: LevelSums, rows: np.ndarray, permutation: int, a: int, out: np.ndarray
) -> None:
    """An amount's sum over the rows of each row's level that come before it in a permutation."""
    ids, totals, earlier = sums.ids, sums.totals, sums.earlier
    first_half, own = sums.first_half, sums.own
    amount, count = u(a), u(sums.n_amounts)
    for i in range(len(rows)):
        row = u(rows[i])
        level = u(ids[row])
        found = total = totals[level, amount]
        if rows[i] < sums.n_rows and totals[level, count] < sums.unordered_from:
            found = earlier[row, amount]
            if permutation:
                found += (total if rows[i] < sums.half else 0) - first_half[level, amount]
            if permutation == 2:
                found = total - found - own[row, amount]
        out[i] = found * sums.resolution


@inline
def _smoothed_mean(amount: float, weight: float, strength: float, prior: float) -> float:
    mass = weight + strength
    return (amount + strength * prior) / mass if mass > 0.0 else prior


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
            out[r, i] = _smoothed_mean(amounts[i], weights[i], strength, prior)


def statistics(cpu: Threads, sums: LevelSums, recipes: Recipes, rows: np.ndarray) -> np.ndarray:
    n_recipes = recipes.n_recipes
    values = np.empty((sums.n_groupings * n_recipes + 2, len(rows)))
    for m in range(sums.n_groupings):  # a grouping's two rows of scratch are those after its own
        _statistics(_of_grouping(sums, m), recipes, rows, values[m * n_recipes :][: n_recipes + 2])
    return values[:-2]


@jit
def _statistics(sums: LevelSums, recipes: Recipes, rows: np.ndarray, out: np.ndarray) -> None:
    _values(sums, recipes, rows, 0, out)


def statistic_borders(cpu: Threads, sample: np.ndarray, recipes: Recipes) -> np.ndarray:
    """Even steps over the central 99.6% of a mean; equal fractions of the rows for a count."""
    borders = np.full((len(sample), STATISTIC_BINS), np.inf)
    steps, count = np.arange(1, STATISTIC_BINS), sample.shape[1]
    for row, ordered, is_mean in zip(borders, np.sort(narrowed(sample)), cycle(recipes.targets)):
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
    first_features: np.ndarray,
) -> None:
    cost = 3 * recipes.n_recipes * len(bins.column_of)
    by_grouping = borders.reshape(sums.n_groupings, recipes.n_recipes, STATISTIC_BINS)
    for m, first_feature in enumerate(first_features.tolist()):
        arguments = _of_grouping(sums, m), recipes, by_grouping[m], bins, first_feature
        cpu.spread(_bin_statistics, sums.n_all_rows, cost, *arguments)


@inline
def _bin_of(borders: np.ndarray, row: int, value: float) -> int:
    at = row * STATISTIC_BINS
    return 1 + count_below(borders, at, value) + count_below(borders, at + 16, value)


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
                for i in range(n):
                    out[i] = _bin_of(borders, r, values[r, i])


def bin_levels(
    cpu: Threads,
    totals: np.ndarray,
    resolution: float,
    recipes: Recipes,
    borders: np.ndarray,
    lookups: np.ndarray,
    out: np.ndarray,
) -> None:
    no_rows = np.zeros((1, totals.shape[1]), np.int64)
    for first_level, n_levels, recipe, row, start in lookups.tolist():
        arguments = resolution, recipes, recipe, borders[row]
        _bin_levels(totals[first_level : first_level + n_levels], *arguments, out[start:])
        _bin_levels(no_rows, *arguments, out[start + n_levels :])


@jit
def _bin_levels(
    totals: np.ndarray,
    resolution: float,
    recipes: Recipes,
    r: int,
    borders: np.ndarray,
    out: np.ndarray,
) -> None:
    target, strength, prior = recipes.targets[r], recipes.strengths[r], recipes.priors[r]
    for level in range(len(totals)):
        value = float(totals[level, -1])
        if target:
            amount, weight = totals[level, target] * resolution, totals[level, 0] * resolution
            value = _smoothed_mean(amount, weight, strength, prior)
        out[level] = _bin_of(borders, 0, value)
