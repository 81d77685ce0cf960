"""A GPU on the CPU: enough of CuPy to run the unmodified kernels and the real CUDA back end.

g++ compiles a kernel file against `device_api.h` with its sanitizer hooks switched on. The hooks
lead to `checker.cpp`, and `scheduler.cpp` runs a block's threads as fibers in shuffled order.
It finds mistakes and counts traffic; it says nothing about time.
"""

import sys
from contextlib import contextmanager

from tests.emulator import facade, machine
from tests.emulator.machine import PROFILES
from tests.emulator.module import KernelFault

__all__ = ["PROFILES", "KernelFault", "emulated"]


@contextmanager
def emulated(profile="sm_90", **settings):
    """Make `import cupy` give the emulator, and yield its `Machine`."""
    real, before = sys.modules.get("cupy"), machine.current
    machine.current = machine.Machine(PROFILES[profile], **settings)
    sys.modules["cupy"] = facade
    try:
        yield machine.current
    finally:
        machine.current = before
        if real is None:
            del sys.modules["cupy"]
        else:
            sys.modules["cupy"] = real
