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
        size = np.asarray(array).nbytes
        machine.current.totals.update(uploads=1, bytes_uploaded=size)
        return copy_to_device(array)
    return copy_to_device(array.here) if order == "C" and not array.flags.c_contiguous else array


def argsort(array):
    machine.current.forbid_in_capture("A sort")
    machine.current.totals["sorts"] += 1
    return copy_to_device(np.argsort(array.here, kind="stable"))


def cumsum(array):
    if array.dtype.kind == "f":
        raise TypeError("CuPy's cumsum of floats varies between runs")
    return copy_to_device(np.cumsum(array.here))


def get_default_memory_pool():
    return _DEFAULT_POOL


class _Device:
    def __init__(self, index=0):
        self.index = index
        self.pci_bus_id = f"0000:0{index}:00.0"
        self.compute_capability = machine.current.profile.capability

    def __enter__(self):
        self._switch = machine.current.switched_to(self.index)
        self._switch.__enter__()

    def __exit__(self, *error):
        return self._switch.__exit__(*error)


class _MemoryPool:
    """Holds nothing back: the machine frees an array as soon as it is dropped."""

    def malloc(self, size):
        raise NotImplementedError("The machine allocates, whatever the allocator.")

    def used_bytes(self):
        return machine.current.used

    def total_bytes(self):
        return machine.current.peak

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        pass


_DEFAULT_POOL = _MemoryPool()


class _Stream(nullcontext):
    ptr = 0

    def __init__(self, non_blocking=False):
        super().__init__(self)

    def synchronize(self):
        machine.current.wait()

    def begin_capture(self):
        machine.current.thread.capture = []

    def end_capture(self):
        launches = machine.current.capture
        machine.current.thread.capture = None

        def launch():
            machine.current.totals["graph_launches"] += 1
            for one in launches:
                one()

        return SimpleNamespace(launch=launch)


def _device_count():
    machine.current.start()
    return machine.current.n_cards


cuda = SimpleNamespace(
    Device=_Device,
    MemoryPool=_MemoryPool,
    Stream=_Stream,
    get_current_stream=_Stream,
    get_allocator=lambda: _DEFAULT_POOL.malloc,
    using_allocator=nullcontext,
    driver=SimpleNamespace(ctxGetCurrent=lambda: int(machine.current.thread.has_context)),
    runtime=SimpleNamespace(
        cudaDevAttrMultiProcessorCount="n_sms",
        cudaDevAttrMaxThreadsPerMultiProcessor="threads_per_sm",
        deviceGetAttribute=lambda name, index: getattr(machine.current.profile, name),
        getDeviceCount=_device_count,
        getDevice=lambda: machine.current.device,
        setDevice=lambda index: machine.current.set_device(index),
        memGetInfo=lambda: (machine.current.free, machine.current.memory),
    ),
)
