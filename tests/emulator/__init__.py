"""A GPU on the CPU: enough of CuPy to run the unmodified kernels and the real CUDA back end.

g++ compiles a kernel file against `device_api.h` with its sanitizer hooks switched on. The hooks
lead to `checker.cpp`, and `scheduler.cpp` runs a block's threads as fibers in shuffled order.
It finds mistakes and counts traffic; it says nothing about time.
"""

import sys
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from gpuboost.devices import probe
from tests.emulator import facade, machine
from tests.emulator.machine import PROFILES
from tests.emulator.module import KernelFault
from tests.emulator.nccl import Library

__all__ = ["PROFILES", "KernelFault", "emulated"]


@contextmanager
def emulated(profile="sm_90", proven=True, import_error=None, **settings):
    """Make `import cupy` give the emulator, or raise `import_error`, and yield its `Machine`.

    The cards of a `proven` machine count as having passed the known-answer check, to save time.
    """

    def find_spec(name, *_):
        if name == "cupy":
            raise import_error

    card = machine.Machine(PROFILES[profile], **settings)
    verdicts = dict.fromkeys(range(card.n_cards if proven else 0), probe.Verdict(graphs=True))
    finders = [SimpleNamespace(find_spec=find_spec)] if import_error else []
    # All of them, since a lazy one that is touched meanwhile would import from the facade.
    real = {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith("cupy")}
    if not import_error:
        sys.modules |= {"cupy": facade, "cupy.cuda": facade.cuda}
    try:
        with (
            mock.patch.object(machine, "current", card),
            mock.patch.object(probe.memory, "verdicts", verdicts),
            mock.patch("gpuboost.cluster.nccl.library", return_value=Library()),
            mock.patch.object(sys, "meta_path", finders + sys.meta_path),
        ):
            yield card
    finally:
        sys.modules.pop("cupy", None)
        sys.modules.pop("cupy.cuda", None)
        sys.modules.update(real)
