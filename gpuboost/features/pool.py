"""The pool decides which candidate feature is in each slot of the bin matrix.

The slots are fixed, so that growing a tree never waits for the host. Every `REFRESH_PERIOD` trees,
the half of the slots with the least gain are offered new candidates, as is any slot with no gain.
New candidates are drawn mostly from the columns with the highest recent gain.
"""

from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import TypedDict

import numpy as np

from gpuboost.backends.structs import SplitSearch
from gpuboost.features.family import Candidate, Family, Refresh
from gpuboost.features.matrix import BinMatrix
from gpuboost.model.features import Feature
from gpuboost.problem.problem import Problem
from gpuboost.runtime import hashing

REFRESH_PERIOD = 25
_DRAWN_TOGETHER = 256
_DECAY = 0.7  # multiplies a column's recent gain at each refresh, so that old gains fade


class SavedPool(TypedDict):
    """Is the state of a pool, as a checkpoint stores it."""

    catalogued: list[tuple[int, Candidate]]  # (family, candidate), in the order of the catalogue
    used: list[list[Candidate]]  # by refreshed family: the candidates that trees have split on
    occupants: list[list[Candidate | None]]
    feature_gains: np.ndarray
    column_gains: np.ndarray


def _draws(seed: int, tree: int) -> Iterator[float]:
    """Yield a refresh's uniform draws, which are made as they are needed."""
    for first in count(0, _DRAWN_TOGETHER):
        counters = np.arange(first, first + _DRAWN_TOGETHER)
        bits = hashing.draws(seed, hashing.Purpose.POOL, tree, counters)
        yield from ((bits >> np.uint64(32)) / 2**32).tolist()


class _FamilySlots:
    """Holds one family's slots: where they are in the matrix, and what is in them."""

    def __init__(self, family: Family, first_feature: int) -> None:
        self.family = family
        self.starts = np.cumsum([first_feature, *map(len, family.slots)]).tolist()
        self.features = [slice(*ends) for ends in pairwise(self.starts)]  # by slot
        self.occupants: list[Candidate | None] = [None] * len(family.slots)
        self.columns: dict[Candidate, list[int]] = {}  # of each candidate that has had a slot
        self.used: set[Candidate] = set()

    def occupied(self) -> list[tuple[slice, Candidate]]:
        """Return the range of features and the candidate of each slot that is not empty."""
        return [(self.features[slot], one) for slot, one in enumerate(self.occupants) if one]


