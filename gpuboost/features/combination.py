"""The combination family offers target statistics of several columns taken together.

These are CatBoost's feature combinations. A combination starts from a categorical column and adds
one *factor* at a time, which is another categorical column or a coarsely binned numeric one. The
finished model must store a table of the levels of each combination that it uses, so proposals are
limited by the size of those tables.
"""

from collections.abc import Iterator
from itertools import accumulate, islice

from gpuboost.backends.batches import batched
from gpuboost.features.factors import CombinationTables, Factors, with_ancestors
from gpuboost.features.family import TRIES, Candidate, Family, ModelFeatures, Refresh
from gpuboost.features.matrix import BinMatrix
from gpuboost.features.statistics import NEVER, BorderRows, FinalStatistics, statistic_shapes

MOST_FEATURES = 48  # in all slots together
REACHABLE_SLOTS = 8  # the most slots if every column is *reachable*; see REACHABLE_LEVELS
TABLE_KEYS = 3_000_000  # the most entries that a model's combinations may hold
KEYS_A_ROW = 30  # a second bound on those entries, for each training row
SIZE_PENALTY = 0.15  # on the gain of a combination whose new table would have a key for each row
# Trees can combine numeric columns, and those with up to REACHABLE_LEVELS levels, by themselves and
# with less noise than a statistic has. So a combination of only those has its gain multiplied down.
REACHABLE_LEVELS, REACHABLE_MULTIPLIER = 100, 0.5
# Proposals are checked in up to three batches, with this many for each slot that still needs one.
# Each batch costs one wait for the device.
_BATCHES = (1, 3, 8)
_GROWING_FRACTION = 0.67  # of proposals that extend a combination in use, and not a column


