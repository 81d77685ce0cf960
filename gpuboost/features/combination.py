"""Combinations: target statistics of a categorical column together with further columns."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import numpy as np

from gpuboost.features.factors import Factors
from gpuboost.features.family import TRIES, Election, Family, Member
from gpuboost.features.matrix import BinMatrix
from gpuboost.features.statistics import NEVER, statistic_shapes
from gpuboost.model.features import Feature
from gpuboost.runtime.declarations import Array

MOST_FEATURES = 48
TABLE_KEYS = 3_000_000  # the most entries that a model's combinations may hold
KEYS_A_ROW = 30
SIZE_PENALTY = 0.15  # on the gain of a combination whose new table would have a key for each row
# Trees can combine columns of so few levels by themselves, with less noise than a statistic has.
REACHABLE_LEVELS, REACHABLE_DISCOUNT = 100, 0.5
# Candidates for each seat still vacant, in each batch. A batch costs one wait for the device.
_BATCHES = (1, 3, 8)
_GROWING_SHARE = 0.67  # of the proposals, that extend a resident and not a column


class Combinations(Family):
    """A member is its factors, in the order in which they joined."""

    competes = True

    def __init__(self, factors: Factors, complexity: int) -> None:
        self.factors, self.complexity = factors, complexity
        self.categoricals = factors.categoricals
        self.problem = self.categoricals.problem
        self.n_rows = factors.dataset.train.shard.total
        seat = statistic_shapes(self.problem)
        n = len(self.categoricals.inputs)
        n_pairs = n * (n - 1) // 2 + n * len(factors.numerics.free)
        self.seats = [seat] * min(n_pairs * (complexity - 1), MOST_FEATURES // len(seat))
        self._paid: set[Member] = set()  # those whose tables the model already needs
        self._paid_sets: set[frozenset[int]] = set()  # the same, with factors in any order
        self._borders: dict[Member, Array] = {}

    def propose(self, election: Election) -> dict[int, Member]:
        residents, vacant = list(election.residents), list(election.vacant)
        newcomers = {}
        proposals = islice(self._proposals(election), TRIES * len(vacant))
        for each in _BATCHES:
            batch: list[Member] = []
            seated = [member for member in residents if member]
            seen = {frozenset(member) for member in seated}
            while len(batch) < each * len(vacant) and (member := next(proposals, None)):
                if frozenset(member) not in seen and self._is_allowed(member):
                    batch.append(member)
                    seen.add(frozenset(member))
            singles = [single for member in batch for single in (member[:1], member[-1:])]
            self.factors.measure([*_tables([*batch, *seated]), *self._paid, *singles])
            for member in batch:
                if vacant and self._is_worth_a_seat(member, residents):
                    seat = vacant.pop(0)
                    residents[seat] = newcomers[seat] = member
        return newcomers

    def _proposals(self, election: Election) -> Iterator[Member]:
        """A column, or a resident that has gained, extended by one factor."""
        inputs, usable = self.categoricals.inputs, self.factors.usable
        input_odds = election.odds([self.factors.column(factor) for factor in inputs])
        factor_odds = election.odds([self.factors.column(factor) for factor in usable])
        growing = {
            member: gain
            for member, gain in zip(election.residents, election.gains, strict=True)
            if member is not None and gain and len(member) < self.complexity
        }
        parents = list(growing)
        parent_odds = np.cumsum(list(growing.values()))
        while True:
            if next(election.draws) < _GROWING_SHARE and parents:
                parent = parents[election.pick(parent_odds)]
            else:
                parent = (inputs[election.pick(input_odds)],)
            yield (*parent, usable[election.pick(factor_odds)])

    def _is_allowed(self, member: Member) -> bool:
        factors = set(member)
        if len(factors) < len(member) or not self.problem.constraints.allows(self.columns(member)):
            return False
        return member in self._paid or frozenset(factors) not in self._paid_sets

    def _is_worth_a_seat(self, member: Member, residents: list[Member | None]) -> bool:
        sizes = self.factors.sizes
        if sizes[member] <= max(sizes[member[:-1]], sizes[member[-1:]]):
            return False  # it says nothing new
        if sizes[member] > 0.9 * self.n_rows:
            return False  # it says next to nothing at all
        owed = self._paid | _tables([member, *filter(None, residents)])
        budget = min(TABLE_KEYS, KEYS_A_ROW * self.n_rows)
        return not self._unpaid(member) or sum(sizes[table] for table in owed) <= budget

    def _unpaid(self, member: Member) -> int:
        return sum(self.factors.sizes[table] for table in _tables([member]) - self._paid)

    def write(self, matrix: BinMatrix, newcomers: list[tuple[Member, int]]) -> None:
        self.factors.measure(_tables(member for member, _ in newcomers))
        for member, first in newcomers:
            levels = self.factors.levels(member)
            self._borders[member] = self.categoricals.statistics.write(matrix, first, levels, NEVER)

    def columns(self, member: Member) -> list[int]:
        return sorted({self.factors.column(factor) for factor in member})

    def discount(self, member: Member) -> float:
        fields = self.factors.dataset.schema.fields
        reachable = all(len(fields[c].levels) <= REACHABLE_LEVELS for c in self.columns(member))
        cost = SIZE_PENALTY * self._unpaid(member) / self.n_rows
        return (REACHABLE_DISCOUNT if reachable else 1.0) / (1 + cost)

    def note_used(self, members: list[Member]) -> None:
        tables = _tables(members)
        self._paid |= tables
        self._paid_sets |= set(map(frozenset, tables))

    def for_model(self, wanted: dict[Member, list[int]]) -> dict[Member, Mapping[int, Feature]]:
        return {
            member: self.categoricals.statistics.lookups(
                table, ids, self._borders[member], wanted[member]
            )
            for member, table, ids in self.factors.tables(wanted)
        }


def _tables(members: Iterable[Member]) -> set[Member]:
    """Those that a model needs for `members`: their own and their ancestors'."""
    return {member[:length] for member in members for length in range(2, len(member) + 1)}
