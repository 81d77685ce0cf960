"""Stand-ins for what comes as machine code, and so has no PTX: NVML, Thrust's sorts, CUB's scan."""

import ctypes as c
import math
from functools import partial
from types import SimpleNamespace

import numpy as np

from tests.mock_card.driver import CUDA_VERSION


def host_view(address, dtype, shape):
    """Return the mock card's memory at an address as a NumPy array."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer((c.c_char * n_bytes).from_address(address), dtype).reshape(shape)


def replace_nvml(driver):
    import pynvml

    def memory_info(card):
        free = driver.card_bytes - driver.memory.used(card)
        return SimpleNamespace(free=free, total=driver.card_bytes)

    pynvml.nvmlInit = pynvml.nvmlShutdown = lambda: None
    pynvml.nvmlSystemGetCudaDriverVersion = lambda: CUDA_VERSION
    pynvml.nvmlSystemGetDriverVersion = lambda: "mock driver"
    pynvml.nvmlDeviceGetCount = lambda: driver.n_cards
    pynvml.nvmlDeviceGetHandleByIndex = lambda card: card
    pynvml.nvmlDeviceGetName = lambda card: "mock card"
    pynvml.nvmlDeviceGetPciInfo = lambda card: SimpleNamespace(busId=f"00000000:{card:02}:00.0")
    pynvml.nvmlDeviceGetMemoryInfo = memory_info


def replace_thrust_and_cub(driver):
    from cupy.cuda import cub, get_current_stream, thrust

    def run(name, work):
        driver.calls[name] += 1
        driver.enqueue(get_current_stream().ptr, work)

    def sort(dtype, address, _keys, shape, *_, **__):
        driver.forbid_in_capture("A sort")
        run("sort", lambda: host_view(address, dtype, shape).sort())

    def argsort(dtype, order_address, address, _keys, shape, *_, **__):
        def work():
            order = host_view(order_address, np.int64, shape)
            order[...] = np.argsort(host_view(address, dtype, shape), kind="stable")

        driver.forbid_in_capture("A sort")
        run("argsort", work)

    def scan(array, operation):
        if operation != cub.CUPY_CUB_CUMSUM or array.dtype.kind == "f":
            return None
        values = partial(host_view, array.data.ptr, array.dtype, (array.size,))
        run("scan", lambda: np.cumsum(values(), out=values()))
        return array

    thrust.sort, thrust.argsort, cub.cub_scan = sort, argsort, scan
    cub.cub_reduction = lambda *_, **__: None  # on None, CuPy compiles a kernel of its own
