"""This module asks the NVIDIA driver about its cards, without CuPy."""

from functools import cache
from typing import NamedTuple


class Card(NamedTuple):
    """Describes one card, as NVML reports it."""

    name: str
    pci_bus_id: str = ""  # NVML does not number cards as CUDA does
    free_bytes: int | None = None
    total_bytes: int | None = None


class Inventory(NamedTuple):
    """Lists the machine's cards and its driver."""

    cards: list[Card]
    driver: str = ""
    cuda: int = 0  # the newest major version that the driver runs


@cache
def inventory() -> Inventory:
    """Return the cards and the driver, as they were at the first call in this process."""
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            cards = [_card(index) for index in range(pynvml.nvmlDeviceGetCount())]
            cuda = pynvml.nvmlSystemGetCudaDriverVersion() // 1000
            return Inventory(cards, pynvml.nvmlSystemGetDriverVersion(), cuda)
        finally:
            pynvml.nvmlShutdown()
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        return Inventory([])
    except pynvml.NVMLError as error:  # there is a driver, so CUDA deserves a try
        return Inventory([Card(f"A card that NVML cannot list ({error})")])


def _card(index: int) -> Card:
    import pynvml

    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        name = pynvml.nvmlDeviceGetName(handle)
        bus = pynvml.nvmlDeviceGetPciInfo(handle).busId
    except pynvml.NVMLError as error:  # such as a card that a scheduler gave to another job
        return Card(f"A card that NVML cannot open ({error})")
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError:  # a partitioned card, or one that shares the host's memory
        return Card(name, bus)
    return Card(name, bus, memory.free, memory.total)
