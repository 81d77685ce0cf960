"""This is the interface between the pool and each kind of feature."""

import math
from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from gpuboost.features.layout import FeatureShape
from gpuboost.features.matrix import BinMatrix
from gpuboost.model.features import Feature

# Names what fills a slot, such as a column or a pair of columns. Each family says what its numbers
# mean. One candidate can give several features: a combination gives two means and a count.
Candidate = tuple[int, ...]
ModelFeatures = dict[Candidate, Mapping[int, Feature]]  # by candidate, then by place in its slot
TRIES = 12  # the most random draws that a family makes for each slot that it is to fill


class Refresh(NamedTuple):
    """Tells a family the state of its slots, when the pool asks it for new candidates."""

    occupants: list[Candidate | None]  # by slot; None if it is empty
    gains: list[float]  # by slot: the gain of its occupant's splits since the last refresh
    replaceable: list[int]  # slots that may get a new candidate: the empty first, then by gain
    column_gains: list[float]  # by column of the user's table: its recent gain
    draws: Iterator[float]  # uniform in [0, 1)

    def pick(self, running_odds: list[float]) -> int:
        """Draw an index at random, given the cumulative weights that `odds` returns."""
        return bisect(running_odds, next(self.draws) * running_odds[-1])

    def odds(self, columns: list[int]) -> list[float]:
        """Return cumulative weights for drawing one of `columns`.

        A column's weight is the square root of its recent gain, after adding a small floor so that
        unused columns still get tried.
        """
        gains = [self.column_gains[column] for column in columns]
        floor = (sum(gains) or 1.0) * 0.01 / len(gains) ** 2
        return list(accumulate([math.sqrt(one + floor) for one in gains]))


class Family(ABC):
    """Makes one kind of feature: it proposes candidates, writes their bins, and exports them.

    A *slot* is a range of features in the bin matrix that holds one candidate at a time. The slots'
    shapes are fixed for the whole run.
    """

    slots: list[list[FeatureShape]]  # by slot: the shapes of its features
    is_refreshed = False  # whether candidates get replaced; if not, the slots are filled only once

    @abstractmethod
    def propose(self, refresh: Refresh) -> dict[int, Candidate]:
        """Return new candidates by slot, for some of `refresh.replaceable`. The rest stay as they
        are.
        """

    @abstractmethod
    def write(self, matrix: BinMatrix, entering: list[tuple[Candidate, int]]) -> None:
        """Write candidates' bins to the matrix. `entering` pairs each with its slot's first
        feature.
        """

    @abstractmethod
    def columns(self, candidate: Candidate) -> list[int]:
        """Return the columns of the user's table that a candidate is made from, ascending."""

    @abstractmethod
    def for_model(self, wanted: dict[Candidate, list[int]]) -> ModelFeatures:
        """Return the finished model's form of features that have been written.

        `wanted` lists, by candidate, the places in its slot of the features that trees split on.
        """

    def categories(self, candidate: Candidate) -> Iterable[int]:
        """Return the categorical inputs whose levels a candidate looks up."""
        return ()

    def gain_multiplier(self, candidate: Candidate) -> float:
        """Return the multiplier on a candidate's gain, to offset selection bias or table size."""
        return 1.0

    def note_used(self, candidates: list[Candidate]) -> None:  # noqa: B027
        """Take note of the candidates that trees have split on since the last refresh."""
