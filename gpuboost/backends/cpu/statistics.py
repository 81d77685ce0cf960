"""Combinations of categories, and ordered target statistics."""

import numpy as np

from gpuboost.backends.cpu.tables import u
from gpuboost.backends.protocol import Ordering, Statistic
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads


def combine(
    cpu: Threads, parents: np.ndarray, codes: np.ndarray, sizes: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    order = np.arange(len(parents), dtype=np.int32)
    for digits, size in ((codes, sizes[1]), (parents, sizes[0])):
        order, unsorted = np.empty_like(order), order
        _counting_sort(digits, np.zeros(size + 1, np.int32), unsorted, order)
    ids, keys = np.empty_like(order), np.empty(len(order), np.int64)
    return ids, keys[: _number_pairs(parents, codes, order, ids, keys)].copy()


@jit
def _counting_sort(digits: np.ndarray, at: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for digit in digits:
        at[u(digit + 1)] += 1
    for digit in range(1, len(at)):
        at[digit] += at[digit - 1]
    for row in rows:
        digit = u(digits[u(row)])
        out[u(at[digit])] = row
        at[digit] += 1


@jit
def _number_pairs(
    parents: np.ndarray, codes: np.ndarray, order: np.ndarray, ids: np.ndarray, keys: np.ndarray
) -> int:
    count, last = 0, -1
    for row in order:
        key = int(parents[u(row)]) << 32 | int(codes[u(row)])
        count += key != last
        keys[u(count - 1)] = last = key
        ids[u(row)] = count - 1
    return count


def level_totals(cpu: Threads, ids: np.ndarray, n_levels: int, amounts: np.ndarray) -> np.ndarray:
    totals = np.zeros((n_levels, amounts.shape[1] + 1), np.int64)
    _level_totals(ids, amounts, totals)
    return totals


@inline
def _add_row(sums: np.ndarray, level: int, amounts: np.ndarray, row: int) -> None:
    for a in range(amounts.shape[1]):
        sums[u(level), a] += amounts[u(row), a]


@jit
def _level_totals(ids: np.ndarray, amounts: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(amounts)):
        _add_row(totals, ids[row], amounts, row)
        totals[u(ids[row]), u(amounts.shape[1])] += 1


def earlier_sums(
    cpu: Threads, ids: np.ndarray, n_levels: int, amounts: np.ndarray, order: Ordering
) -> np.ndarray:
    earlier, running = np.empty_like(amounts), np.zeros((n_levels, amounts.shape[1]), np.int64)
    _earlier_sums(ids, amounts, order.rows, order.blocks, running, earlier)
    return earlier


@jit
def _earlier_sums(
    ids: np.ndarray,
    amounts: np.ndarray,
    rows: np.ndarray,
    blocks: np.ndarray,
    running: np.ndarray,
    earlier: np.ndarray,
) -> None:
    added = 0
    for position in range(len(rows)):
        while blocks[u(added)] < blocks[position]:
            _add_row(running, ids[u(rows[u(added)])], amounts, rows[u(added)])
            added += 1
        row = u(rows[position])
        for a in range(amounts.shape[1]):
            earlier[row, a] = running[u(ids[row]), a]


def statistic(
    cpu: Threads, ids: np.ndarray, earlier: np.ndarray, totals: np.ndarray, recipe: Statistic
) -> np.ndarray:
    values = np.empty(len(ids))
    cpu.spread(_statistic, len(ids), 3, ids, earlier, totals, *recipe, values)
    return values


@jit
def _statistic(
    ids: np.ndarray,
    earlier: np.ndarray,
    totals: np.ndarray,
    target: int,
    prior: float,
    strength: float,
    unit: float,
    settled: int,
    values: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for row in range(begin, end):
        level = u(ids[u(row)])
        count = totals[level, u(totals.shape[1] - 1)]
        weight, amount = totals[level, 0], totals[level, u(target)]
        if row < len(earlier) and count < settled:
            weight, amount = earlier[u(row), 0], earlier[u(row), u(target)]
        mean = (amount * unit + strength * prior) / (weight * unit + strength)
        values[u(row)] = mean if target else count
