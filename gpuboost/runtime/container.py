"""Finds the cores and the memory that this process may use, which a container can limit."""

import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

ROOT = Path("/")


@cache
def cores() -> int:
    """Return the number of cores, or as many as the CPU quota keeps busy if that is fewer."""
    counts = [os.cpu_count() or 1]
    for group in _groups("cpu"):
        words = _words(group / "cpu.max")
        words = words or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if words and words[0].isdigit():
            counts.append(math.ceil(int(words[0]) / int(words[1])))
    return min(counts)


def free_bytes() -> int:
    """Return how much more memory the process can take before the system kills it.

    The file cache counts as free.
    """
    machine = _table(ROOT / "proc/meminfo")
    if "MemAvailable:" not in machine:  # not Linux
        return sys.maxsize
    swap = 1024 * machine["SwapFree:"]
    amounts = [1024 * machine["MemAvailable:"] + swap]
    for group in _groups("memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            use = _table(group / "memory.stat")
            held = sum(use.get(kind, 0) for kind in ("anon", "total_rss"))
            amounts.append(int(limit[0]) - held + _allowed_swap(group, swap))
    return max(0, min(amounts))


def _allowed_swap(group: Path, free_swap: int) -> int:
    limit = _words(group / "memory.swap.max")
    if limit and limit[0].isdigit():
        return min(free_swap, int(limit[0]))
    return free_swap


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's control group and those above it, of version 1 or 2."""
    for line in _words(ROOT / "proc/self/cgroup"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (ROOT / "sys/fs/cgroup" / controllers / one for one in (own, *own.parents))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _table(path: Path) -> dict[str, int]:
    words = [word for word in _words(path) if word != "kB"]
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))
