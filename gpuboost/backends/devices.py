"""Which GPUs there are, whether they can be used, and if not, why not."""

import os
import sys
import warnings
from typing import NamedTuple

import numpy as np

from gpuboost.backends.cpu import CpuBackend
from gpuboost.backends.cuda import CudaBackend
from gpuboost.backends.protocol import Backend

LEAST_CAPABILITY = 75


class Card(NamedTuple):
    name: str
    pci_bus_id: str  # NVML does not number cards as CUDA does
    free_bytes: int | None
    total_bytes: int | None


class Inventory(NamedTuple):
    cards: list[Card]
    driver: str = ""
    cuda: int = 0  # the newest major version that the driver runs


def inventory() -> Inventory:
    """What the driver reports, which does not depend on CuPy."""
    import pynvml

    def card(index: int) -> Card:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        name, bus = pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetPciInfo(handle).busId
        try:
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        except pynvml.NVMLError:  # a partitioned card, or one that shares the host's memory
            return Card(name, bus, None, None)
        return Card(name, bus, memory.free, memory.total)

    try:
        pynvml.nvmlInit()
        try:
            cards = [card(index) for index in range(pynvml.nvmlDeviceGetCount())]
            cuda = pynvml.nvmlSystemGetCudaDriverVersion() // 1000
            return Inventory(cards, pynvml.nvmlSystemGetDriverVersion(), cuda)
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return Inventory([])


def obstacle(index: int, found: Inventory) -> str | None:
    """The cause and the cure, if CUDA device `index` cannot run the kernels."""
    extra = "cuda12" if found.cuda == 12 else "cuda13"
    install = f"Install gpuboost with its `{extra}` extra, and no other CuPy beside it."
    no_card = (
        "No NVIDIA card or driver was found. Install the driver, start Docker with `--gpus all`, "
        'or use device="cpu".'
    )
    if 0 < found.cuda < 12:
        return f"The driver {found.driver} runs CUDA {found.cuda}. Upgrade it to 525 or later."
    try:
        import cupy
    except ImportError as error:
        return f"CuPy cannot be imported ({error}). {install}" if found.cards else no_card
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except Exception as error:
        if not found.cards:
            return no_card
        return f"CUDA does not start ({error}). Check CUDA_VISIBLE_DEVICES. {install}"
    if index >= count:
        return f"There is no device cuda:{index}; CUDA sees {count}. Choose a lower number."
    try:
        gpu = CudaBackend(index)
        if int(gpu.device.compute_capability) < LEAST_CAPABILITY:
            return (
                f"The card is sm_{gpu.device.compute_capability}, and the kernels need "
                f'sm_{LEAST_CAPABILITY} (Turing) or later. Use another card, or device="cpu".'
            )
        with gpu.session():
            gpu.fingerprints(np.zeros((1, 1), np.float32))
    except MemoryError:
        return "The card has no free memory. Stop what else uses it, or choose another."
    except Exception as error:
        return f"A trial kernel failed ({str(error).strip().partition(chr(10))[0]}). {install}"
    return None


def choose_backend(device: str, n_jobs: int | None, data_device: int | None = None) -> Backend:
    """Without a number, "cuda" and "auto" take the device that holds the data, or the first."""
    if device == "cpu":
        return CpuBackend(n_jobs)
    found = inventory()
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if device == "auto" and (hidden or not (found.cards or sys.modules.get("cupy"))):
        return CpuBackend(n_jobs)
    index = int(device.partition(":")[2] or data_device or 0)
    if data_device not in (None, index):
        raise ValueError(f"X is on cuda:{data_device}, but device={device!r}. Move one of them.")
    why = obstacle(index, found)
    if why is None:
        return CudaBackend(index)
    if device != "auto":
        raise RuntimeError(f"device={device!r} cannot be used. {why}")
    if found.cards:
        warnings.warn(f"Training on the CPU, since the GPU cannot be used. {why}", stacklevel=2)
    return CpuBackend(n_jobs)
