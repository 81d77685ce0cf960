"""Combinations: target statistics of a categorical column together with further columns."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, islice

from gpuboost.backends.batches import batched
from gpuboost.features.factors import Factors, Tables, with_ancestors
from gpuboost.features.family import TRIES, Election, Family, Member
from gpuboost.features.matrix import BinMatrix
from gpuboost.features.statistics import NEVER, Borders, Lookups, statistic_shapes
from gpuboost.model.features import Feature

MOST_FEATURES = 48
REACHABLE_SEATS = 8  # if trees can combine all the columns by themselves, more seats buy nothing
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
        self._paid: set[Member] = set()  # those whose tables the model already needs
        self._paid_sets: set[frozenset[int]] = set()  # the same, with factors in any order
        self._paid_keys = 0  # in all those tables
        self._borders: dict[Member, Borders] = {}
        fields = factors.dataset.schema.fields
        self._reachable = {  # the factors that trees can combine by themselves
            factor
            for factor in factors.usable
            if len(fields[factors.column_of[factor]].levels) <= REACHABLE_LEVELS
        }
        n_seats = min(n_pairs * (complexity - 1), MOST_FEATURES // len(seat))
        if self._reachable.issuperset(factors.usable):
            n_seats = min(n_seats, REACHABLE_SEATS)
        self.seats = [seat] * n_seats

    def propose(self, election: Election) -> dict[int, Member]:
        residents, vacant = list(election.residents), list(election.vacant)
        newcomers = {}
        proposals = islice(self._proposals(election), TRIES * len(vacant))
        for each in _BATCHES:
            if not vacant:
                break
            batch: list[Member] = []
            seen = {frozenset(member) for member in residents if member}
            while len(batch) < each * len(vacant) and (member := next(proposals, None)):
                factors = frozenset(member)
                if factors not in seen and self._is_allowed(member, factors):
                    batch.append(member)
                    seen.add(factors)
            singles = [single for member in batch for single in (member[:1], member[-1:])]
            self.factors.measure([*with_ancestors(batch), *singles])
            for member in batch:
                if vacant and self._is_worth_a_seat(member, residents):
                    seat = vacant.pop(0)
                    residents[seat] = newcomers[seat] = member
        return newcomers

    def _proposals(self, election: Election) -> Iterator[Member]:
        """A column, or a resident that has gained, extended by one factor."""
        inputs, usable = self.categoricals.inputs, self.factors.usable
        column_of = self.factors.column_of
        input_odds = election.odds([column_of[factor] for factor in inputs])
        factor_odds = election.odds([column_of[factor] for factor in usable])
        growing = {
            member: gain
            for member, gain in zip(election.residents, election.gains, strict=True)
            if member is not None and gain and len(member) < self.complexity
        }
        parents = list(growing)
        parent_odds = list(accumulate(growing.values()))
        while True:
            if next(election.draws) < _GROWING_SHARE and parents:
                parent = parents[election.pick(parent_odds)]
            else:
                parent = (inputs[election.pick(input_odds)],)
            yield (*parent, usable[election.pick(factor_odds)])

    def _is_allowed(self, member: Member, factors: frozenset[int]) -> bool:
        if len(factors) < len(member) or (factors in self._paid_sets and member not in self._paid):
            return False
        constraints = self.problem.constraints
        return not constraints.groups or constraints.allows(self.columns(member))

    def _is_worth_a_seat(self, member: Member, residents: list[Member | None]) -> bool:
        sizes = self.factors.sizes
        if sizes[member] <= max(sizes[member[:-1]], sizes[member[-1:]]):
            return False  # it says nothing new
        if sizes[member] > 0.9 * self.n_rows:
            return False  # it says next to nothing at all
        if member in self._paid:
            return True
        room = min(TABLE_KEYS, KEYS_A_ROW * self.n_rows) - self._paid_keys
        owing = [one for one in (member, *residents) if one and one not in self._paid]
        # No ancestor has more keys than its descendant, which mostly settles it.
        if self.complexity * sum(map(sizes.__getitem__, owing)) <= room:
            return True
        return self._unpaid(owing) <= room

    def _unpaid(self, members: list[Member]) -> int:
        """Return the keys that the model would gain with these members' tables."""
        return sum(map(self.factors.sizes.__getitem__, with_ancestors(members) - self._paid))

    def write(self, matrix: BinMatrix, newcomers: list[tuple[Member, int]]) -> None:
        statistics = self.categoricals.statistics
        self.factors.measure(with_ancestors([member for member, _ in newcomers]))  # if restored
        for batch in batched(newcomers, self.categoricals.batch_size):
            members, first_features = zip(*batch, strict=True)
            borders = statistics.write(matrix, first_features, self.factors.levels(members), NEVER)
            self._borders.update(zip(members, borders, strict=True))

    def columns(self, member: Member) -> list[int]:
        return sorted({self.factors.column_of[factor] for factor in member})

    def categories(self, member: Member) -> list[int]:
        return [factor for factor in member if factor < self.factors.n_categories]

    def discount(self, member: Member) -> float:
        discount = REACHABLE_DISCOUNT if self._reachable.issuperset(member) else 1.0
        if member in self._paid:
            return discount
        return discount / (1 + SIZE_PENALTY * self._unpaid([member]) / self.n_rows)

    def note_used(self, members: list[Member]) -> None:
        new = [member for member in members if member not in self._paid]
        self._paid_keys += self._unpaid(new)
        tables = with_ancestors(new)
        self._paid |= tables
        self._paid_sets.update(map(frozenset, tables))

    def for_model(self, wanted: dict[Member, list[int]]) -> dict[Member, Mapping[int, Feature]]:
        if not wanted:
            return {}
        tables = Tables(self.factors, wanted)
        lookups = Lookups(self.categoricals.statistics, wanted, self._borders)
        for batch in tables.batches():
            lookups.add(*batch)
        return {**lookups.finish(tables.finish())}
