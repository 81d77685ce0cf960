"""Borders from a sample, and bins from borders."""

import numpy as np

from gpuboost.backends.cpu.tables import u
from gpuboost.backends.feature_structs import Codes
from gpuboost.backends.structs import MISSING_KEY, ROUNDING_GAPS, Bins
from gpuboost.runtime.hashing import draw
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.bits import double_bits, double_from_bits
from gpuboost.runtime.machine.intrinsics import use_widest_vectors
from gpuboost.runtime.threads import Threads
from gpuboost.tables.bins import PADDED, SCRATCH, find_bins

_CHUNK = 256  # rows whose inputs stay in the cache while each feature is visited


@inline
def _flip(bits: int) -> int:
    """Between a float's bits and a key of the same order; its own inverse."""
    return bits ^ ((bits >> 63) & MISSING_KEY)


@inline
def _key(number: float) -> int:
    value = np.float64(number) + 0.0  # which makes -0 into 0
    return _flip(double_bits(value)) if value == value else MISSING_KEY


@jit
def hash_rows(numbers: np.ndarray, hashes: np.ndarray, begin: int, end: int) -> None:
    """Write a 64-bit hash for each of the rows `begin..end` of `numbers`."""
    for row in range(begin, end):
        mixed = u(0)
        for f in range(numbers.shape[1]):
            mixed = draw(mixed, _key(numbers[row, f]))
        hashes[row] = mixed


@jit
def sample_rows(numbers: np.ndarray, rows: np.ndarray, sample: np.ndarray, at: int) -> None:
    """Write order-preserving keys of `numbers[rows]` to `sample[:, at:]`."""
    for first in range(0, len(rows), _CHUNK):
        for f in range(numbers.shape[1]):
            for i in range(first, min(first + _CHUNK, len(rows))):
                sample[f, at + i] = _key(numbers[rows[i], f])


def find_borders(cpu: Threads, sample: np.ndarray, max_bin: int) -> tuple[np.ndarray, ...]:
    borders = np.full((len(sample), PADDED), np.inf)

    def work(begin: int, end: int) -> None:
        sample[begin:end].sort(axis=1)
        _borders(sample[begin:end], max_bin, borders[begin:end])

    cpu.spread(work, len(sample), 10 * sample.shape[1])
    return borders, sample[:, -1] == MISSING_KEY, sample[:, 0] != MISSING_KEY


@inline
def _end_of_value(keys: np.ndarray, at: int, end: int) -> int:
    after = at + 1
    while after < end and keys[after] == keys[at]:
        after += 1
    return after


@inline
def _border_between(low: float, high: float) -> float:
    """Return a border between two values, or infinity (none) if they differ only by rounding."""
    if high - low < 1.0 and (high - low) * ROUNDING_GAPS <= max(high, -low):
        return np.inf
    middle = low * 0.5 + high * 0.5
    return middle if low <= middle < high else low


@jit
def _borders(sample: np.ndarray, max_bin: int, borders: np.ndarray) -> None:
    for f in range(len(sample)):
        keys = sample[f]
        n = sample.shape[1]
        while n and keys[n - 1] == MISSING_KEY:
            n -= 1
        # A heavy value fills a bin alone; the light ones share the other bins evenly.
        n_values = heavy = light = at = 0
        while at < n:
            count = _end_of_value(keys, at, n) - at
            n_values += 1
            heavy += count * max_bin >= n
            light += count * (count * max_bin < n)
            at += count
        made = filled = at = 0
        after = _end_of_value(keys, 0, n)
        while after < n and made < max_bin - 1:
            following = _end_of_value(keys, after, n)
            n_values -= 1
            is_heavy = (after - at) * max_bin >= n
            heavy -= is_heavy
            filled += 0 if is_heavy else after - at
            beside_heavy = is_heavy or (following - after) * max_bin >= n
            is_full = filled * (max_bin - made - heavy) >= light
            if n_values < max_bin - made or beside_heavy or is_full:
                low, high = double_from_bits(_flip(keys[at])), double_from_bits(_flip(keys[after]))
                borders[f, made] = _border_between(low, high)
                made += 1
                light -= filled
                filled = 0
            at, after = after, following


def bin_rows(
    cpu: Threads,
    numbers: np.ndarray,
    inputs: np.ndarray,
    borders: np.ndarray,
    first_place: int,
    columns: np.ndarray,
) -> None:
    cost = 3 * len(inputs)
    cpu.spread(_bin_rows, len(numbers), cost, numbers, inputs, borders, first_place, columns)


@jit
def _bin_rows(
    numbers: np.ndarray,
    inputs: np.ndarray,
    borders: np.ndarray,
    first_place: int,
    columns: np.ndarray,
    begin: int,
    end: int,
) -> None:
    use_widest_vectors()
    values = np.empty(_CHUNK + SCRATCH)
    for first in range(begin, end, _CHUNK):
        rows = numbers[first : min(first + _CHUNK, end)]
        for f in range(len(inputs)):
            source = u(inputs[f])
            if borders[f, 1] == np.inf:  # an indicator needs no search
                border, out = borders[f, 0], columns[f][first_place + first :]
                for i in range(len(rows)):
                    value = np.float64(rows[i, source])
                    out[i] = int(value == value) + int(value > border)
                continue
            for i in range(len(rows)):
                values[i] = rows[i, source]
            find_bins(borders, f, values, len(rows), columns[f], first_place + first)


def bin_rotated(cpu: Threads, bins: Bins, pairs: np.ndarray, tables: np.ndarray) -> None:
    for (first, second, feature), table in zip(pairs.tolist(), tables, strict=True):
        inputs = bins.numeric[first], bins.numeric[second]
        out = bins.derived[feature - bins.n_numeric]
        cpu.spread(_bin_rotated, len(out), 4, *inputs, table, out)


@jit
def _bin_rotated(
    first: np.ndarray, second: np.ndarray, table: np.ndarray, out: np.ndarray, begin: int, end: int
) -> None:
    use_widest_vectors()
    values = np.empty(_CHUNK + SCRATCH)
    for at in range(begin, end, _CHUNK):
        n = min(_CHUNK, end - at)
        for i in range(n):
            values[i] = table[0, first[u(at + i)]] + table[1, second[u(at + i)]]
        find_bins(table, 2, values, n, out, at)


def bin_codes(
    cpu: Threads, codes: Codes, lookups: np.ndarray, tables: np.ndarray, bins: Bins
) -> None:
    for number, feature, start in lookups.tolist():
        out = bins.derived[None, feature - bins.n_numeric]
        cpu.spread(_take, codes.n_all_rows, 1, tables[None, start:], codes.categories[number], out)


def take(cpu: Threads, table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return `table[..., places]`. NumPy's would widen the places first, and use one thread."""
    rows = np.atleast_2d(table)
    out = np.empty((len(rows), len(places)), table.dtype)
    cpu.spread(_take, len(places), len(rows), rows, places, out)
    return out.reshape(*table.shape[:-1], len(places))


@jit
def _take(rows: np.ndarray, places: np.ndarray, out: np.ndarray, begin: int, end: int) -> None:
    for row in range(len(rows)):
        for i in range(begin, end):
            out[row, u(i)] = rows[row, u(places[u(i)])]
