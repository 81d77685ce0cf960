"""Stands in for `cupy.cuda.nccl`, with the ranks in threads."""

import ctypes
import threading
import uuid

import numpy as np

from tests.emulator import machine

available = True
NCCL_INT32, NCCL_INT64, NCCL_SUM, NCCL_MAX = 2, 4, 0, 2
_meetings = {}


class NcclError(RuntimeError):
    pass


def get_unique_id():
    return uuid.uuid4().bytes * 8


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        self.rank, self.card = rank, machine.current.device
        self.table, self.barrier = _meetings.setdefault(
            commId, ([None] * ndev, threading.Barrier(ndev))
        )
        if len(set(self._gathered(self.card))) < ndev:
            raise NcclError("NCCL_ERROR_INVALID_USAGE: two ranks are on one card")

    def _gathered(self, value):
        self.table[self.rank] = value
        self.barrier.wait()
        values = list(self.table)
        self.barrier.wait()
        return values

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        assert machine.current.device == self.card and isinstance(stream, int)
        kind = {NCCL_INT32: ctypes.c_int32, NCCL_INT64: ctypes.c_int64}[datatype] * count
        sent, received = (np.asarray(kind.from_address(one)) for one in (sendbuf, recvbuf))
        machine.current.totals["nccl_calls"] += 1
        try:
            arrays = self._gathered(sent.copy())
        except threading.BrokenBarrierError:
            raise NcclError("NCCL_ERROR_INVALID_ARGUMENT: the communicator was aborted") from None
        received[:] = {NCCL_SUM: np.add, NCCL_MAX: np.maximum}[op].reduce(arrays)

    def abort(self):
        self.barrier.abort()
