"""Which member sits in each seat of the bin matrix, now and in earlier trees.

Candidates sit in fixed seats, so that growing a tree never waits for the host. Every `PERIOD` trees
the less useful half gives way to new ones, drawn from the columns that have gained most.
"""

from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import TypedDict

import numpy as np

from gpuboost.backends.structs import Search
from gpuboost.features.family import Election, Family, Member
from gpuboost.features.matrix import BinMatrix
from gpuboost.model.features import Feature
from gpuboost.problem.problem import Problem
from gpuboost.runtime import hashing

PERIOD = 25
_DRAWN_TOGETHER = 256
_FADING = 0.7  # of a column's merit, from one refresh to the next


class Saved(TypedDict):
    admitted: list[tuple[int, Member]]  # in their order; each with the number of its family
    used: list[list[Member]]  # by family
    residents: list[list[Member | None]]
    recent: np.ndarray
    merit: np.ndarray


def _draws(seed: int, tree: int) -> Iterator[float]:
    """Yield a refresh's uniform draws, which are made as they are needed."""
    for first in count(0, _DRAWN_TOGETHER):
        counters = np.arange(first, first + _DRAWN_TOGETHER)
        bits = hashing.draws(seed, hashing.Purpose.POOL, tree, counters)
        yield from ((bits >> np.uint64(32)) / 2**32).tolist()


class _Bench:
    """One family's seats."""

    def __init__(self, family: Family, first_feature: int) -> None:
        self.family = family
        self.starts = np.cumsum([first_feature, *map(len, family.seats)]).tolist()
        self.features = [slice(*ends) for ends in pairwise(self.starts)]  # by seat
        self.residents: list[Member | None] = [None] * len(family.seats)
        self.columns: dict[Member, list[int]] = {}  # of each member that has been seated
        self.used: set[Member] = set()

    def seated(self) -> list[tuple[slice, Member]]:
        return [(self.features[seat], one) for seat, one in enumerate(self.residents) if one]


