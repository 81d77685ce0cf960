"""Numbering the levels of a combination."""

import numpy as np

from gpuboost.backends.cpu.tables import u
from gpuboost.backends.layout import hash_table_size
from gpuboost.backends.protocol import Levels
from gpuboost.runtime.hashing import draw
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.intrinsics import prefetch, use_widest_vectors
from gpuboost.runtime.threads import Threads

_AHEAD = 16


def mix_codes(cpu: Threads, keys: np.ndarray, codes: np.ndarray) -> None:
    cpu.spread(_mix_codes, len(keys), 1, keys, codes)


@jit
def _mix_codes(keys: np.ndarray, codes: np.ndarray, begin: int, end: int) -> None:
    use_widest_vectors()
    for row in range(begin, end):
        keys[u(row)] = draw(keys[u(row)], codes[u(row)])


def pair_keys(cpu: Threads, parents: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return parents.astype(np.int64) << 32 | codes[: len(parents)]


def count_keys(cpu: Threads, keys: np.ndarray, count: np.ndarray) -> None:
    count += len(_in_order_met(keys)[1])


def number_keys(cpu: Threads, keys: np.ndarray, capacity: int) -> Levels:
    ids, met = _in_order_met(keys)
    order = np.argsort(met)
    ranks = np.empty(len(met), np.int32)
    ranks[order] = np.arange(len(met))
    distinct = np.zeros(capacity, np.int64)
    distinct[: len(met)] = met[order]
    return Levels(ranks.take(ids), capacity, None, distinct, np.array([len(met)]))


def _in_order_met(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct keys, and those."""
    ids = np.empty(len(keys), np.int32)
    met = np.empty(len(keys), np.int64)
    table = np.zeros(hash_table_size(len(keys)), np.int32)
    n_met = _number(keys, table, ids, met)
    return ids, met[:n_met]


@inline
def _first_place(key: int, mask: np.uint64) -> np.uint64:
    return (u(key) * u(0x9E3779B97F4A7C15) >> u(32)) & mask


@jit
def _number(keys: np.ndarray, table: np.ndarray, ids: np.ndarray, met: np.ndarray) -> int:
    """A place of the hash table holds 1 + an id."""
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
