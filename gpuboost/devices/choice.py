"""From the `device` parameter to a back end."""

import os
import sys
import warnings

from gpuboost.backends.cpu import CpuBackend
from gpuboost.backends.cuda import CudaBackend
from gpuboost.backends.protocol import Backend
from gpuboost.devices import probe


def choose_backend(device: str, n_jobs: int | None, data_device: int | None = None) -> Backend:
    """Without a number, "cuda" and "auto" take the device that holds the data, or the first."""
    if device == "cpu":
        return CpuBackend(n_jobs)
    has_card = bool(probe.inventory().cards)
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if device == "auto" and (hidden or not (has_card or sys.modules.get("cupy"))):
        return CpuBackend(n_jobs)
    index = int(device.partition(":")[2] or data_device or 0)
    if data_device not in (None, index):
        raise ValueError(f"X is on cuda:{data_device}, but device={device!r}. Move one of them.")
    fault, usable, graphs = probe.verdict_on(index)
    if fault and device == "auto":
        if has_card or index in probe.memory.verdicts:
            warnings.warn(
                f"Training on the CPU, since the GPU cannot be used. {fault}", stacklevel=2
            )
        return CpuBackend(n_jobs)
    if not usable:
        raise RuntimeError(f"device={device!r} cannot be used. {fault}")
    if fault:
        warnings.warn(f"Training on cuda:{index}, as asked. {fault}", stacklevel=2)
    return CudaBackend(index, graphs=graphs)
