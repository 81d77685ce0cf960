"""The CUDA back end manages a card's memory, around the stages of `stages.py`."""

import gc
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gpuboost.backends.cuda.stages import Stages
from gpuboost.runtime.cards import on_card, to_host
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Shapes


class CudaBackend(Stages):
    """Implements `Backend` with CuPy arrays on card `index`."""

    n_threads = 0  # of the CPU

    def __init__(self, index: int, shapes: Shapes | None = None, graphs: bool = False) -> None:
        super().__init__(index, shapes, graphs)
        self.name = f"cuda:{index}"
        self._pool = self.cupy.cuda.MemoryPool()  # our own, so that all of it can be given back

    @contextmanager
    def session(self) -> Iterator[None]:
        """Allocate through the user's allocator, such as RMM's, or else from our own pool."""
        default_pool = self.cupy.get_default_memory_pool()
        allocator = self.cupy.cuda.get_allocator()
        if allocator == default_pool.malloc:
            allocator = self._pool.malloc
        with on_card(self.index), self.cupy.cuda.using_allocator(allocator):
            # What CuPy's own pool has cached is free, but the driver counts it as used.
            default_pool.free_all_blocks()
            try:
                yield
            except BaseException as error:
                traceback.clear_frames(error.__traceback__)  # their variables hold arrays
                raise
            finally:
                if self._pool.used_bytes():
                    gc.collect()
                self._pool.free_all_blocks()

    def free_bytes(self) -> int:
        free, total = self.cupy.cuda.runtime.memGetInfo()
        pool = getattr(self.cupy.cuda.get_allocator(), "__self__", None)
        if isinstance(pool, self.cupy.cuda.MemoryPool):
            return free + pool.free_bytes()
        # Another allocator may hold any of the card's memory unused, and cannot be asked. It
        # will refuse what it cannot give.
        return total

    def zeros(self, shape: tuple[int, ...], dtype: type) -> Array:
        return self.cupy.zeros(shape, dtype)

    def get(self, array: Array) -> np.ndarray:
        return to_host(array)

    def take(self, table: Array, places: Array) -> Array:
        return table.take(places, axis=table.ndim - 1)
