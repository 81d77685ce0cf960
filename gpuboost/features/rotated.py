"""Rotated features: the sum or difference of two standardised numeric inputs."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gpuboost.backends.structs import Candidates, RotatedPair
from gpuboost.dataset.dataset import Dataset
from gpuboost.features.bin_counts import bin_counts
from gpuboost.features.family import TRIES, Election, Family, Member
from gpuboost.features.layout import FeatureShape
from gpuboost.features.matrix import BinMatrix
from gpuboost.features.numeric import Numerics
from gpuboost.model.features import Feature, Rotated
from gpuboost.model.grid import rounded_coordinates
from gpuboost.problem.problem import Problem
from gpuboost.runtime.arithmetic import log, mean
from gpuboost.runtime.threads import lazy
from gpuboost.tables.bins import PADDED, even_borders, padded

SEATS = 16
ROTATED_BINS = 64
DISCOUNT = 0.85
_SAMPLE = 4_000


class Axes:
    """Works from bins, each standing for the middle of its range, so no floats are kept."""

    def __init__(self, problem: Problem, dataset: Dataset, numerics: Numerics) -> None:
        self.problem, self.dataset, self.numerics = problem, dataset, numerics
        self.pairable = [f for f in numerics.free if len(numerics.parts[f].borders) > 1]
        # A pair needs two origins. A date's parts have one, since their sums memorise single days.
        dates = dataset.schema.date_columns
        self.origin = [~c if c in dates else f for f, c in enumerate(numerics.column_of)]
        self._standardised: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        # By the number of bins, and then by pair: what the runs on this dataset have worked out.
        self.parts: dict[int, dict[Member, Rotated]] = defaultdict(dict)
        self.tables: dict[int, dict[Member, np.ndarray]] = defaultdict(dict)

    @lazy
    def _sampled_bins(self) -> np.ndarray:
        backend, shard = self.dataset.backend, self.dataset.train.shard
        rows = backend.put(shard.sample(self.problem.seed, _SAMPLE).astype(np.int32))
        return shard.collect(backend.get(backend.take(self.dataset.bins, rows)))

    def standardised(self, f: int) -> tuple[np.ndarray, np.ndarray]:
        """A feature's coordinate for each bin, and for each sampled row."""
        if f not in self._standardised:
            bins = self._sampled_bins[f]
            coordinates = _coordinates(self.numerics.parts[f].borders, bins[bins > 0])
            coordinates = rounded_coordinates(coordinates)
            if not self.dataset.binning.has_missing[f]:
                coordinates[0] = coordinates[1]  # as in a plain split, NaN goes with the lowest
            self._standardised[f] = coordinates, coordinates[bins]
        return self._standardised[f]


class Rotations(Family):
    """A member is (numeric feature, a later one, the sign of the second)."""

    competes = True

    def __init__(self, axes: Axes, max_bin: int) -> None:
        self.axes = axes
        self.n_bins = min(max_bin, ROTATED_BINS)
        has_missing = axes.dataset.binning.has_missing.any()
        candidates = Candidates.WITH_MISSING if has_missing else Candidates.ORDINAL
        n = len({axes.origin[f] for f in axes.pairable})
        self.seats = [[FeatureShape(self.n_bins + 1, candidates)]] * min(n * (n - 1), SEATS)
        self._parts, self._tables = axes.parts[self.n_bins], axes.tables[self.n_bins]

    def propose(self, election: Election) -> dict[int, Member]:
        features, constraints = self.axes.pairable, self.axes.problem.constraints
        residents, origin = list(election.residents), self.axes.origin
        newcomers: dict[int, Member] = {}
        odds = election.odds([self.axes.numerics.column_of[f] for f in features])
        for seat in election.vacant:
            for _ in range(TRIES):
                one, other = features[election.pick(odds)], features[election.pick(odds)]
                sign = 1 if next(election.draws) < 0.5 else -1
                pair = (one, other, sign) if one < other else (other, one, sign)
                is_new = origin[one] != origin[other] and pair not in residents
                if is_new and (not constraints.groups or constraints.allows(self.columns(pair))):
                    residents[seat] = newcomers[seat] = pair
                    break
        return newcomers

    def write(self, matrix: BinMatrix, newcomers: list[tuple[Member, int]]) -> None:
        backend = self.axes.dataset.backend
        pairs = [RotatedPair(first, second, feature) for (first, second, _), feature in newcomers]
        tables = np.array([self._table(pair) for pair, _ in newcomers])
        backend.bin_rotated(
            matrix.bins, backend.put(np.array(pairs, np.int32)), backend.put(tables)
        )

    def _table(self, pair: Member) -> np.ndarray:
        """Return the pair's two rows of coordinates, and its padded borders."""
        if pair not in self._tables:
            part = self._part(pair)
            self._tables[pair] = padded([*part.coordinates, part.borders])
        return self._tables[pair]

    def _part(self, pair: Member) -> Rotated:
        if pair not in self._parts:
            first, second, sign = pair
            across, sampled_across = self.axes.standardised(first)
            up, sampled_up = self.axes.standardised(second)
            values = np.sort(sampled_across + sign * sampled_up)
            borders = even_borders(values[~np.isnan(values)], self.n_bins)
            numerics = self.axes.numerics.parts
            coordinates = np.stack([across, sign * up])
            self._parts[pair] = Rotated(numerics[first], numerics[second], coordinates, borders)
        return self._parts[pair]

    def columns(self, member: Member) -> list[int]:
        return sorted({self.axes.numerics.column_of[f] for f in member[:2]})

    def discount(self, member: Member) -> float:
        return DISCOUNT

    def for_model(self, wanted: dict[Member, list[int]]) -> dict[Member, Mapping[int, Feature]]:
        counts = bin_counts(self.axes.dataset, (f for pair in wanted for f in pair[:2]))
        return {
            pair: {0: replace(self._parts[pair], counts=(counts[pair[0]], counts[pair[1]]))}
            for pair in wanted
        }


def _coordinates(borders: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Skewed positive inputs go on a log scale, where a difference is a ratio."""
    finite = borders[borders > -np.inf]
    size = np.abs(finite).max(initial=0.0) or 1.0
    edges = borders / size
    if len(finite) < len(borders):  # the first border is minus infinity
        edges = np.maximum(edges, finite.min(initial=0.0) / size)
    if len(edges) > 1:
        edges = np.concatenate([[2 * edges[0] - edges[1]], edges, [2 * edges[-1] - edges[-2]]])
        middles = (edges[:-1] + edges[1:]) / 2
    else:
        middles = np.arange(len(edges) + 1.0)
    values = np.full(PADDED, np.nan)
    values[1 : len(middles) + 1] = middles
    if not len(bins):
        return values
    low, median, high = values[np.sort(bins)[np.array([1, 10, 19]) * len(bins) // 20]]
    if len(borders) > 2 and borders[0] > 0 and high - median > 2 * (median - low):
        values[1 : len(middles) + 1] = log(np.maximum(middles, max(edges[1] / 2, 1e-300)))
    values -= mean(values[bins])
    return values / (math.sqrt(mean(np.square(values[bins]))) or 1.0)
