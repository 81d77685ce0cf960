"""Divides the gain and the SHAP values of a rotated feature or a combination among its columns.

Such a feature has *axes*: its two numeric inputs, or its factors. Its mean effect is split into a
main effect for each axis, which goes to that axis's column, and a rest, which the columns share.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuboost.explain.effects import N_BINS, mean_effects
from gpuboost.model import features as parts
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.trees import NO_SPLIT
from gpuboost.runtime import hashing
from gpuboost.tables.bins import bins_of
from gpuboost.tables.encoding import Batch, dense

Axis = parts.Numeric | parts.Category
# By the axis whose code picks a row, and then the column that gains: (codes, outputs).
Transfers = dict[Axis, dict[int, np.ndarray]]
_SWEEPS = 4  # of backfitting
_ROUNDS, _LEAST_DUE, _TINY = 6, 0.2, 1e-12


class ColumnFraction(NamedTuple):
    """The fraction of a feature's gain and SHAP value that goes to one column."""

    feature: int
    column: int
    fraction: float


class _Effects(NamedTuple):
    """A derived feature's mean effect, as a main effect for each axis and a rest."""

    axes: list[Axis]
    effects: list[np.ndarray]  # for each axis (codes, outputs), about a mean of 0
    sizes: np.ndarray  # their variances
    rest: float  # the variance that they leave

    @property
    def fractions(self) -> list[float]:
        claims = self.sizes + self.rest / len(self.axes)
        claims = claims if claims.any() else np.ones(len(claims))
        return (claims / claims.sum()).tolist()


