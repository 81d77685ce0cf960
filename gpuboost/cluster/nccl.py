"""Sums that go from card to card. All else still goes through the hosts.

A fit that loses a worker must abort the sums that wait for it. NCCL allows that only for a
non-blocking communicator, and while no thread is inside one of its calls. CuPy's communicator
blocks, so this module calls NCCL's C functions itself.
"""

import ctypes as c
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from gpuboost.cluster.workers import Value, Workers
from gpuboost.runtime.cards import on_card
from gpuboost.runtime.declarations import Array

# From nccl.h
_SUCCESS, _IN_PROGRESS = 0, 7
_SUM, _MAX = 0, 2
_TYPES = {np.dtype(np.int32): 2, np.dtype(np.int64): 4}


class _UniqueId(c.Structure):
    _fields_ = (("internal", c.c_ubyte * 128),)


class _Config(c.Structure):
    """`ncclConfig_t` as of NCCL 2.14. Later versions give their further fields the defaults."""

    _fields_ = (
        ("size", c.c_size_t),
        ("magic", c.c_uint),
        ("version", c.c_uint),
        ("blocking", c.c_int),
        ("cluster_size", c.c_int),  # a later field, which lies in the struct's padding
    )


_NON_BLOCKING = _Config(c.sizeof(_Config), 0xCAFEBEEF, 21_400, 0, -(2**31))


@cache
def library() -> c.CDLL | None:
    """Return NCCL's shared library, or None if there is none of version 2.14 or later."""
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        nccl = c.CDLL(load_nvidia_dynamic_lib("nccl").abs_path)
    except DynamicLibNotFoundError:
        return None
    nccl.ncclGetErrorString.restype = c.c_char_p
    return nccl if hasattr(nccl, "ncclCommInitRankConfig") else None


def has_nccl() -> bool:
    """Say whether a usable NCCL is installed."""
    return library() is not None


class NcclWorkers:
    """Implements `Workers` with NCCL for arrays on a card, and leaves all else to `hosts`.

    Each worker's own card must be current, and must be no other's.
    """

    def __init__(self, hosts: Workers) -> None:
        import cupy

        nccl = library()
        assert nccl is not None
        self.hosts = hosts
        self.rank, self.count = hosts.rank, hosts.count
        self._cupy, self._nccl, self._card = cupy, nccl, cupy.cuda.runtime.getDevice()
        self._communicator = c.c_void_p()
        self._lock = threading.Lock()  # held during each call on the communicator
        self._is_aborted = False

    def connect(self) -> None:
        """Set up the communicator. All workers call this together."""
        own = _UniqueId()
        if self.rank == 0:
            self._check(self._nccl.ncclGetUniqueId(c.pointer(own)))
        meeting = _UniqueId.from_buffer_copy(self.hosts.gather(bytes(own))[0])
        arguments = self.count, meeting, self.rank, c.pointer(_NON_BLOCKING)
        self._complete(self._nccl.ncclCommInitRankConfig, c.pointer(self._communicator), *arguments)

    def sum(self, array: Array) -> None:
        if isinstance(array, np.ndarray):
            self.hosts.sum(array)
        else:
            self._reduce(_SUM, array)

    def max(self, array: Array) -> None:
        if isinstance(array, np.ndarray):
            self.hosts.max(array)
        else:
            self._reduce(_MAX, array)

    def _reduce(self, operation: int, array: Any) -> None:
        if not array.flags.c_contiguous:
            raise TypeError("NCCL adds up only contiguous arrays")
        address = c.c_void_p(array.data.ptr)
        stream = c.c_void_p(self._cupy.cuda.get_current_stream().ptr)
        values = address, address, c.c_size_t(array.size), _TYPES[array.dtype]
        self._complete(self._nccl.ncclAllReduce, *values, operation, self._communicator, stream)

    def gather(self, value: Value) -> list[Value]:
        return self.hosts.gather(value)

    def exchange(self, parcels: list[Value]) -> list[Value]:
        return self.hosts.exchange(parcels)

    def abort(self) -> None:
        """End the sums that wait for a lost worker. Any thread may call this, at any time."""
        with self._lock:
            if self._communicator and not self._is_aborted:
                with on_card(self._card):
                    self._nccl.ncclCommAbort(self._communicator)
            self._is_aborted = True

    def _complete(self, function: Callable[..., int], *arguments: object) -> None:
        """Call `function`, and wait until NCCL has set it up or put it on the stream."""
        state = c.c_int(self._call(function, *arguments))
        while state.value == _IN_PROGRESS:
            time.sleep(0)  # which lets `abort` take the lock
            poll = self._nccl.ncclCommGetAsyncError
            self._check(self._call(poll, self._communicator, c.pointer(state)))
        self._check(state.value)

    def _call(self, function: Callable[..., int], *arguments: object) -> int:
        with self._lock:
            if self._is_aborted:
                raise RuntimeError("The sums through NCCL were aborted, since the fit has ended.")
            return function(*arguments)

    def _check(self, status: int) -> None:
        if status != _SUCCESS:
            cause = self._nccl.ncclGetErrorString(status).decode()
            raise RuntimeError(f"NCCL failed: {cause}. NCCL_DEBUG=WARN makes it say more.")


@contextmanager
def through_nccl(hosts: Workers, ended: threading.Event) -> Iterator[NcclWorkers]:
    """Connect the workers' cards for the length of a fit.

    `ended` must be set when the fit ends, and at once if it fails on any worker.
    """
    workers = NcclWorkers(hosts)

    def watch() -> None:
        ended.wait()
        workers.abort()

    threading.Thread(target=watch, daemon=True).start()  # a worker may be lost during the set-up
    try:
        workers.connect()
        yield workers
        hosts.gather(None)  # so that nobody's last sum is aborted
    finally:
        workers.abort()  # which also frees the communicator
