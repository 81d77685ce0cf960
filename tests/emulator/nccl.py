"""Stands in for NCCL's C library, with the ranks in threads, and holds callers to its manual.

It has only non-blocking communicators. An operation is in progress until all ranks have begun it.
"""

import ctypes
import threading
import time
import uuid
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

SUCCESS, INVALID_USAGE, IN_PROGRESS = 0, 5, 7
_TYPES = {2: ctypes.c_int32, 4: ctypes.c_int64}
_OPERATIONS = {0: np.add, 2: np.maximum}


class Part(NamedTuple):
    """What one rank brings to an operation."""

    communicator: "Communicator"
    array: np.ndarray | None


@dataclass
class Communicator:
    n_ranks: int
    card: int
    arrived: list  # the parts of the operation that is in progress; all ranks share the list
    state: int = SUCCESS
    is_aborted: bool = False
    in_use: threading.Lock = field(default_factory=threading.Lock)


def _current_card():
    import cupy

    return cupy.cuda.runtime.getDevice()


class Library:
    def __init__(self):
        self.communicators = []
        self.n_sums = 0
        self.misuses = []  # kept, since an error in a watching thread would reach no test
        self._meetings = defaultdict(list)
        self._lock = threading.Lock()

    def _require(self, condition, misuse):
        if not condition:
            self.misuses.append(misuse)
            raise AssertionError(misuse)

    @contextmanager
    def _using(self, handle):
        communicator = self.communicators[handle.value - 1]
        self._require(communicator.in_use.acquire(blocking=False), "two threads are inside calls")
        try:
            self._require(not communicator.is_aborted, "a call after the abort")
            self._require(communicator.card == _current_card(), "another card is current")
            time.sleep(0)  # a chance for another thread to intrude
            yield communicator
        finally:
            communicator.in_use.release()

    def _arrive(self, communicator, array, finish):
        """The last rank to arrive calls `finish` with all the parts, and it returns their state."""
        self._require(communicator.state == SUCCESS, "an operation before the last has ended")
        with self._lock:
            communicator.state = IN_PROGRESS
            communicator.arrived.append(Part(communicator, array))
            if len(communicator.arrived) == communicator.n_ranks:
                state = finish(communicator.arrived)
                for part in communicator.arrived:
                    part.communicator.state = state
                communicator.arrived.clear()
        return IN_PROGRESS

    def ncclGetErrorString(self, status):
        return {INVALID_USAGE: b"invalid usage"}[status]

    def ncclGetUniqueId(self, unique_id):
        unique_id.contents.internal[:16] = uuid.uuid4().bytes
        return SUCCESS

    def ncclCommInitRankConfig(self, handle, n_ranks, unique_id, _rank, config):
        def check_cards(parts):
            cards = {part.communicator.card for part in parts}
            return SUCCESS if len(cards) == n_ranks else INVALID_USAGE

        self._require(config.contents.magic == 0xCAFEBEEF, "a config that is not initialised")
        self._require(not config.contents.blocking, "a communicator that cannot be aborted safely")
        with self._lock:
            communicator = Communicator(n_ranks, _current_card(), self._meetings[bytes(unique_id)])
            self.communicators.append(communicator)
            handle.contents.value = len(self.communicators)
        return self._arrive(communicator, None, check_cards)

    def ncclAllReduce(self, sent, received, count, kind, operation, handle, _stream):
        def reduce(parts):
            self.n_sums += 1
            result = self.reduced(_OPERATIONS[operation], [part.array for part in parts])
            for part in parts:
                part.array[:] = result
            return SUCCESS

        assert sent.value == received.value
        array = np.asarray((_TYPES[kind] * count.value).from_address(sent.value or 0))
        with self._using(handle) as communicator:
            return self._arrive(communicator, array, reduce)

    def reduced(self, operation, arrays):
        return operation.reduce(arrays)

    def ncclCommGetAsyncError(self, handle, state):
        with self._using(handle) as communicator:
            state.contents.value = communicator.state
        return SUCCESS

    def ncclCommAbort(self, handle):
        with self._using(handle) as communicator:
            communicator.is_aborted = True
        return SUCCESS
