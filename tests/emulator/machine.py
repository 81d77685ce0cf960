"""The emulated card: its profile, its memory, and what has been counted on it."""

import weakref
from collections import Counter, defaultdict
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


@dataclass
class Machine:
    profile: Profile
    memory: int = 4 << 30
    count_traffic: bool = False  # sectors and bank conflicts, which slow the emulator down
    used: int = 0
    peak: int = 0
    totals: Counter = field(default_factory=Counter)
    by_kernel: defaultdict = field(default_factory=lambda: defaultdict(Counter))
    capture: list | None = None  # the launches of a graph being captured

    def allocate(self, shape, dtype):
        """Poisoned, and aligned as CuPy's pool aligns."""
        self.forbid_in_capture("An allocation")
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if self.used + size > self.memory:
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