class Pool:
    """Fills the slots of one run, refreshes them, and remembers what they have held.

    A feature number in the matrix means different things before and after a refresh. So every
    feature that has ever been in the matrix gets an entry in `catalogue`, and finished trees refer
    to those entries. `current_entries` translates from the matrix to the catalogue.
    """

    def __init__(
        self,
        problem: Problem,
        families: Sequence[Family],
        matrix: BinMatrix,
        search: SplitSearch,
        n_columns: int,
    ) -> None:
        """Fill the slots of the families that are never refreshed. The others start empty.

        `families` is in the order of the matrix. Refreshed families are listed last, before only
        the sparse one, so that a refresh rewrites only the last tiles.
        """
        self.problem, self.matrix, self.search = problem, matrix, search
        self._by_family: list[_FamilySlots] = []
        first_feature = 0
        for family in families:
            self._by_family.append(_FamilySlots(family, first_feature))
            first_feature = self._by_family[-1].starts[-1]
        self._refreshed = [s for s in self._by_family if s.family.is_refreshed and s.occupants]
        self.current_entries = [0] * search.n_features  # by feature of the matrix
        # An entry is (the number of a family, a candidate, the place of a feature in its slot).
        self.catalogue: list[tuple[int, Candidate, int]] = []
        self._first_entries: dict[tuple[int, Candidate], int] = {}  # by (family, candidate)
        self._feature_gains = np.zeros(search.n_features)  # since the last refresh
        self._column_gains = np.zeros(n_columns)  # by column of the user's table
        self._masks = np.zeros((search.n_features, search.n_words), np.int64)
        fixed_columns: list[int] = []
        fixed: list[int] = []
        for slots in self._by_family:
            if not slots.family.is_refreshed:
                self._fill(slots, [0.0] * len(slots.occupants), iter(()))
                fixed += range(slots.starts[0], slots.starts[-1])
                for features, candidate in slots.occupied():
                    fixed_columns += slots.columns[candidate] * (features.stop - features.start)
        self._fixed = np.array(fixed, np.intp)  # the features that are never replaced
        self._fixed_columns = np.array(fixed_columns, np.intp)  # the column behind each of those
        self._publish(0)

    def add_gains(self, features: np.ndarray, gains: np.ndarray) -> None:
        """Record finished trees' splits, from arrays of their matrix features and their gains."""
        # Gains are added one by one, in order, so that the size of a batch of trees changes no sum.
        used = (features >= 0) & (gains != 0)
        places = np.concatenate([np.arange(len(self._feature_gains)), features[used]])
        amounts = np.concatenate([self._feature_gains, gains[used]])
        self._feature_gains[:] = np.bincount(places, amounts)

    def refresh(self, tree: int) -> None:
        """Replace the weakest candidates, before tree number `tree` is grown."""
        if not self._refreshed:
            return
        by_feature = self._feature_gains.tolist()
        gains = [[sum(by_feature[span]) for span in slots.features] for slots in self._refreshed]
        self._update_column_gains(gains)
        draws = _draws(self.problem.seed, tree)
        for slots, its_gains in zip(self._refreshed, gains, strict=True):
            self._fill(slots, its_gains, draws)
        self._publish(self._refreshed[0].starts[0])

    def _update_column_gains(self, gains: list[list[float]]) -> None:
        """Credit the gains since the last refresh to the user's columns, and start counting anew.

        `gains` is by refreshed family and slot. A candidate's gain is divided evenly among its
        columns.
        """
        by_feature = self._feature_gains[self._fixed]
        earned = np.bincount(self._fixed_columns, by_feature, len(self._column_gains)).tolist()
        for slots, its_gains in zip(self._refreshed, gains, strict=True):
            by_slot = zip(slots.occupants, its_gains, strict=True)
            used = {candidate: gain for candidate, gain in by_slot if candidate and gain}
            for candidate, gain in used.items():
                columns = slots.columns[candidate]
                for column in columns:
                    earned[column] += gain / len(columns)
            slots.used.update(used)
            slots.family.note_used([*used])
        total = sum(earned)
        fractions = np.array(earned) / total if total else 0.0
        self._column_gains = self._column_gains * _DECAY + fractions
        self._feature_gains[:] = 0.0

    def _fill(self, slots: _FamilySlots, gains: list[float], draws: Iterator[float]) -> None:
        """Ask a family for new candidates, in its worse half of slots and in any without gain."""
        ranked = sorted(range(len(gains)), key=gains.__getitem__, reverse=True)
        n_kept = len(ranked) // 2
        replaceable = [
            slot for rank, slot in enumerate(ranked) if rank >= n_kept or not gains[slot]
        ]
        replaceable.sort(key=lambda slot: (slots.occupants[slot] is not None, gains[slot], slot))
        refresh = Refresh(slots.occupants, gains, replaceable, self._column_gains.tolist(), draws)
        self._install(slots, [*slots.family.propose(refresh).items()])

    def _install(self, slots: _FamilySlots, entering: list[tuple[int, Candidate]]) -> None:
        """Write (slot, candidate) pairs to the matrix, and add new ones to the catalogue."""
        family, number = slots.family, self._by_family.index(slots)
        constraints = self.problem.constraints
        if entering:
            family.write(self.matrix, [(one, slots.starts[slot]) for slot, one in entering])
        for slot, candidate in entering:
            slots.occupants[slot] = candidate
            size = len(family.slots[slot])
            if (number, candidate) not in self._first_entries:
                slots.columns[candidate] = family.columns(candidate)
                self._first_entries[number, candidate] = len(self.catalogue)
                self.catalogue += [(number, candidate, place) for place in range(size)]
            first = self._first_entries[number, candidate]
            self.current_entries[slots.features[slot]] = range(first, first + size)
            if constraints.groups:
                self._masks[slots.features[slot]] = constraints.mask(slots.columns[candidate])

    def _publish(self, first_feature: int) -> None:
        """Update the tiles from a feature on, and the search's multipliers and constraint masks."""
        multipliers = np.ones(len(self.current_entries))
        for slots in self._refreshed:
            for features, candidate in slots.occupied():
                multipliers[features] = slots.family.gain_multiplier(candidate)
        self.matrix.fill_tiles(first_feature)
        self.matrix.backend.overwrite(self.search.gain_multipliers, multipliers)
        self.matrix.backend.overwrite(self.search.constraints, self._masks)

    def made_from(self, inputs: list[int]) -> np.ndarray:
        """Return (inputs, features) uint8: 1 where a feature now looks up the categorical input."""
        marks = np.zeros((len(inputs), len(self.current_entries)), np.uint8)
        rows = {number: row for row, number in enumerate(inputs)}
        for slots in self._by_family:
            for features, candidate in slots.occupied():
                for number in slots.family.categories(candidate):
                    if number in rows:
                        marks[rows[number], features] = 1
        return marks

    def for_model(self, places: np.ndarray) -> tuple[Feature, ...]:
        """Return the finished model's feature for each of some entries of the catalogue."""
        entries = [self.catalogue[place] for place in places]
        wanted: list[dict[Candidate, list[int]]] = [{} for _ in self._by_family]
        for family, candidate, place in entries:
            wanted[family].setdefault(candidate, []).append(place)
        built = [slots.family.for_model(wanted[n]) for n, slots in enumerate(self._by_family)]
        return tuple(built[family][candidate][place] for family, candidate, place in entries)

    def save(self) -> SavedPool:
        """Return what `restore` needs to bring a new pool to this state."""
        return SavedPool(
            catalogued=[*self._first_entries],
            used=[sorted(slots.used) for slots in self._refreshed],
            occupants=[slots.occupants for slots in self._refreshed],
            feature_gains=self._feature_gains,
            column_gains=self._column_gains,
        )

    def restore(self, saved: SavedPool) -> None:
        """Go on from what `save` returned. A checkpoint gives the candidates back as lists."""
        # A family learns a candidate's borders by writing it, so each is written once more, in the
        # old order. That goes to a slot which is filled below, so that an empty one stays empty.
        occupants_of = dict(zip(self._refreshed, saved["occupants"], strict=True))
        for number, candidate in saved["catalogued"]:
            slots = self._by_family[number]
            if slots.family.is_refreshed:
                filled = next(slot for slot, one in enumerate(occupants_of[slots]) if one)
                self._install(slots, [(filled, tuple(candidate))])
        by_family = zip(self._refreshed, saved["used"], saved["occupants"], strict=True)
        for slots, used, occupants in by_family:
            self._install(slots, [(slot, tuple(one)) for slot, one in enumerate(occupants) if one])
            slots.used = set(map(tuple, used))
            slots.family.note_used([*slots.used])
        self._feature_gains[:] = saved["feature_gains"]
        self._column_gains[:] = saved["column_gains"]
        self._publish(0)