class Pool:
    """Only the sparse family may follow those that compete. Every feature that has stood in the
    matrix has a place in a catalogue, by which finished trees know it."""

    def __init__(
        self,
        problem: Problem,
        families: Sequence[Family],
        matrix: BinMatrix,
        search: Search,
        n_columns: int,
    ) -> None:
        self.problem, self.matrix, self.search = problem, matrix, search
        self._benches: list[_Bench] = []
        first_feature = 0
        for family in families:
            bench = _Bench(family, first_feature)
            self._benches.append(bench)
            first_feature = bench.starts[-1]
        self._competing = [
            bench for bench in self._benches if bench.family.competes and bench.residents
        ]
        self.current = [0] * search.n_features  # by feature: its catalogue place
        self.catalogue: list[tuple[int, Member, int]] = []  # (family, member, place in its seat)
        self._admitted: dict[tuple[int, Member], int] = {}  # each member's first place there
        self._recent = np.zeros(search.n_features)  # gains since the last refresh
        self._merit = np.zeros(n_columns)
        self._masks = np.zeros((search.n_features, search.n_words), np.int64)
        fixed_columns: list[int] = []
        fixed: list[int] = []
        for bench in self._benches:
            if not bench.family.competes:
                self._elect(bench, [0.0] * len(bench.residents), iter(()))
                fixed += range(bench.starts[0], bench.starts[-1])
                for features, member in bench.seated():
                    n_features = features.stop - features.start
                    fixed_columns += bench.columns[member] * n_features
        self._fixed = np.array(fixed, np.intp)  # the features of the families that do not compete
        self._fixed_columns = np.array(fixed_columns, np.intp)  # for each of those
        self._publish(0)

    def credit(self, features: np.ndarray, gains: np.ndarray) -> None:
        """Note some trees' splits. They are added one by one, so batches change nothing."""
        used = (features >= 0) & (gains != 0)
        places = np.concatenate([np.arange(len(self._recent)), features[used]])
        self._recent[:] = np.bincount(places, np.concatenate([self._recent, gains[used]]))

    def refresh(self, tree: int) -> None:
        if not self._competing:
            return
        recent = self._recent.tolist()
        gains = [
            [sum(recent[features]) for features in bench.features] for bench in self._competing
        ]
        self._settle(gains)
        draws = _draws(self.problem.seed, tree)
        for bench, its_gains in zip(self._competing, gains, strict=True):
            self._elect(bench, its_gains, draws)
        self._publish(self._competing[0].starts[0])

    def _settle(self, gains: list[list[float]]) -> None:
        """Turn the recent gains into merit of columns, and tell the families what has been used."""
        by_feature = self._recent[self._fixed]
        earned = np.bincount(self._fixed_columns, by_feature, len(self._merit)).tolist()
        for bench, its_gains in zip(self._competing, gains, strict=True):
            used = {
                member: gain
                for member, gain in zip(bench.residents, its_gains, strict=True)
                if member is not None and gain
            }
            for member, gain in used.items():
                columns = bench.columns[member]
                for column in columns:
                    earned[column] += gain / len(columns)
            bench.used.update(used)
            bench.family.note_used([*used])
        total = sum(earned)
        self._merit = self._merit * _FADING + (np.array(earned) / total if total else 0.0)
        self._recent[:] = 0.0

    def _elect(self, bench: _Bench, gains: list[float], draws: Iterator[float]) -> None:
        ranked = sorted(range(len(gains)), key=gains.__getitem__, reverse=True)
        n_kept = len(ranked) // 2
        vacant = [seat for rank, seat in enumerate(ranked) if rank >= n_kept or not gains[seat]]
        vacant.sort(key=lambda seat: (bench.residents[seat] is not None, gains[seat], seat))
        election = Election(bench.residents, gains, vacant, self._merit.tolist(), draws)
        newcomers = bench.family.propose(election)
        self._install(bench, [*newcomers.items()])

    def _install(self, bench: _Bench, newcomers: list[tuple[int, Member]]) -> None:
        family = bench.family
        number = self._benches.index(bench)
        constraints = self.problem.constraints
        if newcomers:
            family.write(self.matrix, [(member, bench.starts[seat]) for seat, member in newcomers])
        for seat, member in newcomers:
            bench.residents[seat] = member
            size = len(family.seats[seat])
            if (number, member) not in self._admitted:
                bench.columns[member] = family.columns(member)
                self._admitted[number, member] = len(self.catalogue)
                self.catalogue += [(number, member, place) for place in range(size)]
            first = self._admitted[number, member]
            self.current[bench.features[seat]] = range(first, first + size)
            if constraints.groups:
                self._masks[bench.features[seat]] = constraints.mask(bench.columns[member])

    def _publish(self, first_feature: int) -> None:
        """Bring the tiles from a feature on, and the search's small tables, up to date."""
        discounts = [1.0] * len(self.current)
        for bench in self._competing:
            for features, member in bench.seated():
                n_features = features.stop - features.start
                discounts[features] = [bench.family.discount(member)] * n_features
        self.matrix.fill_tiles(first_feature)
        self.problem.backend.overwrite(self.search.discounts, np.array(discounts))
        self.problem.backend.overwrite(self.search.constraints, self._masks)

    def made_from(self, inputs: list[int]) -> np.ndarray:
        """Return (inputs, features) uint8: 1 where a feature now looks up the categorical input."""
        marks = np.zeros((len(inputs), len(self.current)), np.uint8)
        rows = {number: row for row, number in enumerate(inputs)}
        for bench in self._benches:
            for features, member in bench.seated():
                for number in bench.family.categories(member):
                    if number in rows:
                        marks[rows[number], features] = 1
        return marks

    def for_model(self, places: np.ndarray) -> tuple[Feature, ...]:
        """The model's features for places in the catalogue."""
        entries = [self.catalogue[place] for place in places]
        wanted: list[dict[Member, list[int]]] = [{} for _ in self._benches]
        for family, member, place in entries:
            wanted[family].setdefault(member, []).append(place)
        built = [
            bench.family.for_model(its) for bench, its in zip(self._benches, wanted, strict=True)
        ]
        return tuple(built[family][member][place] for family, member, place in entries)

    def save(self) -> Saved:
        return Saved(
            admitted=[*self._admitted],
            used=[sorted(bench.used) for bench in self._competing],
            residents=[bench.residents for bench in self._competing],
            recent=self._recent,
            merit=self._merit,
        )

    def restore(self, saved: Saved) -> None:
        """Members come back as lists."""
        for number, member in saved["admitted"]:  # in their order, to rebuild the catalogue
            if self._benches[number].family.competes:
                self._install(self._benches[number], [(0, tuple(member))])
        by_bench = zip(self._competing, saved["used"], saved["residents"], strict=True)
        for bench, used, residents in by_bench:
            self._install(bench, [(seat, tuple(one)) for seat, one in enumerate(residents) if one])
            bench.used = set(map(tuple, used))
            bench.family.note_used([*bench.used])
        self._recent[:] = saved["recent"]
        self._merit[:] = saved["merit"]
        self._publish(0)
