"""Stands in for the `cupy` module, and offers only what gpuboost uses of it."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from tests.emulator import machine
from tests.emulator.arrays import copy_to_device, ndarray
from tests.emulator.module import RawModule

__all__ = ["RawModule", "ndarray"]
__version__ = "emulator"


def empty(shape, dtype):
    return ndarray(machine.current.allocate(shape, dtype))


def zeros(shape, dtype):
    array = empty(shape, dtype)
    array.memory[...] = 0
    return array


def asarray(array, order=None):
    if not isinstance(array, ndarray):
        machine.current.totals["bytes_uploaded"] += np.asarray(array).nbytes
        return copy_to_device(array)
    return copy_to_device(array.memory) if order == "C" and not array.flags.c_contiguous else array


def from_dlpack(tensor):
    return tensor.__dlpack__()  # a stand-in tensor hands over its emulated array


def argsort(array):
    machine.current.wait()
    return copy_to_device(np.argsort(array.memory, kind="stable"))


def cumsum(array):
    if array.dtype.kind == "f":
        raise TypeError("CuPy's cumsum of floats varies between runs")
    return copy_to_device(np.cumsum(array.memory))


class _Device(nullcontext):
    pci_bus_id = "0000:00:00.0"

    def __init__(self, index=0):
        super().__init__()
        if index != 0:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        self.card = machine.current
        self.compute_capability = self.card.profile.capability
        self.attributes = {
            "MultiProcessorCount": self.card.profile.n_sms,
            "MaxThreadsPerMultiProcessor": self.card.profile.threads_per_sm,
            "MaxSharedMemoryPerBlockOptin": self.card.profile.shared_bytes,
        }

    @property
    def mem_info(self):
        return self.card.memory - self.card.used, self.card.memory

    def synchronize(self):
        self.card.wait()


class _MemoryPool:
    """Holds nothing back: the machine frees an array as soon as it is dropped."""

    malloc = None

    def used_bytes(self):
        return machine.current.used

    def total_bytes(self):
        return machine.current.peak

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        pass


class _Stream(nullcontext):
    def __init__(self, non_blocking):
        super().__init__(self)

    def begin_capture(self):
        machine.current.capture = []

    def end_capture(self):
        launches, machine.current.capture = machine.current.capture, None
        return SimpleNamespace(launch=lambda: [launch() for launch in launches])


class _Event:
    def record(self):
        self.launches = machine.current.totals["launches"]


cuda = SimpleNamespace(
    Event=_Event,
    get_elapsed_time=lambda first, second: second.launches - first.launches,  # it has no clock
    Device=_Device,
    MemoryPool=_MemoryPool,
    Stream=_Stream,
    using_allocator=nullcontext,
    runtime=SimpleNamespace(
        getDeviceCount=lambda: 1,
        getDevice=lambda: 0,
        getDeviceProperties=lambda index: {
            "name": f"emulator (sm_{machine.current.profile.capability})".encode()
        },
    ),
)