class Credit:
    """Works out what fraction of each of a model's features belongs to each column."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble, features = ensemble, ensemble.features
        trees, splits = ensemble.trees, ensemble.trees.feature != NO_SPLIT
        self._gains = np.bincount(trees.feature[splits], trees.gain[splits], len(features))
        # For the axes of rotated features, each bin's fraction of the training weight.
        self._weights: dict[Axis, np.ndarray] = {
            axis: weights
            for one in features
            if isinstance(one, parts.Rotated)
            for axis, weights in _bin_weights(one)
        }
        wanted = [f for f, one in enumerate(features) if _is_derived(one) or one in self._weights]
        effects: dict[parts.Part, np.ndarray] = {}
        if wanted:
            found = mean_effects(ensemble.trees.nodes, wanted, len(features))
            effects = {features[f]: effect for f, effect in zip(wanted, found, strict=True)}
        self.effects = {f: effects[one] for f, one in enumerate(features) if _is_derived(one)}
        self._decomposed = {f: self._decompose(features[f], its) for f, its in self.effects.items()}
        self._decomposed |= self._netted(effects)
        self.fractions: list[ColumnFraction] = []
        for f, one in enumerate(features):
            if f in self._decomposed:
                split = self._decomposed[f]
                for axis, fraction in zip(split.axes, split.fractions, strict=True):
                    self.fractions.append(ColumnFraction(f, self._column(axis), fraction))
            else:
                self.fractions.append(ColumnFraction(f, self._column(one), 1.0))

    def importances(self) -> np.ndarray:
        """Return each column's fraction of the gain of all splits."""
        importances = np.zeros(len(self.ensemble.schema.fields))
        for feature, column, fraction in self.fractions:
            importances[column] += self._gains[feature] * fraction
        return importances / (importances.sum() or 1.0)

    def transfers(self, scales: dict[int, float]) -> Transfers:
        """Return the amounts to move between columns, so that each gets its own main effect and not
        just its fraction of the whole.

        `scales` says how much of each feature's mean effect its SHAP values hold.
        """
        found: Transfers = defaultdict(dict)
        for f, split in self._decomposed.items():
            for axis, effect in zip(split.axes, split.effects, strict=True):
                for other, fraction in zip(split.axes, split.fractions, strict=True):
                    column, moved = self._column(other), (other is axis) - fraction
                    found[axis][column] = found[axis].get(column, 0.0) + scales[f] * moved * effect
        return found

    def main_effects(self, feature: int, batch: Batch, rows: slice) -> np.ndarray:
        """Return the sum of a derived feature's main effects for some rows: (rows, outputs)."""
        split = self._decomposed[feature]
        found = zip(split.axes, split.effects, strict=True)
        return np.sum([effect[_codes(axis, batch, rows)] for axis, effect in found], axis=0)

    def typical_rows(self, count: int) -> Batch:
        """Make up rows whose inputs are independent, and spread over their bins as in training."""
        schema = self.ensemble.schema
        numbers = np.zeros((count, len(schema.number_columns)))
        codes = np.zeros((len(schema.category_columns), count), np.int32)
        axes = [
            one
            for one in parts.in_dependency_order(self.ensemble.features)
            if isinstance(one, Axis)
        ]
        # Of several axes on one input the last decides: one with counts, or else the finest.
        axes.sort(key=lambda one: (one in self._weights, _n_codes(one)))
        for number, axis in enumerate(axes):
            draws = hashing.words(0, hashing.Purpose.SAMPLE, number, count) / 2**32
            if isinstance(axis, parts.Category):
                codes[axis.input] = draws * axis.size
                continue
            values = np.concatenate([[np.nan], axis.borders, [np.inf]])  # one in each bin
            running = np.cumsum(self._weights[axis] if axis in self._weights else _even(axis))
            numbers[:, axis.input] = values[np.searchsorted(running, draws * running[-1], "right")]
        return Batch(numbers, codes)

    def _column(self, part: parts.Part) -> int:
        return parts.source_columns(part, self.ensemble.schema)[0]

    def _decompose(self, feature: parts.Feature, effect: np.ndarray) -> _Effects:
        if isinstance(feature, parts.Rotated):
            weights = self._weights[feature.first], self._weights[feature.second]
            return _of_rotated(feature, effect, weights)
        assert isinstance(feature, parts.Lookup) and isinstance(feature.table, parts.Combination)
        return _of_combination(feature.table, effect[feature.bins[:-1]])

    def _netted(self, effects: dict[parts.Part, np.ndarray]) -> dict[int, _Effects]:
        """Return the rotated features' effects, resized for the way that they cancel each other.

        One such feature's own effects say little about a column. So the sizes are set so that each
        axis's gain, with that of its own splits, follows its net effect over all features.
        """
        features, axes = self.ensemble.features, list(self._weights)
        rotated = [f for f in self._decomposed if isinstance(features[f], parts.Rotated)]
        if not rotated:
            return {}
        place_of = {axis: place for place, axis in enumerate(axes)}
        pairs = np.array([[place_of[axis] for axis in self._decomposed[f].axes] for f in rotated])
        nothing = np.zeros((N_BINS, len(self.ensemble.bias)))
        totals = [effects.get(axis, nothing)[: len(self._weights[axis])].copy() for axis in axes]
        for f, pair in zip(rotated, pairs, strict=True):
            for place, effect in zip(pair, self._decomposed[f].effects, strict=True):
                totals[place] += effect
        net = np.array(
            [_variance(one, self._weights[axis]) for one, axis in zip(totals, axes, strict=True)]
        )
        gain_of: dict[parts.Part, float] = dict(zip(features, self._gains, strict=True))
        own = np.array([gain_of.get(axis, 0.0) for axis in axes])
        fractions = _balanced_fractions(pairs, self._gains[rotated], own, net)
        return {
            f: self._decomposed[f]._replace(sizes=its * self._decomposed[f].sizes.sum())
            for f, its in zip(rotated, fractions, strict=True)
        }


def _balanced_fractions(
    pairs: np.ndarray, gains: np.ndarray, own: np.ndarray, net: np.ndarray
) -> np.ndarray:
    """Return how each pair of axes divides its gain, by iterative proportional fitting."""
    total = (gains.sum() + own.sum()) or 1.0
    due = net / (net.sum() or 1.0) + _TINY
    wanted = np.maximum(due - own / total, _LEAST_DUE * due)
    claims = due
    for _ in range(_ROUNDS):
        fractions = claims[pairs] / claims[pairs].sum(axis=1, keepdims=True)
        received = np.bincount(pairs.ravel(), (fractions * gains[:, None] / total).ravel())
        claims = claims * wanted / (received + _TINY)
        claims = claims / claims.max() + _TINY
    return fractions


