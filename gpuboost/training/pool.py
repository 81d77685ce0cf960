"""The search for combinations and rotated pairs.

Candidates sit in fixed slots of the bin matrix, so that growing a tree never waits for the
host. Every `PERIOD` trees the less useful half gives way to new ones, drawn from the features
that have gained most.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuboost.runtime import hashing
from gpuboost.training.categories import Factors
from gpuboost.training.features import Features
from gpuboost.training.rotations import Pair

PERIOD = 25
TABLE_KEYS = 3_000_000  # the most entries that a model's combinations may hold
KEYS_A_ROW = 30
SIZE_PENALTY = 0.15  # on the gain of a combination whose new table would have a key for each row
PAIR_DISCOUNT = 0.85
# Trees can combine columns of so few levels by themselves, with less noise than a statistic has.
REACHABLE_LEVELS, REACHABLE_DISCOUNT = 100, 0.5
_TRIES = 12  # draws for each open slot

Member = Pair | Factors


class Pool:
    def __init__(self, features: Features, complexity: int) -> None:
        self.features, self.layout, self.complexity = features, features.layout, complexity
        self.problem, self.n_rows = features.problem, features.ws.plan.n_rows
        self.n_categories = len(self.problem.schema.category_columns)
        self.slots = self.layout.combination_slots + self.layout.rotation_slots
        self.members: list[Member | None] = [None] * len(self.slots)
        self.recent = np.zeros(len(self.layout.features))  # gains since the last refresh
        self.merit = np.zeros(len(self.problem.schema.fields))  # fading gains by column
        self.sizes: dict[Factors, int] = {}  # of every combination tried
        self.paid: set[Factors] = set()  # those whose tables the model already needs

    def credit(self, features: np.ndarray, gains: np.ndarray) -> None:
        """Note one tree's splits."""
        used = features >= 0
        self.recent += np.bincount(features[used], gains[used], len(self.recent))

    def refresh(self, tree: int) -> None:
        gains = [sum(self.recent[slot].tolist()) for slot in self.slots]
        self._settle(gains)
        seed = self.problem.seed
        draws = iter(
            hashing.words(seed, hashing.Purpose.POOL, tree, 4 * _TRIES * len(self.slots)) / 2**32
        )
        n = len(self.layout.combination_slots)
        proposals = self._combinations(gains[:n], draws), self._pairs(draws)
        for places, proposed in zip((range(n), range(n, len(gains))), proposals, strict=True):
            ranked = sorted(places, key=lambda place: -gains[place])
            keep = len(ranked) // 2
            vacant = [p for i, p in enumerate(ranked) if i >= keep or not gains[p]]
            for place in sorted(vacant, key=lambda p: (self.members[p] is not None, gains[p], p)):
                candidates = (next(proposed) for _ in range(_TRIES))
                member = next((one for one in candidates if self._admissible(one)), None)
                if member is not None:
                    self.install(place, member)
        self.publish()

    def install(self, place: int, member: Member) -> None:
        self.members[place] = member
        self.features.install(member, self.slots[place], self._columns(member))

    def publish(self) -> None:
        for slot, member in zip(self.slots, self.members, strict=True):
            if member is not None:
                self.features.discounts[slot] = self._discount(member)
        self.features.publish(self.slots[0].start)

    def _discount(self, member: Member) -> float:
        """The part of its gain that counts: it won its place among many, partly by luck."""
        if isinstance(member, Pair):
            return PAIR_DISCOUNT
        fields = self.problem.schema.fields
        reachable = all(len(fields[c].levels) <= REACHABLE_LEVELS for c in self._columns(member))
        cost = SIZE_PENALTY * self._unpaid(member) / self.n_rows
        return (REACHABLE_DISCOUNT if reachable else 1.0) / (1 + cost)

    def _settle(self, gains: list[float]) -> None:
        """Turn the recent gains into merit of columns, and note the tables now needed."""
        fixed = self.recent[: len(self.layout.columns)]
        earned = np.bincount(self.layout.columns, fixed, len(self.merit)).astype(np.float64)
        for member, gain in zip(self.members, gains, strict=True):
            if member is not None and gain:
                columns = self._columns(member)
                earned[columns] += gain / len(columns)
                if not isinstance(member, Pair):
                    self.paid.update(member[:length] for length in range(2, len(member) + 1))
        total = sum(earned.tolist())
        self.merit = self.merit * 0.7 + (earned / total if total else 0.0)
        self.recent[:] = 0.0

    def _columns(self, member: Member) -> list[int]:
        if isinstance(member, Pair):
            return sorted({self.layout.columns[f] for f in member[:2]})
        return sorted({self._column(factor) for factor in member})

    def _column(self, factor: int) -> int:
        if factor < self.n_categories:
            return self.problem.schema.category_columns[factor]
        return self.layout.columns[factor - self.n_categories]

    def _odds(self, columns: list[int]) -> np.ndarray:
        """Running odds of drawing each: by merit, with some left for those never used."""
        merit = self.merit[columns]
        return np.cumsum(np.sqrt(merit + (sum(merit.tolist()) or 1.0) * 0.01 / len(merit) ** 2))

    def _pairs(self, draws: Iterator[float]) -> Iterator[Member]:
        features = self.layout.pairable
        odds = self._odds([self.layout.columns[f] for f in features])
        while True:
            first, second = sorted(_pick(features, odds, next(draws)) for _ in range(2))
            yield Pair(first, second, 1 if next(draws) < 0.5 else -1)

    def _combinations(self, gains: list[float], draws: Iterator[float]) -> Iterator[Member]:
        """A column, or a resident that has gained, extended by one factor."""
        columns = [treatment.input for treatment in self.layout.treatments.values()]
        factors = columns + [self.n_categories + f for f in self.layout.free]
        column_odds, factor_odds = (
            self._odds([*map(self._column, one)]) for one in (columns, factors)
        )
        growing = {
            member: gain
            for member, gain in zip(self.members, gains, strict=False)
            if member is not None and gain and len(member) < self.complexity
        }
        odds = np.cumsum([*growing.values()])
        while True:
            if next(draws) < 0.67 and growing:
                parent = _pick([*growing], odds, next(draws))
            else:
                parent = (_pick(columns, column_odds, next(draws)),)
            yield (*parent, _pick(factors, factor_odds, next(draws)))

    def _admissible(self, member: Member) -> bool:
        if not self.problem.constraints.allows(self._columns(member)):
            return False
        if isinstance(member, Pair):
            resident = any(isinstance(one, Pair) and one == member for one in self.members)
            return member.first != member.second and not resident
        residents = [one for one in self.members if one is not None and not isinstance(one, Pair)]
        if len(set(member)) < len(member) or any(set(one) == set(member) for one in residents):
            return False
        if any(set(one) == set(member) and one != member for one in self.paid):
            return False
        size, parent_size = self._size(member), self._size(member[:-1])
        if size <= max(parent_size, self._size(member[-1:])) or size > 0.9 * self.n_rows:
            return False  # it says nothing new, or next to nothing at all
        owed = {
            *self.paid,
            *(one[:n] for one in [*residents, member] for n in range(2, len(one) + 1)),
        }
        budget = min(TABLE_KEYS, KEYS_A_ROW * self.n_rows)
        return not self._unpaid(member) or sum(map(self._size, owed)) <= budget

    def _size(self, factors: Factors) -> int:
        if factors not in self.sizes:
            self.sizes[factors] = self.features.categories.n_training_levels(factors)
        return self.sizes[factors]

    def _unpaid(self, factors: Factors) -> int:
        chain = (factors[:length] for length in range(2, len(factors) + 1))
        return sum(self._size(one) for one in chain if one not in self.paid)

    def state(self) -> dict[str, Any]:
        def written(member: Member | None) -> list | None:
            return None if member is None else [isinstance(member, Pair), *member]

        return {
            "admitted": [written(member) for _, member in self.features.admitted],
            "members": [written(member) for member in self.members],
            "paid": sorted(self.paid),
            "recent": self.recent,
            "merit": self.merit,
        }

    def restore(self, state: dict[str, Any]) -> None:
        def read(entry: list) -> Member:
            return Pair(*entry[1:]) if entry[0] else tuple(entry[1:])

        for entry in state["admitted"]:  # in their order, to rebuild the catalogue
            self.install(len(self.slots) - 1 if entry[0] else 0, read(entry))
        for place, entry in enumerate(state["members"]):
            if entry is not None:
                self.install(place, read(entry))
        self.paid = {tuple(factors) for factors in state["paid"]}
        self.recent[:], self.merit[:] = state["recent"], state["merit"]
        if self.slots:
            self.publish()


def _pick(items: list, running_odds: np.ndarray, draw: float) -> Any:
    return items[int(np.searchsorted(running_odds, draw * running_odds[-1], "right"))]
