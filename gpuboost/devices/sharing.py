"""This module gives each worker of a cluster a card, and chooses how they add up their sums."""

import socket
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from gpuboost.backends.cuda import CudaBackend
from gpuboost.backends.protocol import Backend
from gpuboost.cluster.nccl import has_nccl, through_nccl
from gpuboost.cluster.workers import Workers
from gpuboost.devices.choice import choose_backend, may_use_card
from gpuboost.runtime.cards import on_card
from gpuboost.runtime.notices import warn


@contextmanager
def on_own_device(
    device: str, n_jobs: int | None, hosts: Workers, ended: threading.Event
) -> Iterator[tuple[Backend, Workers]]:
    """Yield this worker's back end, and the `Workers` through which it adds up sums.

    Those use NCCL if it is installed and every worker has a card to itself, and else are `hosts`.
    See `through_nccl` for `ended`.
    """
    seen = _cards_seen() if may_use_card(device) else []
    index = _dealt(hosts.gather(seen))[hosts.rank]
    backend = choose_backend(device, n_jobs, None if ":" in device else index)
    card = seen[backend.index] if isinstance(backend, CudaBackend) else None
    cards = hosts.gather(card)
    if hosts.count == 1 or None in cards or len(set(cards)) < len(cards):
        yield backend, hosts
    elif not all(hosts.gather(has_nccl())):
        warn("Cards add up through their hosts. For speed, install nvidia-nccl-cu13 or -cu12.")
        yield backend, hosts
    else:
        assert isinstance(backend, CudaBackend)
        with on_card(backend.index), through_nccl(hosts, ended) as workers:
            yield backend, workers


def _cards_seen() -> list[str]:
    """Return a name for each CUDA device here, the same for all workers that see it."""
    try:
        import cupy

        count = cupy.cuda.runtime.getDeviceCount()
        return [f"{socket.gethostname()} {cupy.cuda.Device(n).pci_bus_id}" for n in range(count)]
    except Exception:  # `choose_backend` will give the cause
        return []


def _dealt(seen_by_worker: list[list[str]]) -> list[int]:
    """Return each worker's card: the first of its own that the fewest earlier workers took."""
    takers = Counter[str]()
    indices = []
    for seen in seen_by_worker:
        index = 0
        if seen:
            loads = [takers[card] for card in seen]
            index = loads.index(min(loads))
            takers[seen[index]] += 1
        indices.append(index)
    return indices
