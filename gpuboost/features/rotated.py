"""The rotation family offers the sum or difference of two standardised numeric inputs.

One split on such a feature draws a diagonal boundary, which would take a staircase of ordinary
splits.
"""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from gpuboost.backends.feature_structs import RotatedPair
from gpuboost.backends.structs import SplitKind
from gpuboost.dataset.dataset import Dataset
from gpuboost.features.bin_counts import bin_counts
from gpuboost.features.family import TRIES, Candidate, Family, ModelFeatures, Refresh
from gpuboost.features.layout import FeatureShape
from gpuboost.features.matrix import BinMatrix
from gpuboost.features.numeric import NumericFamily
from gpuboost.model.features import Rotated
from gpuboost.model.rounding import rounded_coordinates
from gpuboost.problem.problem import Problem
from gpuboost.runtime.arithmetic import log, mean
from gpuboost.runtime.threads import lazy
from gpuboost.tables.bins import PADDED, even_borders, padded

N_SLOTS = 16
ROTATED_BINS = 64
GAIN_MULTIPLIER = 0.85  # the best of many pairs owes some of its gain to chance
_SAMPLE = 4_000  # the rows from which scales and borders are estimated


class Axes:
    """Standardises numeric features, and keeps the results for all runs on a dataset.

    It works from bins, each standing for the middle of its range, so the raw values are not needed.
    """

    def __init__(self, problem: Problem, dataset: Dataset, numerics: NumericFamily) -> None:
        self.problem, self.dataset, self.numerics = problem, dataset, numerics
        numeric = numerics.model_features
        self.pairable = [f for f in numerics.combinable if len(numeric[f].borders) > 1]
        # The two features of a pair must differ in origin. All features of one date column have the
        # same origin, since a sum such as month + day would memorise single days.
        dates = dataset.schema.date_columns
        self.origin = [~c if c in dates else f for f, c in enumerate(numerics.column_of)]
        self._standardised: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        # By the number of bins, and then by pair: what the runs on this dataset have worked out.
        self.model_features: dict[int, dict[Candidate, Rotated]] = defaultdict(dict)
        self.tables: dict[int, dict[Candidate, np.ndarray]] = defaultdict(dict)

    @lazy
    def _sampled_bins(self) -> np.ndarray:
        backend, shard = self.dataset.backend, self.dataset.train.shard
        rows = backend.put(shard.sample(self.problem.seed, _SAMPLE).astype(np.int32))
        return shard.collect(backend.get(backend.take(self.dataset.bins, rows)))

    def standardised(self, f: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a feature's standardised value for each of its (256,) bins, and for each sampled
        row.
        """
        if f not in self._standardised:
            bins = self._sampled_bins[f]
            coordinates = _coordinates(self.numerics.model_features[f].borders, bins[bins > 0])
            coordinates = rounded_coordinates(coordinates)
            if not self.dataset.binning.has_missing[f]:
                coordinates[0] = coordinates[1]  # as in a plain split, NaN goes with the lowest
            self._standardised[f] = coordinates, coordinates[bins]
        return self._standardised[f]


class RotationFamily(Family):
    """Draws pairs at random. A candidate is `(feature, a later feature, sign of the second)`."""

    is_refreshed = True

    def __init__(self, axes: Axes, max_bin: int) -> None:
        self.axes = axes
        self.n_bins = min(max_bin, ROTATED_BINS)
        has_missing = axes.dataset.binning.has_missing.any()
        kind = SplitKind.WITH_MISSING if has_missing else SplitKind.ORDINAL
        n = len({axes.origin[f] for f in axes.pairable})
        self.slots = [[FeatureShape(self.n_bins + 1, kind)]] * min(n * (n - 1), N_SLOTS)
        self._rotated, self._tables = axes.model_features[self.n_bins], axes.tables[self.n_bins]

    def propose(self, refresh: Refresh) -> dict[int, Candidate]:
        features, constraints = self.axes.pairable, self.axes.problem.constraints
        occupants, origin = list(refresh.occupants), self.axes.origin
        entering: dict[int, Candidate] = {}
        odds = refresh.odds([self.axes.numerics.column_of[f] for f in features])
        for slot in refresh.replaceable:
            for _ in range(TRIES):
                one, other = features[refresh.pick(odds)], features[refresh.pick(odds)]
                sign = 1 if next(refresh.draws) < 0.5 else -1
                pair = (one, other, sign) if one < other else (other, one, sign)
                is_new = origin[one] != origin[other] and pair not in occupants
                if is_new and (not constraints.groups or constraints.allows(self.columns(pair))):
                    occupants[slot] = entering[slot] = pair
                    break
        return entering

    def write(self, matrix: BinMatrix, entering: list[tuple[Candidate, int]]) -> None:
        backend = self.axes.dataset.backend
        pairs = [RotatedPair(first, second, feature) for (first, second, _), feature in entering]
        tables = backend.put(np.array([self._table(pair) for pair, _ in entering]))
        backend.bin_rotated(matrix.bins, backend.put(np.array(pairs, np.int32)), tables)

    def _table(self, pair: Candidate) -> np.ndarray:
        """Return the pair's two rows of coordinates, and its padded borders."""
        if pair not in self._tables:
            rotated = self._model_feature(pair)
            self._tables[pair] = padded([*rotated.coordinates, rotated.borders])
        return self._tables[pair]

    def _model_feature(self, pair: Candidate) -> Rotated:
        """Return a pair as the model stores it, with borders at quantiles of the sampled rows."""
        if pair not in self._rotated:
            first, second, sign = pair
            across, sampled_across = self.axes.standardised(first)
            up, sampled_up = self.axes.standardised(second)
            values = np.sort(sampled_across + sign * sampled_up)
            borders = even_borders(values[~np.isnan(values)], self.n_bins)
            numerics = self.axes.numerics.model_features
            coordinates = np.stack([across, sign * up])
            self._rotated[pair] = Rotated(numerics[first], numerics[second], coordinates, borders)
        return self._rotated[pair]

    def columns(self, candidate: Candidate) -> list[int]:
        return sorted({self.axes.numerics.column_of[f] for f in candidate[:2]})

    def gain_multiplier(self, candidate: Candidate) -> float:
        return GAIN_MULTIPLIER

    def for_model(self, wanted: dict[Candidate, list[int]]) -> ModelFeatures:
        counts = bin_counts(self.axes.dataset, (f for pair in wanted for f in pair[:2]))
        by_pair = {pair: (counts[pair[0]], counts[pair[1]]) for pair in wanted}
        return {pair: {0: replace(self._rotated[pair], counts=by_pair[pair])} for pair in wanted}


def _coordinates(borders: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Return the standardised middle of each bin, given the `bins` of a sample of rows.

    Skewed positive inputs go on a log scale first, so that a difference becomes a ratio.
    """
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