class CombinationFamily(Family):
    """Draws combinations at random. A candidate is its factors, in the order of their joining."""

    is_refreshed = True

    def __init__(self, factors: Factors, complexity: int) -> None:
        self.factors, self.complexity = factors, complexity
        self.categoricals = factors.categoricals
        self.problem = self.categoricals.problem
        self.n_rows = factors.dataset.train.shard.total
        slot = statistic_shapes(self.problem)
        n = len(self.categoricals.inputs)
        n_pairs = n * (n - 1) // 2 + n * len(factors.numerics.combinable)
        self._stored: set[Candidate] = set()  # tables that the model already needs
        self._stored_sets: set[frozenset[int]] = set()  # the same, with factors in any order
        self._stored_keys = 0  # in all those tables
        self._borders: dict[Candidate, BorderRows] = {}
        fields = factors.dataset.schema.fields
        sizes = {factor: len(fields[factors.column_of[factor]].levels) for factor in factors.usable}
        self._reachable = {factor for factor, size in sizes.items() if size <= REACHABLE_LEVELS}
        n_slots = min(n_pairs * (complexity - 1), MOST_FEATURES // len(slot))
        if self._reachable.issuperset(factors.usable):
            n_slots = min(n_slots, REACHABLE_SLOTS)
        self.slots = [slot] * n_slots

    def propose(self, refresh: Refresh) -> dict[int, Candidate]:
        """Draw combinations, count their levels on the device, and keep the worthwhile ones."""
        occupants, replaceable = list(refresh.occupants), list(refresh.replaceable)
        entering = {}
        proposals = islice(self._proposals(refresh), TRIES * len(replaceable))
        for each in _BATCHES:
            if not replaceable:
                break
            batch: list[Candidate] = []
            seen = {frozenset(candidate) for candidate in occupants if candidate}
            while len(batch) < each * len(replaceable) and (candidate := next(proposals, None)):
                factors = frozenset(candidate)
                if factors not in seen and self._is_allowed(candidate, factors):
                    batch.append(candidate)
                    seen.add(factors)
            singles = [single for candidate in batch for single in (candidate[:1], candidate[-1:])]
            self.factors.count_levels([*with_ancestors(batch), *singles])
            for candidate in batch:
                if replaceable and self._is_worth_a_slot(candidate, occupants):
                    slot = replaceable.pop(0)
                    occupants[slot] = entering[slot] = candidate
        return entering

    def _proposals(self, refresh: Refresh) -> Iterator[Candidate]:
        """Keep yielding a column, or a combination that trees have just used, plus a factor."""
        inputs, usable = self.categoricals.inputs, self.factors.usable
        column_of = self.factors.column_of
        input_odds = refresh.odds([column_of[factor] for factor in inputs])
        factor_odds = refresh.odds([column_of[factor] for factor in usable])
        by_slot = zip(refresh.occupants, refresh.gains, strict=True)
        growing = {c: gain for c, gain in by_slot if c and gain and len(c) < self.complexity}
        parents = list(growing)
        parent_odds = list(accumulate(growing.values()))
        while True:
            if next(refresh.draws) < _GROWING_FRACTION and parents:
                parent = parents[refresh.pick(parent_odds)]
            else:
                parent = (inputs[refresh.pick(input_odds)],)
            yield (*parent, usable[refresh.pick(factor_odds)])

    def _is_allowed(self, candidate: Candidate, factors: frozenset[int]) -> bool:
        """Reject a repeated factor, a reordering of a stored table, or a forbidden interaction."""
        is_reordering = factors in self._stored_sets and candidate not in self._stored
        if len(factors) < len(candidate) or is_reordering:
            return False
        constraints = self.problem.constraints
        return not constraints.groups or constraints.allows(self.columns(candidate))

    def _is_worth_a_slot(self, candidate: Candidate, occupants: list[Candidate | None]) -> bool:
        """Return whether a combination can be informative, and its tables fit in the model."""
        n_levels = self.factors.n_levels
        if n_levels[candidate] <= max(n_levels[candidate[:-1]], n_levels[candidate[-1:]]):
            return False  # it divides the rows no further than its parent, or its last factor
        if n_levels[candidate] > 0.9 * self.n_rows:
            return False  # nearly every row has its own level, and so no earlier rows
        if candidate in self._stored:
            return True
        room = min(TABLE_KEYS, KEYS_A_ROW * self.n_rows) - self._stored_keys
        unstored = [one for one in (candidate, *occupants) if one and one not in self._stored]
        # No ancestor has more keys than its descendant, and that cheap bound mostly suffices.
        if self.complexity * sum(map(n_levels.__getitem__, unstored)) <= room:
            return True
        return self._added_keys(unstored) <= room

    def _added_keys(self, candidates: list[Candidate]) -> int:
        """Return by how many keys the model would grow, if it stored these candidates' tables."""
        return sum(self.factors.n_levels[one] for one in with_ancestors(candidates) - self._stored)

    def write(self, matrix: BinMatrix, entering: list[tuple[Candidate, int]]) -> None:
        statistics = self.categoricals.statistics
        # After a restore, no proposal has counted these levels.
        self.factors.count_levels(with_ancestors([candidate for candidate, _ in entering]))
        for batch in batched(entering, self.categoricals.batch_size):
            candidates, first_features = zip(*batch, strict=True)
            levels = self.factors.levels(candidates)
            borders = statistics.write(matrix, first_features, levels, NEVER)
            self._borders.update(zip(candidates, borders, strict=True))

    def columns(self, candidate: Candidate) -> list[int]:
        return sorted({self.factors.column_of[factor] for factor in candidate})

    def categories(self, candidate: Candidate) -> list[int]:
        return [factor for factor in candidate if factor < self.factors.n_categories]

    def gain_multiplier(self, candidate: Candidate) -> float:
        multiplier = REACHABLE_MULTIPLIER if self._reachable.issuperset(candidate) else 1.0
        if candidate in self._stored:
            return multiplier
        return multiplier / (1 + SIZE_PENALTY * self._added_keys([candidate]) / self.n_rows)

    def note_used(self, candidates: list[Candidate]) -> None:
        new = [candidate for candidate in candidates if candidate not in self._stored]
        self._stored_keys += self._added_keys(new)
        tables = with_ancestors(new)
        self._stored |= tables
        self._stored_sets.update(map(frozenset, tables))

    def for_model(self, wanted: dict[Candidate, list[int]]) -> ModelFeatures:
        if not wanted:
            return {}
        tables = CombinationTables(self.factors, wanted)
        lookups = FinalStatistics(self.categoricals.statistics, wanted, self._borders)
        for batch in tables.batches():
            lookups.add(*batch)
        return {**lookups.finish(tables.finish())}
