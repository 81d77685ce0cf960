"""Peak memory, on Linux."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuboost.devices.inventory import inventory


def resident_bytes(field: str = "VmRSS") -> int:
    """With "VmHWM", the most that the process has held."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def _used_on_cards() -> int:
    cards = inventory.__wrapped__().cards  # as they are now, past the cache
    return sum((card.total_bytes or 0) - (card.free_bytes or 0) for card in cards)


@contextmanager
def peak_growth(on_device: bool) -> Iterator[list[int]]:
    """Yields a list whose largest entry is, afterwards, the growth in bytes. It is sampled."""
    used = _used_on_cards if on_device else resident_bytes
    stop = threading.Event()
    before = used()
    samples = [0]

    def sample() -> None:
        while not stop.wait(0.01):
            samples.append(used() - before)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        stop.set()
        thread.join()
