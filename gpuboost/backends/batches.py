"""These helpers cut work into batches, and join the batches' results on the device."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from gpuboost.backends.protocol import Backend
from gpuboost.runtime.declarations import Array

_Item = TypeVar("_Item")


def batched(items: Sequence[_Item], size: int) -> Iterator[Sequence[_Item]]:
    """Yield consecutive slices of `items`, each of `size` items but possibly the last."""
    return (items[first : first + size] for first in range(0, len(items), size))


def joined(backend: Backend, arrays: Sequence[Array]) -> Array:
    """Return the arrays one after another, so that one wait can bring them all to the host."""
    if len(arrays) == 1:
        return arrays[0]
    first = arrays[0]
    whole = backend.empty((sum(map(len, arrays)), *first.shape[1:]), first.dtype.type)
    start = 0
    for array in arrays:
        whole[start : start + len(array)] = array
        start += len(array)
    return whole
