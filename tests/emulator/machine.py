"""The emulated machine: its cards, their memory, and what has been counted on them."""

import os
import threading
import weakref
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

POISON = 0xCD


@dataclass(frozen=True)
class Profile:
    capability: str
    shared_bytes: int
    threads_per_sm: int
    n_sms: int  # far fewer than on a real card, to keep grids small


PROFILES = {
    "sm_75": Profile("75", 64 << 10, 1024, 2),
    "sm_90": Profile("90", 227 << 10, 2048, 3),
}


class OutOfMemoryError(MemoryError):
    pass


class _ThreadState(threading.local):
    device = 0
    has_context = False
    capture = None  # the launches of a graph being captured


@dataclass
class Machine:
    """Its cards are alike, and draw on one count of memory."""

    profile: Profile
    memory: int = 4 << 30
    n_cards: int = 1
    busy: tuple = ()  # cards that another process has to itself
    count_traffic: bool = False  # sectors and bank conflicts, which slow the emulator down
    used: int = 0
    peak: int = 0
    totals: Counter = field(default_factory=Counter)
    by_kernel: defaultdict = field(default_factory=lambda: defaultdict(Counter))
    thread: _ThreadState = field(default_factory=_ThreadState)
    process: int | None = None  # the one that started CUDA

    device = property(lambda self: self.thread.device)
    capture = property(lambda self: self.thread.capture)
    free = property(lambda self: self.memory - self.used)

    def start(self):
        self.process = self.process or os.getpid()
        if self.process != os.getpid():
            raise RuntimeError("cudaErrorInitializationError: initialization error")

    def make_context(self, index):
        self.start()
        if not 0 <= index < self.n_cards:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        if index in self.busy:
            raise RuntimeError("cudaErrorDevicesUnavailable: the device is busy or unavailable")
        self.thread.has_context = True

    def set_device(self, index):
        """Since CUDA 12 this makes a context."""
        self.make_context(index)
        self.thread.device = index

    @contextmanager
    def switched_to(self, index):
        """As CuPy switches."""
        before = self.device
        self.set_device(index)
        try:
            yield
        finally:
            self.set_device(before)

    def allocate(self, shape, dtype):
        """Poisoned, and aligned as CuPy's pool aligns."""
        self.forbid_in_capture("An allocation")
        self.make_context(self.device)
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if size > self.free:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        self.used += size
        self.peak = max(self.peak, self.used)
        self.totals["allocations"] += 1
        buffer = np.full(size + 512, POISON, np.uint8)
        weakref.finalize(buffer, self._release, size)
        start = -buffer.ctypes.data % 512
        return buffer[start : start + size].view(dtype).reshape(shape)

    def _release(self, size):
        self.used -= size

    def wait(self, downloaded=0):
        self.forbid_in_capture("A wait for the device")
        self.totals.update(waits=1, bytes_downloaded=downloaded)

    def forbid_in_capture(self, what):
        if self.capture is not None:
            raise RuntimeError(f"{what} is not allowed while a graph is captured")


current = None
