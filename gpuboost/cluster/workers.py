"""The collective: all that the workers of one fit say to each other.

Every worker runs the same code on its own rows, and makes the same calls here in the same order.
Sums are of integers, so the result is the same however the rows are divided.
"""

from typing import Protocol, TypeVar

from gpuboost.runtime.declarations import Array

Value = TypeVar("Value")


class Workers(Protocol):
    """The workers of one fit, as the one of this `rank` among `count` sees them."""

    rank: int
    count: int

    def sum(self, array: Array) -> None:
        """Replace each worker's integers, on its device or its host, by their sums."""

    def max(self, array: Array) -> None:
        """Replace each worker's integers by their maxima over all workers."""

    def gather(self, value: Value) -> list[Value]:
        """Return every worker's host value, by rank. Nobody may change one afterwards."""

    def exchange(self, parcels: list[Value]) -> list[Value]:
        """Send `parcels[r]` to worker `r`, and return what each worker sent to this one."""


class Alone:
    """Implements `Workers` for a single process, which has nobody to talk to."""

    rank, count = 0, 1

    def sum(self, array: Array) -> None:
        pass

    def max(self, array: Array) -> None:
        pass

    def gather(self, value: Value) -> list[Value]:
        return [value]

    def exchange(self, parcels: list[Value]) -> list[Value]:
        return parcels


ALONE = Alone()
