"""Numbering the levels of a batch of columns or combinations."""

from collections.abc import Sequence

import numpy as np

from gpuboost.backends.cpu.tables import u
from gpuboost.backends.feature_structs import Codes
from gpuboost.backends.layout import hash_table_size
from gpuboost.backends.protocol import Levels
from gpuboost.runtime.hashing import draw
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.intrinsics import prefetch, use_widest_vectors
from gpuboost.runtime.threads import Threads

_AHEAD = 16
_CHUNK = 512  # rows whose codes and keys stay in the cache
_NANOSECONDS_A_ROW = 8


def stack_codes(
    cpu: Threads, codes: Codes, inputs: np.ndarray, first_levels: np.ndarray
) -> np.ndarray:
    return (codes.categories[inputs, : codes.n_all_rows] + first_levels[:, None]).ravel()


@inline
def _read_codes(codes: Codes, factor: int, first_row: int, n: int, out: np.ndarray) -> None:
    if factor < codes.n_categories:
        source = codes.categories[factor][first_row:]
        for i in range(n):
            out[i] = source[i]
    else:
        feature = factor - codes.n_categories
        bins, code_of = codes.numeric[feature][first_row:], codes.coarse[feature]
        for i in range(n):
            out[i] = code_of[bins[i]]


def count_levels(cpu: Threads, codes: Codes, combinations: np.ndarray) -> np.ndarray:
    counts, n_rows = np.empty(len(combinations), np.int32), codes.n_rows

    def count(begin: int, end: int) -> None:
        ids, keys = np.empty(n_rows, np.int32), np.empty(n_rows, np.int64)
        for m in range(begin, end):
            counts[m] = _number_combination(codes, combinations, m, ids, keys)

    cpu.spread(count, len(combinations), _NANOSECONDS_A_ROW * n_rows)
    return counts


def number_levels(
    cpu: Threads, codes: Codes, combinations: np.ndarray, n_rows: int, most_levels: Sequence[int]
) -> Levels:
    ids = np.empty((len(combinations), n_rows), np.int32)
    keys = np.empty(sum(most_levels), np.int64)
    n_keys = 0
    for m, most in enumerate(most_levels):
        n_found = _number_combination(codes, combinations, m, ids[m], keys[n_keys : n_keys + most])
        if n_keys:
            ids[m] += n_keys
        n_keys += n_found
    return Levels(ids.ravel(), len(keys), len(combinations), keys, np.array([n_keys], np.int32))


def _number_combination(
    codes: Codes, combinations: np.ndarray, m: int, ids: np.ndarray, keys: np.ndarray
) -> int:
    """Fill the rows' ids and the levels' keys in the order met, and return the levels' number."""
    factors = combinations[m][combinations[m] >= 0]
    table = np.zeros(hash_table_size(len(keys)), np.int32)
    level_codes = np.empty((len(keys), len(factors)), np.int32)
    return _number_rows(codes, factors, m, table, level_codes, ids, keys)


@inline
def _has_codes(level_codes: np.ndarray, level: int, chunk: np.ndarray, i: int) -> bool:
    differences = 0
    for f in range(len(chunk)):
        differences |= level_codes[u(level), f] ^ chunk[f, i]
    return differences == 0


@jit
def _number_rows(
    codes: Codes,
    factors: np.ndarray,
    seed: int,
    table: np.ndarray,
    level_codes: np.ndarray,
    ids: np.ndarray,
    keys: np.ndarray,
) -> int:
    """A place of the hash table holds 1 + an id."""
    use_widest_vectors()
    chunk = np.empty((len(factors), _CHUNK), np.int32)
    hashes = np.zeros(_CHUNK + _AHEAD, np.uint64)
    count, mask = 0, u(len(table) - 1)
    for first in range(0, len(ids), _CHUNK):
        n = min(_CHUNK, len(ids) - first)
        hashes[:n] = seed
        for f in range(len(factors)):
            _read_codes(codes, factors[f], first, n, chunk[f])
            for i in range(n):
                hashes[i] = draw(hashes[i], chunk[f, i])
        for i in range(n):
            prefetch(table, hashes[i + _AHEAD] & mask)
            place = hashes[i] & mask
            while table[place] and not _has_codes(level_codes, table[place] - 1, chunk, i):
                place = (place + u(1)) & mask
            if not table[place]:
                for f in range(len(factors)):
                    level_codes[u(count), f] = chunk[f, i]
                keys[u(count)] = hashes[i]
                count += 1
                table[place] = count
            ids[u(first + i)] = table[place] - 1
    return count


def pair_keys(
    cpu: Threads, codes: Codes, parents: np.ndarray, extensions: np.ndarray
) -> np.ndarray:
    keys = np.empty((len(extensions), codes.n_rows), np.int64)
    for out, (parent, factor, shift) in zip(keys, extensions.tolist(), strict=True):
        _pair_keys(codes, parents[parent], factor, shift, out)
    return keys.ravel()


@jit
def _pair_keys(
    codes: Codes, parent_ids: np.ndarray, factor: int, shift: int, out: np.ndarray
) -> None:
    _read_codes(codes, factor, 0, len(out), out)
    for row in range(len(out)):
        out[row] |= (parent_ids[row] + shift) << 32


def number_keys(cpu: Threads, keys: np.ndarray, capacity: int) -> Levels:
    ids, distinct = np.empty(len(keys), np.int32), np.empty(capacity, np.int64)
    count = _number(keys, np.zeros(hash_table_size(capacity), np.int32), ids, distinct)
    order = np.argsort(distinct[:count])
    ranks = np.empty(count, np.int32)
    ranks[order] = np.arange(count)
    distinct[:count] = distinct[order]
    return Levels(ranks.take(ids), capacity, keys=distinct, n_keys=np.array([count], np.int32))


@inline
def _first_place(key: int, mask: np.uint64) -> np.uint64:
    return (u(key) * u(0x9E3779B97F4A7C15) >> u(32)) & mask


@jit
def _number(keys: np.ndarray, table: np.ndarray, ids: np.ndarray, met: np.ndarray) -> int:
    """Number the keys in the order met. A place of the hash table holds 1 + an id."""
    count = 0
    mask = u(len(table) - 1)
    for row in range(len(keys)):
        prefetch(table, _first_place(keys[min(row + _AHEAD, len(keys) - 1)], mask))
        key = keys[row]
        place = _first_place(key, mask)
        while table[place] and met[u(table[place] - 1)] != key:
            place = (place + u(1)) & mask
        if not table[place]:
            met[u(count)] = key
            count += 1
            table[place] = count
        ids[row] = table[place] - 1
    return count
