"""Features of categorical columns and of their combinations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuboost.backends.plan import FeatureShape
from gpuboost.backends.protocol import Statistic
from gpuboost.backends.structs import Candidates
from gpuboost.backends.workspace import Workspace
from gpuboost.data.bins import bins_of, padded
from gpuboost.model import features as parts
from gpuboost.model.links import Link
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.hashing import spread_sample
from gpuboost.training.examples import Selection
from gpuboost.training.problem import Problem
from gpuboost.training.statistics import NEVER, TargetSums, class_shares, full_statistic

ONE_HOT_LEVELS = 16
# In a level this full, the jitter of an ordered statistic outweighs the leak of a full one.
WELL_FILLED = 200
STATISTIC_BINS = 32
MOST_TARGETS = 8  # classes or targets that get statistics of their own
FEW_VALUES = 32  # a numeric factor with more bins than this is cut to COARSE_BINS
COARSE_BINS = 12
_BORDER_SAMPLE = 20_000

# A factor below the number of categorical inputs is one of them; the rest are numeric features.
Factors = tuple[int, ...]


class Encoded(NamedTuple):
    """A statistic of a column or combination, whose table is built only if a tree uses it."""

    factors: Factors
    recipe: Statistic
    borders: np.ndarray


@dataclass(frozen=True)
class Treatment:
    """The features that one categorical column gets."""

    input: int
    one_hot: int  # its bins, or 0
    ranks: int  # the bins of each target's rank, or 0
    statistics: bool


def n_statistic_targets(problem: Problem) -> int:
    single = problem.loss.link in (Link.SORTED, Link.GAUSSIAN)
    return 1 if single else min(MOST_TARGETS, problem.loss.n_outputs)


def strengths(problem: Problem) -> tuple[float, ...]:
    return (1.0, 10.0) if n_statistic_targets(problem) == 1 else (1.0,)


def statistic_features(problem: Problem) -> list[FeatureShape]:
    """A mean for each target and strength of the prior, then the count."""
    n_bins = STATISTIC_BINS + 1
    means = [FeatureShape(n_bins, Candidates.ORDINAL, per_permutation=True)] * len(
        strengths(problem)
    )
    return [*means * n_statistic_targets(problem), FeatureShape(n_bins, Candidates.ORDINAL)]


def treatments(problem: Problem, n_rows: int) -> list[Treatment]:
    chosen = []
    for number, column in enumerate(problem.schema.category_columns):
        size = len(problem.schema.fields[column].levels)
        if size > 1:
            leaks_little = size <= ONE_HOT_LEVELS or n_rows >= WELL_FILLED * size
            ranked = size > 2 and leaks_little and not problem.has_time
            one_hot = size + 1 if size <= ONE_HOT_LEVELS else 0
            statistics = size > 2 and not (ranked and size <= 255)
            chosen.append(Treatment(number, one_hot, min(size + 1, 256) * ranked, statistics))
    return chosen


def treatment_features(problem: Problem, treatment: Treatment) -> list[FeatureShape]:
    features = [FeatureShape(treatment.one_hot, Candidates.ONE_HOT)] if treatment.one_hot else []
    if treatment.ranks:
        features += [FeatureShape(treatment.ranks, Candidates.ORDINAL)] * n_statistic_targets(
            problem
        )
    return features + statistic_features(problem) * treatment.statistics


class Categories:
    """Writes the bins of categorical features into a workspace, and builds their tables."""

    def __init__(
        self, problem: Problem, ws: Workspace, stored: Selection, codes: np.ndarray
    ) -> None:
        self.problem, self.ws, self.backend = problem, ws, problem.backend
        schema = problem.schema
        self.tables: dict[Factors, parts.Category | parts.Combination] = {
            (number,): parts.Category(number, len(schema.fields[column].levels))
            for number, column in enumerate(schema.category_columns)
        }
        # Levels that training never met share one more code, which has no training rows.
        self.codes = [
            self.backend.put(np.where(row < 0, self.tables[number,].size, row).astype(np.int32))
            for number, row in enumerate(codes)
        ]
        self.sums = TargetSums(self.backend, stored, self._targets(stored))
        views = (None, *range(1, ws.plan.n_permutations))
        self.orderings = [self.sums.ordering(problem.seed, view) for view in views]
        self.sample = self.backend.put(spread_sample(problem.seed, len(stored), _BORDER_SAMPLE))
        self.numeric_factors: dict[int, parts.Numeric] = {}
        self.recent: dict[Factors, tuple[Array, int]] = {}

    def _targets(self, stored: Selection) -> np.ndarray:
        loss, units, n = self.problem.loss, self.problem.units, n_statistic_targets(self.problem)
        if loss.link == Link.SOFTMAX:
            return class_shares(stored.targets[:, 0], loss.n_outputs, n)
        return ((stored.targets - units.target_shift) / units.target_scale)[:, :n]

    def _recipes(self, combined: bool) -> list[Statistic]:
        settled = NEVER if combined or self.problem.has_time else WELL_FILLED
        targets = range(1, n_statistic_targets(self.problem) + 1)
        means = [self.sums.recipe(t, a, settled) for t in targets for a in strengths(self.problem)]
        return [*means, self.sums.recipe(0, 1.0, settled)]

    def write_column(self, treatment: Treatment, first: int) -> list[parts.Lookup | Encoded]:
        """Fill the features of one column from `first` on, and describe them."""
        table, ids = self.tables[treatment.input,], self.codes[treatment.input]
        written: list[parts.Lookup | Encoded] = []
        lookups = []
        if treatment.one_hot:
            lookups.append(parts.Lookup(table, np.arange(table.size + 1, dtype=np.uint8), "level"))
        if treatment.ranks:
            totals = self.backend.get(self.sums.totals(ids, table.size + 1))
            for target in range(1, n_statistic_targets(self.problem) + 1):
                means = full_statistic(totals, self.sums.recipe(target, 10.0, NEVER))
                rank = np.searchsorted(np.sort(means), means) * treatment.ranks // len(means)
                lookups.append(parts.Lookup(table, rank.astype(np.uint8), "rank"))
        for f, lookup in enumerate(lookups, first):
            self.ws.column(f)[: len(ids)] = self.backend.put(lookup.bins)[ids]
        written += lookups
        if treatment.statistics:
            written += self.write_statistics((treatment.input,), first + len(lookups))
        return written

    def write_statistics(self, factors: Factors, first: int) -> list[Encoded]:
        backend, (ids, n_levels) = self.backend, self.ids(factors)
        totals, recipes = self.sums.totals(ids, n_levels), self._recipes(len(factors) > 1)
        written: list[Encoded] = []
        only_input = backend.put(np.zeros(1, np.int32))
        for view, order in enumerate(self.orderings):
            wanted = recipes[:-1] if view else recipes
            for i, values in enumerate(self.sums.ordered(ids, totals, order, wanted)):
                if not view:
                    borders = _borders(backend.get(values[self.sample]), bool(wanted[i].target))
                    written.append(Encoded(factors, wanted[i], borders))
                column = self.ws.plan.column_of[view, first + i]
                table = backend.put(padded([written[i].borders]))
                out = self.ws.column(column).reshape(1, -1)
                backend.bin_rows(values.reshape(-1, 1), only_input, table, 0, out)
        return written

    def ids(self, factors: Factors) -> tuple[Array, int]:
        """Each row's level of a combination, and the number of levels."""
        if len(factors) == 1:
            return self._factor_codes(factors[0])
        if factors not in self.recent:
            (parents, n_parents), (codes, n_codes) = self.ids(factors[:-1]), self.ids(factors[-1:])
            ids, keys = self.backend.combine(parents, codes, (n_parents, n_codes))
            self.recent = dict([*self.recent.items()][-3:]) | {factors: (ids, len(keys))}
        return self.recent[factors]

    def n_training_levels(self, factors: Factors) -> int:
        """Not counting evaluation rows, which must have no effect on the model."""
        return int((self.sums.totals(*self.ids(factors))[:, -1] > 0).sum())

    def _factor_codes(self, factor: int) -> tuple[Array, int]:
        if factor < len(self.codes):
            return self.codes[factor], self.tables[factor,].size + 1
        f = factor - len(self.codes)
        fine, coarse = self.problem.binning.borders[f], self._numeric_factor(factor).borders
        coarse_bin = np.concatenate([[0], bins_of(coarse, np.append(fine, np.inf))])
        bins = self.ws.bins.numeric[f, : self.ws.plan.n_all_rows]
        return self.backend.put(coarse_bin.astype(np.int32))[bins], len(coarse) + 2

    def _numeric_factor(self, factor: int) -> parts.Numeric:
        if factor not in self.numeric_factors:
            binning, f = self.problem.binning, factor - len(self.codes)
            borders = binning.borders[f]
            if len(borders) >= FEW_VALUES:
                borders = borders[np.arange(1, COARSE_BINS) * len(borders) // COARSE_BINS]
            self.numeric_factors[factor] = parts.Numeric(int(binning.inputs[f]), borders)
        return self.numeric_factors[factor]

    def lookups(self, wanted: list[Encoded]) -> list[parts.Lookup]:
        """The model's features for `wanted`, from the training rows alone."""
        n, built = self.ws.plan.n_rows, {}
        chain: dict[Factors, Array] = {}
        for factors in sorted({one.factors for one in wanted}):
            chain = {key: ids for key, ids in chain.items() if key == factors[: len(key)]}
            chain[factors[:1]] = self.codes[factors[0]][:n]
            for length in range(2, len(factors) + 1):
                if factors[:length] not in chain:
                    chain[factors[:length]] = self._extend(
                        factors[:length], chain[factors[: length - 1]]
                    )
            table = self.tables[factors]
            totals = self.backend.get(self.sums.totals(chain[factors], table.size + 1))
            for i, one in enumerate(wanted):
                if one.factors == factors:
                    bins = bins_of(one.borders, full_statistic(totals, one.recipe))
                    built[i] = parts.Lookup(table, bins, "mean" if one.recipe.target else "count")
        return [built[i] for i in range(len(wanted))]

    def _extend(self, factors: Factors, parents: Array) -> Array:
        parent, last = self.tables[factors[:-1]], factors[-1]
        codes, n_codes = self._factor_codes(last)
        ids, keys = self.backend.combine(parents, codes[: len(parents)], (parent.size + 1, n_codes))
        factor = self.tables[last,] if last < len(self.codes) else self._numeric_factor(last)
        assert not isinstance(factor, parts.Combination)
        self.tables[factors] = parts.Combination(parent, factor, self.backend.get(keys))
        return ids


def _borders(sample: np.ndarray, uniform: bool) -> np.ndarray:
    """Even steps over the central 99.6% of a mean; equal shares of the rows for a count."""
    n_bins = STATISTIC_BINS
    ordered, steps = np.sort(sample), np.arange(1, n_bins)
    if not uniform:
        return np.unique(ordered[steps * len(ordered) // n_bins]) + 0.5
    low, high = ordered[len(ordered) // 500], ordered[-1 - len(ordered) // 500]
    return np.unique(low + (high - low) * (steps / n_bins))
