"""This module turns the `device` parameter into a back end."""

import os
import sys

from gpuboost.backends.cpu import CpuBackend
from gpuboost.backends.cuda import CudaBackend
from gpuboost.backends.protocol import Backend
from gpuboost.devices import probe
from gpuboost.runtime.notices import warn


def may_use_card(device: str) -> bool:
    """Return whether `device` asks for a GPU, or is "auto" on a machine that may have one."""
    if device != "auto":
        return device != "cpu"
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and bool(probe.inventory().cards or sys.modules.get("cupy"))


def choose_backend(device: str, n_jobs: int | None, data_device: int | None = None) -> Backend:
    """Return the back end for `device`. Only "auto" falls back to the CPU.

    Without a number, "cuda" and "auto" take the card that holds the data, or else the first.
    """
    if not may_use_card(device):
        return CpuBackend(n_jobs)
    index = int(device.partition(":")[2] or data_device or 0)
    if data_device not in (None, index):
        raise ValueError(f"X is on cuda:{data_device}, but device={device!r}. Move one of them.")
    fault, usable, graphs = probe.verdict_on(index)
    if fault and device == "auto":
        if probe.inventory().cards or index in probe.memory.verdicts:
            warn(f"Training on the CPU, since the GPU cannot be used. {fault}")
        return CpuBackend(n_jobs)
    if not usable:
        raise RuntimeError(f"device={device!r} cannot be used. {fault}")
    if fault:
        warn(f"Training on cuda:{index}, as asked. {fault}")
    return CudaBackend(index, graphs=graphs)