def _codes(axis: Axis, batch: Batch, rows: slice) -> np.ndarray:
    if isinstance(axis, parts.Numeric):
        return bins_of(axis.borders, dense(batch.numbers[rows, [axis.input]])[:, 0])
    return np.minimum(batch.codes[axis.input, rows].view(np.uint32), axis.size)


def _is_derived(feature: parts.Feature) -> bool:
    if isinstance(feature, parts.Lookup):
        return isinstance(feature.table, parts.Combination)
    return isinstance(feature, parts.Rotated)


def _bin_weights(feature: parts.Rotated) -> Iterator[tuple[parts.Numeric, np.ndarray]]:
    """Yield both axes, each with its bins' fractions of the training weight."""
    for side, axis in enumerate((feature.first, feature.second)):
        counts = _even(axis) if feature.counts is None else feature.counts[side]
        yield axis, counts / counts.sum()


def _even(axis: parts.Numeric) -> np.ndarray:
    """Return counts for an axis that has none: no value is missing, and other bins are alike."""
    return np.append(0.0, np.ones(len(axis.borders) + 1))


def _variance(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sum(weights @ np.square(values - weights @ values)))


def _of_rotated(
    feature: parts.Rotated, effect: np.ndarray, weights: tuple[np.ndarray, np.ndarray]
) -> _Effects:
    across, up = (row[: len(its)] for row, its in zip(feature.coordinates, weights, strict=True))
    bins = bins_of(feature.borders, across[:, None] + up)
    by_first, by_second = _bin_fractions(bins, weights[1]), _bin_fractions(bins.T, weights[0])
    overall = weights[0] @ by_first
    effects = [(fractions - overall) @ effect for fractions in (by_first, by_second)]
    sizes = np.array([_variance(*pair) for pair in zip(effects, weights, strict=True)])
    rest = max(0.0, _variance(effect, overall) - sizes.sum())
    return _Effects([feature.first, feature.second], effects, sizes, rest)


def _bin_fractions(bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each row of `bins` the weight that falls in each bin."""
    places = bins + N_BINS * np.arange(len(bins))[:, None]
    every = np.broadcast_to(weights, bins.shape).ravel()
    return np.bincount(places.ravel(), every, N_BINS * len(bins)).reshape(-1, N_BINS)


def _of_combination(table: parts.Combination, effect: np.ndarray) -> _Effects:
    """Decompose a combination's `effect`, of shape (entries, outputs). Entries weigh alike."""
    axes, codes = _factors(table)
    rest = (effect - effect.sum(axis=0) / max(1, len(effect))).T.copy()
    n_codes = [_n_codes(one) for one in axes]
    effects = [np.zeros((count, len(rest))) for count in n_codes]
    counts = [np.bincount(its, minlength=n) for its, n in zip(codes, n_codes, strict=True)]
    for _ in range(_SWEEPS):
        for its_codes, its_counts, its_effect in zip(codes, counts, effects, strict=True):
            for output, left in enumerate(rest):
                # One idle entry more keeps a code of few entries from taking an interaction.
                sums = np.bincount(its_codes, left, len(its_counts))
                step = (sums - its_effect[:, output]) / (its_counts + 1)
                its_effect[:, output] += step
                left -= step[its_codes]
    sizes = [its @ np.square(one).sum(axis=1) for its, one in zip(counts, effects, strict=True)]
    return _Effects(axes, effects, np.array(sizes), float(np.square(rest).sum()))


def _n_codes(axis: Axis) -> int:
    return axis.size + 1 if isinstance(axis, parts.Category) else len(axis.borders) + 2


def _factors(table: parts.Combination) -> tuple[list[Axis], list[np.ndarray]]:
    """Return a combination's factors, and for each factor the code of every entry."""
    axes: list[Axis] = []
    codes: list[np.ndarray] = []
    part: parts.Category | parts.Combination = table
    entries = np.arange(table.size)
    while isinstance(part, parts.Combination):
        keys, factor = part.keys[entries], part.factor
        axes.append(factor)
        codes.append(np.minimum(keys & 0xFFFFFFFF, _n_codes(factor) - 1))
        part, entries = part.parent, keys >> 32
    return [part, *axes[::-1]], [entries, *codes[::-1]]
