"""What the pool asks of a kind of feature."""

import math
from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from gpuboost.features.layout import FeatureShape
from gpuboost.features.matrix import BinMatrix
from gpuboost.model.features import Feature

# What fills a seat: a column, a pair, a combination. Only its family knows what the numbers mean.
Member = tuple[int, ...]
TRIES = 12  # draws for each vacant seat


class Election(NamedTuple):
    """What a family knows when it proposes newcomers."""

    residents: list[Member | None]  # by seat
    gains: list[float]  # by seat, since the last refresh
    vacant: list[int]  # the seats to fill, the most dispensable first
    merit: list[float]  # fading gains by column
    draws: Iterator[float]  # uniform in [0, 1)

    def pick(self, running_odds: list[float]) -> int:
        """The place of an item, drawn by its odds."""
        return bisect(running_odds, next(self.draws) * running_odds[-1])

    def odds(self, columns: list[int]) -> list[float]:
        """Running odds of drawing each: by merit, with some left for those never used."""
        merit = [self.merit[column] for column in columns]
        floor = (sum(merit) or 1.0) * 0.01 / len(merit) ** 2
        return list(accumulate([math.sqrt(one + floor) for one in merit]))


class Family(ABC):
    """It proposes members, writes their bins, and hands the model its part.

    A *seat* is a run of features in the bin matrix, which holds one member at a time.
    """

    seats: list[list[FeatureShape]]
    competes = False  # whether members come and go, and not only at the start

    @abstractmethod
    def propose(self, election: Election) -> dict[int, Member]:
        """Newcomers for some of the vacant seats."""

    @abstractmethod
    def write(self, matrix: BinMatrix, newcomers: list[tuple[Member, int]]) -> None:
        """Fill each member's features, which begin at the number beside it."""

    @abstractmethod
    def columns(self, member: Member) -> list[int]:
        """The columns of the user's table that it is made from, ascending."""

    @abstractmethod
    def for_model(self, wanted: dict[Member, list[int]]) -> dict[Member, Mapping[int, Feature]]:
        """The model's features for members that have been written, by their places in a seat."""

    def categories(self, member: Member) -> Iterable[int]:
        """The categorical inputs whose levels it looks up."""
        return ()

    def discount(self, member: Member) -> float:
        """The share of its gain that counts, where it won its seat among many, partly by luck."""
        return 1.0

    def note_used(self, members: list[Member]) -> None:  # noqa: B027
        """Hear of members that trees have split on."""
