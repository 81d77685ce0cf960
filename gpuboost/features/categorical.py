"""The categorical family encodes each categorical column on its own.

A column gets up to three kinds of feature, according to its number of levels (distinct values). A
*one-hot* feature splits one level from the rest. A *rank* orders the levels by their mean target
over all training rows, where they are few or full enough for that to leak little. *Ordered target
statistics* (`statistics.py`) serve the other columns.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from gpuboost.backends.batches import batched
from gpuboost.backends.feature_structs import CodeLookup, Codes
from gpuboost.backends.protocol import Levels
from gpuboost.backends.structs import SplitKind
from gpuboost.dataset.dataset import Dataset
from gpuboost.features.family import Candidate, Family, ModelFeatures, Refresh
from gpuboost.features.layout import FeatureShape
from gpuboost.features.matrix import BinMatrix
from gpuboost.features.statistics import (
    NEVER,
    BorderRows,
    FinalStatistics,
    OrderedStatistics,
    n_statistic_targets,
    statistic_shapes,
)
from gpuboost.model.features import Category, Lookup
from gpuboost.problem.problem import Problem
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import lazy
from gpuboost.tables.bins import PADDED
from gpuboost.tables.fields import OTHER

ONE_HOT_LEVELS = 16  # the most levels of a column that gets one-hot splits
# A level with this many rows uses the mean of all of them. A row's own target then leaks less into
# that mean than the order of the rows would add noise to an ordered one.
WELL_FILLED = 200
_RANK_STRENGTH = 10.0  # the prior's weight, in rows, in the means by which levels are ranked


class _Treatment(NamedTuple):
    """Says which features one column gets. Its slot holds them in this order."""

    one_hot: bool
    rank_bins: int  # the bins of each target's rank feature, or 0 for no rank features
    statistics: bool  # whether it gets ordered target statistics


class CategoricalFamily(Family):
    """Has one slot for each categorical input that varies. A candidate is `(input,)`."""

    def __init__(self, problem: Problem, dataset: Dataset, batch_size: int) -> None:
        self.problem, self.dataset = problem, dataset
        schema = dataset.schema
        self.tables = [
            Category(i, len(schema.fields[c].levels)) for i, c in enumerate(schema.category_columns)
        ]
        self.inputs = [table.input for table in self.tables if table.size > 1]
        # A text gets a level of its own only if it repeats. In an oversampled table the copied rows
        # make their texts repeat, so having a level would reveal the class. Those are left out.
        if problem.oversampled:
            fields = [schema.fields[column] for column in schema.category_columns]
            leaks = ["text" in field.kinds and OTHER in field.codes for field in fields]
            self.inputs = [number for number in self.inputs if not leaks[number]]
        self.slots = [self._shapes(self.tables[number]) for number in self.inputs]
        self.batch_size = batch_size  # columns or combinations whose statistics are taken together
        self._borders: dict[Candidate, BorderRows] = {}

    @lazy
    def statistics(self) -> OrderedStatistics:
        """The writer of ordered target statistics, which combinations use too."""
        return OrderedStatistics(self.problem, self.dataset)

    @lazy
    def all_codes(self) -> Codes:
        """The codes of the categorical inputs, with no numeric factor."""
        dataset = self.dataset
        return Codes(
            categories=dataset.codes,
            numeric=dataset.bins,
            coarse=dataset.backend.empty((0, PADDED), np.uint8),
            n_categories=len(self.tables),
            n_rows=len(dataset.train),
            n_all_rows=dataset.n_all_rows,
            stride=dataset.codes.shape[1],
        )

    def codes(self, number: int) -> Array:
        """Return one input's (all rows,) int32 level codes, on the device."""
        return self.dataset.codes[number, : self.dataset.n_all_rows]

    def _treatment(self, table: Category) -> _Treatment:
        """Decide which features a column gets."""
        size, train = table.size, self.dataset.train
        n_independent = train.n_groups if self.problem.for_new_groups else train.shard.total
        leaks_little = size <= ONE_HOT_LEVELS or n_independent >= WELL_FILLED * size
        ranked = size > 2 and leaks_little and not self.problem.has_time
        return _Treatment(
            one_hot=size <= ONE_HOT_LEVELS,
            rank_bins=min(size + 1, 256) if ranked else 0,
            statistics=size > 2 and not (ranked and size <= 255),
        )

    def _shapes(self, table: Category) -> list[FeatureShape]:
        treatment = self._treatment(table)
        shapes = []
        if treatment.one_hot:
            shapes.append(FeatureShape(table.size + 1, SplitKind.ONE_HOT))
        if treatment.rank_bins:
            rank = FeatureShape(treatment.rank_bins, SplitKind.ORDINAL)
            shapes += [rank] * n_statistic_targets(self.problem)
        if treatment.statistics:
            shapes += statistic_shapes(self.problem)
        return shapes

    @lazy
    def shifted(self) -> list[Category]:
        """The inputs with a one-hot or rank feature.

        Such a feature has no fair bin for a level that training never saw, so the model corrects
        those rows by a constant: see `model.ensemble.unseen_shifts`.
        """
        treatments = {number: self._treatment(self.tables[number]) for number in self.inputs}
        return [self.tables[n] for n, one in treatments.items() if one.one_hot or one.rank_bins]

    def propose(self, refresh: Refresh) -> dict[int, Candidate]:
        return {slot: (self.inputs[slot],) for slot in refresh.replaceable}

    def write(self, matrix: BinMatrix, entering: list[tuple[Candidate, int]]) -> None:
        """Fill the one-hot features and ranks with one launch, and the statistics by batches."""
        backend = self.dataset.backend
        lookups, bins, n_bins = [], [], 0
        with_statistics = []
        for (number,), first in entering:
            for feature, lookup in enumerate(self._lookups[number], first):
                lookups.append(CodeLookup(number, feature, n_bins))
                bins.append(lookup.bins)
                n_bins += len(lookup.bins)
            if self._treatment(self.tables[number]).statistics:
                with_statistics.append((number, first + len(self._lookups[number])))
        if lookups:
            tables = backend.put(np.array(lookups, np.int32)), backend.put(np.concatenate(bins))
            backend.bin_codes(self.all_codes, *tables, matrix.bins)
        unordered_from = (
            NEVER if self.problem.has_time or self.problem.for_new_groups else WELL_FILLED
        )
        for batch in batched(with_statistics, self.batch_size):
            numbers, first_features = zip(*batch, strict=True)
            levels = self._levels(numbers)[0]
            borders = self.statistics.write(matrix, first_features, levels, unordered_from)
            self._borders.update(zip([(number,) for number in numbers], borders, strict=True))

    def _levels(self, numbers: Sequence[int]) -> tuple[Levels, list[int]]:
        """Return the levels of some inputs, unseen ones included, and where each input's begin."""
        backend = self.dataset.backend
        starts = [0, *accumulate(self.tables[number].size + 1 for number in numbers)]
        inputs, first_levels = backend.put(np.array([numbers, starts[:-1]], np.int32))
        ids = backend.stack_codes(self.all_codes, inputs, first_levels)
        return Levels(ids, starts[-1], len(numbers)), starts

    @lazy
    def _lookups(self) -> dict[int, list[Lookup]]:
        """The one-hot feature and then the ranks of each input, as tables from level to bin."""
        lookups: dict[int, list[Lookup]] = {number: [] for number in self.inputs}
        ranked = []
        for number in self.inputs:
            table = self.tables[number]
            treatment = self._treatment(table)
            if treatment.one_hot:
                bins = np.arange(table.size + 1, dtype=np.uint8)
                lookups[number].append(Lookup(table, bins, "level"))
            if treatment.rank_bins:
                ranked.append(number)
        for numbers in batched(ranked, self.batch_size):
            levels, starts = self._levels(numbers)
            totals = self.dataset.backend.get(self.statistics.sums.totals(levels))
            for number, (first, end) in zip(numbers, pairwise(starts), strict=True):
                lookups[number] += self._ranks(self.tables[number], totals[first:end])
        return lookups

    def _ranks(self, table: Category, totals: np.ndarray) -> Iterator[Lookup]:
        """Yield a rank feature for each target, from the (levels, amounts + 1) sums by level."""
        sums, n_bins = self.statistics.sums, self._treatment(table).rank_bins
        for target in range(1, n_statistic_targets(self.problem) + 1):
            means = sums.full_statistic(totals, sums.recipe(target, _RANK_STRENGTH))
            ranks = np.searchsorted(np.sort(means), means) * n_bins // len(means)
            yield Lookup(table, ranks.astype(np.uint8), "rank")

    def columns(self, candidate: Candidate) -> list[int]:
        return [self.dataset.schema.category_columns[candidate[0]]]

    def categories(self, candidate: Candidate) -> Candidate:
        return candidate

    def for_model(self, wanted: dict[Candidate, list[int]]) -> ModelFeatures:
        features = {one: dict(enumerate(self._lookups[one[0]])) for one in wanted}
        recipes = {}
        for candidate, places in wanted.items():
            first = len(features[candidate])  # the place of the first statistic
            if max(places) >= first:
                recipes[candidate] = [place - first for place in places if place >= first]
        if recipes:
            lookups = FinalStatistics(self.statistics, recipes, self._borders)
            for batch in batched([*recipes], self.batch_size):
                lookups.add(batch, *self._levels([number for (number,) in batch]))
            tables = {candidate: self.tables[candidate[0]] for candidate in recipes}
            for candidate, by_recipe in lookups.finish(tables).items():
                first = len(features[candidate])
                features[candidate] |= {first + r: lookup for r, lookup in by_recipe.items()}
        return {**features}
