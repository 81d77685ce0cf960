"""Workers that are threads of one process."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gpuboost.cluster.workers import Value
from gpuboost.runtime.cards import beside, to_host
from gpuboost.runtime.declarations import Array


class ThreadWorker:
    def __init__(self, rank: int, table: list, barrier: threading.Barrier) -> None:
        self.rank, self.count = rank, len(table)
        self._table, self._barrier = table, barrier

    def sum(self, array: Array) -> None:
        self._reduce(np.add, array)

    def max(self, array: Array) -> None:
        self._reduce(np.maximum, array)

    def _reduce(self, operation: np.ufunc, array: Array) -> None:
        if array.dtype.kind not in "iu":
            raise TypeError(f"Workers add up integers alone, not {array.dtype}")
        arrays = self.gather(to_host(array).copy())
        array[...] = beside(array, operation.reduce(arrays, dtype=array.dtype))

    def gather(self, value: Value) -> list[Value]:
        self._table[self.rank] = value
        self._barrier.wait()
        values = list(self._table)
        self._barrier.wait()
        return values

    def exchange(self, parcels: list[Value]) -> list[Value]:
        return [theirs[self.rank] for theirs in self.gather(parcels)]


def in_threads(count: int, work: Callable[[ThreadWorker], Value]) -> list[Value]:
    """Run `work` on `count` workers. An error on one stops them all, and is raised."""
    table = [None] * count
    barrier = threading.Barrier(count)

    def run(rank: int) -> Value:
        try:
            return work(ThreadWorker(rank, table, barrier))
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(count) as threads:
        futures = [threads.submit(run, rank) for rank in range(count)]
    for future in futures:
        error = future.exception()
        if error and not isinstance(error, threading.BrokenBarrierError):
            raise error
    return [future.result() for future in futures]
