"""Which feature stands in each column of the bin matrix, now and in earlier trees."""

from typing import Any

import numpy as np

from gpuboost.backends.plan import FeatureShape
from gpuboost.backends.structs import Candidates
from gpuboost.backends.workspace import Workspace
from gpuboost.model import features as parts
from gpuboost.training import categories
from gpuboost.training.binning import read_rows
from gpuboost.training.categories import Categories, Encoded, Factors
from gpuboost.training.examples import Selection
from gpuboost.training.parameters import Settings
from gpuboost.training.problem import Problem
from gpuboost.training.rotations import Pair, Rotations, rotated_feature

COMBINATION_FEATURES = 48
ROTATION_SLOTS = 16


class Layout:
    """Numeric features, then each categorical column's, then slots for combinations and pairs."""

    def __init__(self, problem: Problem, settings: Settings, n_rows: int) -> None:
        binning, directions = problem.binning, problem.constraints.directions
        self.features: list[FeatureShape] = []
        self.columns: list[int] = []  # the source column of each feature before the slots
        self.free: list[int] = []  # numeric features that may enter a combination or a pair
        for f, number in enumerate(binning.inputs.tolist()):
            column = problem.schema.number_columns[number]
            direction = directions.get(column, 0)
            cells = Candidates.WITH_MISSING if binning.has_missing[f] else Candidates.ORDINAL
            if not direction:
                self.free.append(f)
            self.features.append(FeatureShape(len(binning.borders[f]) + 2, cells, direction))
            self.columns.append(column)
        self.treatments = {}
        for treatment in categories.treatments(problem, n_rows):
            self.treatments[len(self.features)] = treatment
            added = categories.treatment_features(problem, treatment)
            self.features += added
            self.columns += [problem.schema.category_columns[treatment.input]] * len(added)
        self.combination_slots = self._reserve(*self._combinations(problem, settings))
        self.pairable = [f for f in self.free if len(binning.borders[f]) > 1]
        n_pairs = len(self.pairable) * (len(self.pairable) - 1) * settings.rotated_splits
        slot = [rotated_feature(problem, settings.max_bin)]
        self.rotation_slots = self._reserve(min(n_pairs, ROTATION_SLOTS), slot)
        if not self.features:  # nothing varies, and every tree is one leaf
            self._reserve(1, [FeatureShape(1, Candidates.ORDINAL)])

    def _combinations(self, problem: Problem, settings: Settings) -> tuple[int, list[FeatureShape]]:
        slot, n = categories.statistic_features(problem), len(self.treatments)
        n_pairs = n * (n - 1) // 2 + n * len(self.free)
        n_slots = min(
            n_pairs * (settings.max_ctr_complexity - 1),
            COMBINATION_FEATURES // len(slot),
        )
        return n_slots, slot

    def _reserve(self, n_slots: int, slot: list[FeatureShape]) -> list[range]:
        first = len(self.features)
        self.features += slot * n_slots
        return [range(at, at + len(slot)) for at in range(first, len(self.features), len(slot))]


class Features:
    """Fills the bin matrix, and keeps a catalogue of every feature that has stood in it."""

    def __init__(
        self, problem: Problem, layout: Layout, ws: Workspace, selections: list[Selection]
    ) -> None:
        self.problem, self.layout, self.ws = problem, layout, ws
        backend, binning = problem.backend, problem.binning
        firsts = np.cumsum([0, *map(len, selections)]).tolist()
        codes = [
            read_rows(one, binning, backend, ws.bins.numeric, at)
            for one, at in zip(selections, firsts, strict=False)
        ]
        numerics = [
            parts.Numeric(*pair)
            for pair in zip(binning.inputs.tolist(), binning.borders, strict=True)
        ]
        self.catalogue: list[parts.Feature | Encoded] = [*numerics]
        self.rotations = Rotations(problem, ws, numerics)
        if layout.treatments:
            self.categories = Categories(problem, ws, selections[0], np.concatenate(codes, axis=1))
            for first, treatment in layout.treatments.items():
                self.catalogue += self.categories.write_column(treatment, first)
        self.current = np.arange(len(layout.features))  # each feature's place in the catalogue
        self.admitted: dict[tuple[bool, Any], int] = {}
        self.discounts = np.ones(len(layout.features))
        self.masks = np.zeros(ws.search.constraints.shape, np.int64)
        for f, column in enumerate(layout.columns if problem.constraints.groups else ()):
            self.masks[f] = problem.constraints.mask([column])
        self.publish(0)

    def install(self, member: Pair | Factors, slot: range, columns: list[int]) -> None:
        """Put a pair or a combination of `columns` in a slot. `publish` must follow."""
        written: list[Any]
        if isinstance(member, Pair):
            written = [self.rotations.write(member, slot.start)]
        else:
            written = self.categories.write_statistics(member, slot.start)
        key = isinstance(member, Pair), member
        if key not in self.admitted:
            self.admitted[key] = len(self.catalogue)
            self.catalogue += written
        self.current[slot] = np.arange(len(slot)) + self.admitted[key]
        self.masks[slot] = self.problem.constraints.mask(columns)

    def publish(self, first: int) -> None:
        """Bring the tiles from feature `first` on, and the small tables, up to date."""
        backend, ws = self.problem.backend, self.ws
        backend.fill_tiles(ws.bins, ws.tiles, first)
        ws.search.discounts[...] = backend.put(self.discounts)
        ws.search.constraints[...] = backend.put(self.masks)

    def for_model(self, places: np.ndarray) -> tuple[parts.Feature, ...]:
        entries = [self.catalogue[place] for place in places]
        encoded = [entry for entry in entries if isinstance(entry, Encoded)]
        lookups = iter(self.categories.lookups(encoded) if encoded else ())
        return tuple(next(lookups) if isinstance(entry, Encoded) else entry for entry in entries)
