"""The mock cards' memory: one stretch of the host's address space."""

import bisect
import ctypes as c
import mmap
from typing import NamedTuple

_ADDRESS_SPACE = 1 << 40  # no address is used twice, and a page costs nothing until it is written
_MAP_NORESERVE = 0x4000


class Allocation(NamedTuple):
    size: int
    card: int


class Memory:
    def __init__(self):
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
        self._pages = mmap.mmap(-1, _ADDRESS_SPACE, flags)
        self.start = self.end = c.addressof(c.c_char.from_buffer(self._pages))
        self.allocations = {}  # by address, in ascending order

    def reserve(self, size):
        """Return the address of zeroed bytes that count as nobody's allocation."""
        address = self.end
        self.end += size + -size % mmap.PAGESIZE
        return address

    def allocate(self, size, card):
        address = self.reserve(size)
        self.allocations[address] = Allocation(size, card)
        return address

    def free(self, address):
        size = self.allocations.pop(address).size
        self._pages.madvise(mmap.MADV_DONTNEED, address - self.start, size)

    def used(self, card):
        return sum(one.size for one in [*self.allocations.values()] if one.card == card)

    def card_of(self, address):
        """Return the card that holds an address, or None if the host does."""
        if not self.start <= address < self.end:
            return None
        starts = [*self.allocations]
        return self.allocations[starts[bisect.bisect(starts, address) - 1]].card
