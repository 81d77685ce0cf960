"""Sums that go from card to card. All else still goes through the hosts."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuboost.cluster.workers import Value, Workers
from gpuboost.runtime.declarations import Array


def has_nccl() -> bool:
    try:
        from cupy.cuda import nccl
    except ImportError:
        return False
    return nccl.available


class NcclWorkers:
    """Each worker's own card must be current, and must be no other's."""

    def __init__(self, hosts: Workers) -> None:
        import cupy
        from cupy.cuda import nccl

        self.hosts = hosts
        self.rank, self.count = hosts.rank, hosts.count
        self._cupy, self._nccl = cupy, nccl
        self._types = {"int32": nccl.NCCL_INT32, "int64": nccl.NCCL_INT64}
        # NCCL would wait for ever for a worker that does not come, so all meet here first.
        meeting = hosts.gather(nccl.get_unique_id() if hosts.rank == 0 else None)[0]
        self._communicator = nccl.NcclCommunicator(self.count, meeting, self.rank)

    def sum(self, array: Array) -> None:
        if isinstance(array, np.ndarray):
            self.hosts.sum(array)
        else:
            self._reduce(self._nccl.NCCL_SUM, array)

    def max(self, array: Array) -> None:
        if isinstance(array, np.ndarray):
            self.hosts.max(array)
        else:
            self._reduce(self._nccl.NCCL_MAX, array)

    def _reduce(self, operation: int, array: Any) -> None:
        if not array.flags.c_contiguous:
            raise TypeError("NCCL adds up only contiguous arrays")
        address = array.data.ptr
        dtype = self._types[array.dtype.name]
        stream = self._cupy.cuda.get_current_stream().ptr
        self._communicator.allReduce(address, address, array.size, dtype, operation, stream)

    def gather(self, value: Value) -> list[Value]:
        return self.hosts.gather(value)

    def exchange(self, parcels: list[Value]) -> list[Value]:
        return self.hosts.exchange(parcels)

    def abort(self) -> None:
        """From any thread. Sums that wait for a lost worker then end, unfinished."""
        self._communicator.abort()


@contextmanager
def through_nccl(hosts: Workers, ended: threading.Event) -> Iterator[NcclWorkers]:
    """`ended` must be set when the fit ends, and at once if it fails on any worker."""
    workers = NcclWorkers(hosts)

    def watch() -> None:
        ended.wait()
        workers.abort()

    threading.Thread(target=watch, daemon=True).start()
    yield workers
    hosts.gather(None)  # so that nobody's last sum is aborted
