"""Running a fit as if its card took no time. A part of `host_time`.

The fit runs once on the mock card, and all that the host learns from the card or from other workers
is recorded. It can then run again on an idle card, which takes every call and does nothing, while
the record gives the answers. What is left is the host's own work, CuPy's included.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, get_type_hints
from unittest import mock

import numpy as np

from gpuboost.backends.cpu import CpuBackend
from gpuboost.backends.cuda import CudaBackend
from gpuboost.backends.protocol import Backend
from gpuboost.cluster.workers import Workers
from tests.mock_card.driver import Driver
from tests.mock_card.libraries import host_view


class Record:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._downloads: list[bytes] = []
        self._messages: list[Any] = []  # from the other workers to the first
        self._unrecorded = threading.local()
        self._n_workers = 1

    @contextmanager
    def recording(self) -> Iterator[None]:
        def keep(address: int, size: int) -> None:
            if not getattr(self._unrecorded, "is_on", False):
                self._downloads.append(ctypes.string_at(address, size))

        with mock.patch.object(self.driver, "after_download", keep), _with_twins():
            yield

    @contextmanager
    def replaying(self) -> Iterator[None]:
        downloads = iter(self._downloads)

        def answer(address: int, size: int) -> None:
            content = next(downloads, b"")
            if len(content) != size:
                raise RuntimeError("The fit reads other arrays from the card than when recorded.")
            ctypes.memmove(address, content, size)

        with mock.patch.multiple(self.driver, is_idle=True, after_download=answer):
            yield
        if next(downloads, None) is not None:
            raise RuntimeError("The fit has read less from the card than when it was recorded.")

    def recorded_worker(self, workers: Workers) -> Workers:
        """Wrap a worker of a sharded fit, in its own thread. Only the first one is recorded."""
        self._n_workers, self._unrecorded.is_on = workers.count, workers.rank > 0
        if workers.rank > 0:
            return workers
        return _RecordedWorker(workers, self._messages, self._unrecorded)

    def replayed_worker(self) -> Workers:
        return _ReplayedWorker(self._n_workers, iter(self._messages))


class _RecordedWorker:
    def __init__(self, workers: Workers, messages: list, unrecorded: threading.local) -> None:
        self.rank, self.count = workers.rank, workers.count
        self._workers, self._messages, self._unrecorded = workers, messages, unrecorded

    def sum(self, array: Any) -> None:
        self._reduce(self._workers.sum, array)

    def max(self, array: Any) -> None:
        self._reduce(self._workers.max, array)

    def _reduce(self, operation: Callable[[Any], None], array: Any) -> None:
        self._unrecorded.is_on = True  # through NCCL, the host would read nothing
        operation(array)
        self._unrecorded.is_on = False
        if isinstance(array, np.ndarray):
            self._messages.append(array.copy())

    def gather(self, value: Any) -> list:
        self._messages.append(self._workers.gather(value))
        return list(self._messages[-1])

    def exchange(self, parcels: list) -> list:
        self._messages.append(self._workers.exchange(parcels))
        return list(self._messages[-1])


class _ReplayedWorker:
    """The first worker, without the others. A sum on the card costs it nothing."""

    def __init__(self, count: int, messages: Iterator) -> None:
        self.rank, self.count, self._messages = 0, count, messages

    def sum(self, array: Any) -> None:
        if isinstance(array, np.ndarray):
            array[...] = next(self._messages)

    def gather(self, _value: Any) -> list:
        return list(next(self._messages))

    max, exchange = sum, gather


def _with_twins() -> Any:
    """Let the CPU's twins do the stages that only change arrays, since PTX runs far more slowly."""
    import cupy

    cpu = CpuBackend(1)

    def on_host(value: object) -> object:
        if isinstance(value, cupy.ndarray):
            if not value.size:
                return np.empty(value.shape, value.dtype)
            assert value.flags.c_contiguous
            return host_view(value.data.ptr, value.dtype, value.shape)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(*map(on_host, value))
        return [*map(on_host, value)] if isinstance(value, list) else value

    def by_the_twin(stage: str) -> Callable[..., None]:
        return lambda _gpu, *arguments: getattr(cpu, stage)(*map(on_host, arguments))

    twins = {
        name: by_the_twin(name)
        for name, stage in vars(Backend).items()
        if not name.startswith("_") and get_type_hints(stage).get("return") is type(None)
    }
    # A twin needs scratch space for its thread, and would be missing from a replay of launches.
    return mock.patch.multiple(CudaBackend, n_threads=1, repeatable=lambda _, work: work, **twins)
