"""Rotated features: the sum or difference of two standardised numeric inputs."""

import math
from typing import NamedTuple

import numpy as np

from gpuboost.backends.plan import FeatureShape
from gpuboost.backends.structs import Candidates
from gpuboost.backends.workspace import Workspace
from gpuboost.data.bins import PADDED, padded
from gpuboost.model import features as parts
from gpuboost.runtime.arithmetic import log, mean
from gpuboost.runtime.hashing import spread_sample
from gpuboost.training.problem import Problem

ROTATED_BINS = 64
_SAMPLE = 4_000


class Pair(NamedTuple):
    first: int  # numeric features
    second: int
    sign: int


def rotated_feature(problem: Problem, max_bin: int) -> FeatureShape:
    cells = Candidates.WITH_MISSING if problem.binning.has_missing.any() else Candidates.ORDINAL
    return FeatureShape(min(max_bin, ROTATED_BINS) + 1, cells)


class Rotations:
    """Works from bins, each standing for the middle of its range, so no floats are kept."""

    def __init__(self, problem: Problem, ws: Workspace, numerics: list[parts.Numeric]) -> None:
        self.backend, self.ws, self.numerics = problem.backend, ws, numerics
        self.rows = self.backend.put(spread_sample(problem.seed, ws.plan.n_rows, _SAMPLE))
        self.known: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def write(self, pair: Pair, f: int) -> parts.Rotated:
        (first, first_bins), (second, second_bins) = map(self._standardised, pair[:2])
        coordinates = np.stack([first, second * pair.sign])
        values = np.sort(coordinates[0, first_bins] + coordinates[1, second_bins])
        borders = _even_borders(values[~np.isnan(values)], self.ws.plan.features[f].n_bins - 1)
        table, columns = self.backend.put(padded([*coordinates, borders])), self.ws.bins.numeric
        self.backend.bin_rotated(
            columns[pair.first], columns[pair.second], table, self.ws.column(f)
        )
        return parts.Rotated(
            self.numerics[pair.first], self.numerics[pair.second], coordinates, borders
        )

    def _standardised(self, f: int) -> tuple[np.ndarray, np.ndarray]:
        """A feature's coordinate for each bin, and the bins of the sampled rows."""
        if f not in self.known:
            bins = self.backend.get(self.ws.bins.numeric[f][self.rows])
            self.known[f] = _coordinates(self.numerics[f].borders, bins[bins > 0]), bins
        return self.known[f]


def _coordinates(borders: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Skewed positive inputs go on a log scale, where a difference is a ratio."""
    finite = borders[borders > -np.inf]
    size = np.abs(finite).max(initial=0.0) or 1.0
    edges = (
        np.maximum(borders, finite.min(initial=0.0) if len(finite) < len(borders) else -np.inf)
        / size
    )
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
        values[1 : len(middles) + 1] = [log(max(m, edges[1] / 2, 1e-300)) for m in middles]
    values -= mean(values[bins])
    return values / (math.sqrt(mean(np.square(values[bins]))) or 1.0)


def _even_borders(ordered: np.ndarray, n_bins: int) -> np.ndarray:
    """Borders halfway between neighbours, with about as many values in each bin."""
    if len(ordered) < 2:
        return np.zeros(0)
    below = np.unique(ordered[np.arange(1, n_bins) * len(ordered) // n_bins])
    below = below[below < ordered[-1]]
    return np.unique((below + ordered[np.searchsorted(ordered, below, "right")]) / 2)
