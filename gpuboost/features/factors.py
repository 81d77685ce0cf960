"""This module finds the levels of combinations, and builds the model's tables of them.

A level of a combination is one tuple of its columns' values that occurs in the rows, such as (city,
weekday) = (Oslo, Monday).
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gpuboost.backends.batches import batched, joined
from gpuboost.backends.feature_structs import Codes, Extension
from gpuboost.backends.protocol import Levels
from gpuboost.cluster.moves import count_distinct
from gpuboost.features.categorical import CategoricalFamily
from gpuboost.features.family import Candidate
from gpuboost.features.numeric import NumericFamily
from gpuboost.model.features import Category, Combination, Numeric
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import lazy
from gpuboost.tables.bins import PADDED, coarser_bins

FEW_VALUES = 32  # a numeric factor with more bins than this is cut to COARSE_BINS
COARSE_BINS = 12
_COUNTED_TOGETHER = 10  # counting levels takes about a tenth of the memory of their statistics


class Factors:
    """Numbers the levels of combinations during training.

    A *factor* is a column that a combination can be made of. Factors 0 to `n_categories - 1` are
    the categorical inputs, and factor `n_categories + f` is numeric feature `f` with coarser bins.

    Levels are numbered through a hash table of the factors' codes, so a combination needs nothing
    from the shorter one that it extends. Workers match their levels by 64-bit hashes.
    """

    def __init__(self, numerics: NumericFamily, categoricals: CategoricalFamily) -> None:
        self.numerics, self.categoricals = numerics, categoricals
        self.dataset = categoricals.dataset
        self.backend = self.dataset.backend
        self.workers = self.dataset.workers
        self.n_categories = len(categoricals.tables)
        self.usable = categoricals.inputs + [self.n_categories + f for f in numerics.combinable]
        self.column_of = [*self.dataset.schema.category_columns, *numerics.column_of]  # by factor
        self.n_levels: dict[Candidate, int] = {}  # by combination, among the training rows
        self._coarse: dict[int, Numeric] = {}  # by factor

    @lazy
    def codes(self) -> Codes:
        """Every row's code in each factor, as the stages take them."""
        tables = [_coarse_codes(len(one.borders)) for one in self.numerics.model_features]
        coarse = np.array(tables, np.uint8).reshape(len(tables), PADDED)
        coarse[~self.dataset.binning.has_missing, 0] = 1  # as in a plain split, NaN is then lowest
        return self.categoricals.all_codes._replace(coarse=self.backend.put(coarse))

    def count_levels(self, candidates: Iterable[Candidate]) -> None:
        """Add to `n_levels` the combinations that it lacks, with one wait for the device."""
        unknown = sorted({candidate for candidate in candidates if candidate not in self.n_levels})
        if not unknown:
            return
        backend, codes = self.backend, self.codes
        if self.workers.count > 1:
            n_levels = []
            for candidate in unknown:
                factors = self._factor_table([candidate])
                levels = backend.number_levels(codes, factors, codes.n_rows, [codes.n_rows])
                n_levels.append(count_distinct(self.workers, self._keys(levels)))
        else:
            batches = batched(unknown, _COUNTED_TOGETHER * self.categoricals.batch_size)
            counts = [backend.count_levels(codes, self._factor_table(batch)) for batch in batches]
            n_levels = backend.get(joined(backend, counts)).tolist()
        self.n_levels.update(zip(unknown, n_levels, strict=True))

    def levels(self, candidates: Sequence[Candidate]) -> Levels:
        """Return the level of every row in each of a batch of combinations, after
        `count_levels`."""
        codes = self.codes
        n_eval_rows = codes.n_all_rows - codes.n_rows
        most = [min(codes.n_rows, self.n_levels[one]) + n_eval_rows for one in candidates]
        factors = self._factor_table(candidates)
        levels = self.backend.number_levels(codes, factors, codes.n_all_rows, most)
        if self.workers.count > 1:
            levels = self.among_workers(levels)[0]
        return Levels(levels.ids, levels.capacity, len(candidates))  # without keys, to free them

    def among_workers(self, levels: Levels) -> tuple[Levels, np.ndarray]:
        """Return the levels numbered among the ascending keys of all workers, and those keys."""
        own = self._keys(levels)
        keys = np.unique(np.concatenate(self.workers.gather(own)))
        places = np.append(np.searchsorted(keys, own), 0).astype(np.int32)  # never empty
        ids = self.backend.take(self.backend.put(places), levels.ids)
        return Levels(ids, len(keys), levels.n_groupings), keys

    def _keys(self, levels: Levels) -> np.ndarray:
        assert levels.keys is not None and levels.n_keys is not None
        return self.backend.get(levels.keys[: int(self.backend.get(levels.n_keys)[0])])

    def _factor_table(self, candidates: Sequence[Candidate]) -> Array:
        """Return the (candidates, most factors) array of their factors, padded with -1."""
        width = max(map(len, candidates))
        rows = [candidate + (-1,) * (width - len(candidate)) for candidate in candidates]
        return self.backend.put(np.array(rows, np.int32))

    def is_complete(self, factor: int) -> bool:
        """Say whether a factor is numeric, and had no missing value in training."""
        feature = factor - self.n_categories
        return feature >= 0 and not self.dataset.binning.has_missing[feature]

    def model_feature(self, factor: int) -> Category | Numeric:
        """Return the factor as the model knows it."""
        if factor < self.n_categories:
            return self.categoricals.tables[factor]
        if factor not in self._coarse:
            fine = self.numerics.model_features[factor - self.n_categories]
            kept = _kept_borders(len(fine.borders))
            self._coarse[factor] = Numeric(fine.input, fine.borders[kept])
        return self._coarse[factor]


def _kept_borders(n_borders: int) -> np.ndarray:
    """Return the places of the borders that a numeric feature keeps as a factor."""
    if n_borders < FEW_VALUES:
        return np.arange(n_borders)
    return np.arange(1, COARSE_BINS) * n_borders // COARSE_BINS


@cache
def _coarse_codes(n_borders: int) -> np.ndarray:
    """Return the code of each bin, padded."""
    codes = coarser_bins(np.arange(n_borders), _kept_borders(n_borders))
    return np.append(codes, np.zeros(PADDED - len(codes), np.uint8))


def with_ancestors(candidates: Iterable[Candidate]) -> set[Candidate]:
    """Return the tables that a model needs for `candidates`.

    Those are their own and their prefixes' of two factors or more: (a, b, c) needs (a, b) too.
    """
    return set().union(*map(_lineage, candidates))


@lru_cache(1 << 12)
def _lineage(candidate: Candidate) -> frozenset[Candidate]:
    return frozenset(candidate[:length] for length in range(2, len(candidate) + 1))


class NumberedTables(NamedTuple):
    """Is a batch of combinations whose levels have the numbers that the model will use."""

    candidates: Sequence[Candidate]
    levels: Levels  # of the training rows, in the order of the candidates and then of their keys
    first_levels: list[int]  # by candidate, and then the number of all


class _Parent(NamedTuple):
    """Is a column or combination whose levels are numbered, so that longer ones can extend it."""

    candidate: Candidate
    row: int  # in the array of ids
    first_level: int
    size: int


class CombinationTables:
    """Builds the finished model's tables of combinations: call `batches`, and then `finish`.

    The model finds a combination's level from its parent's, which lacks the last factor: a key is
    `parent's entry << 32 | code`. So parents are numbered first. One sort serves a whole batch,
    since each table's keys are shifted past those of the tables before it. Only `finish` waits for
    the device.
    """

    def __init__(self, factors: Factors, candidates: Iterable[Candidate]) -> None:
        self.factors, self.backend = factors, factors.backend
        self._children: dict[Candidate, list[Candidate]] = defaultdict(list)
        for candidate in sorted(with_ancestors(candidates)):
            self._children[candidate[:-1]].append(candidate)
        self._keys: list[Array] = []  # by batch
        # Each candidate numbered so far, with its number of levels and the shift of its keys.
        self._numbered: list[tuple[Candidate, int, int]] = []

    def batches(self) -> Iterator[NumberedTables]:
        """Number every table. Only a batch's ancestors stay in memory beside it."""
        tables = self.factors.categoricals.tables
        columns = [_Parent((one.input,), one.input, 0, one.size + 1) for one in tables]
        return self._descendants(columns, self.factors.codes.categories)

    def _descendants(self, parents: list[_Parent], parent_ids: Array) -> Iterator[NumberedTables]:
        children = [(child, one) for one in parents for child in self._children[one.candidate]]
        for group in batched(children, 2 * self.factors.categoricals.batch_size):
            batch = self._number(group, parent_ids)
            yield batch
            starts = batch.first_levels
            as_parents = [
                _Parent(candidate, row, starts[row], starts[row + 1] - starts[row])
                for row, candidate in enumerate(batch.candidates)
            ]
            ids = batch.levels.ids.reshape(len(group), self.factors.codes.n_rows)
            yield from self._descendants(as_parents, ids)

    def _number(
        self, group: Sequence[tuple[Candidate, _Parent]], parent_ids: Array
    ) -> NumberedTables:
        factors, backend = self.factors, self.backend
        candidates = [candidate for candidate, _ in group]
        shifts = [0, *accumulate(parent.size for _, parent in group)]
        extensions = [
            Extension(parent.row, candidate[-1], shift - parent.first_level)
            for (candidate, parent), shift in zip(group, shifts, strict=False)
        ]
        table = backend.put(np.array(extensions, np.int32))
        pairs = backend.pair_keys(factors.codes, parent_ids, table)
        if factors.workers.count > 1:
            levels, keys = factors.among_workers(backend.number_keys(pairs, len(pairs)))
            starts = np.searchsorted(keys >> 32, shifts).tolist()
            self._keys.append(backend.put(keys))
        else:
            starts = [0, *accumulate(factors.n_levels[candidate] for candidate in candidates)]
            levels = backend.number_keys(pairs, starts[-1])
            assert levels.keys is not None
            self._keys.append(levels.keys)
        for m, candidate in enumerate(candidates):
            self._numbered.append((candidate, starts[m + 1] - starts[m], shifts[m]))
        return NumberedTables(candidates, Levels(levels.ids, starts[-1], len(candidates)), starts)

    def finish(self) -> dict[Candidate, Combination]:
        """Return the tables, once `batches` has numbered them all."""
        all_keys = self.backend.get(joined(self.backend, self._keys))
        tables: dict[Candidate, Combination] = {}
        start = 0
        for candidate, size, shift in self._numbered:
            keys = all_keys[start : start + size]
            keys -= shift << 32
            start += size
            parent: Category | Combination = self.factors.categoricals.tables[candidate[0]]
            if len(candidate) > 2:
                parent = tables[candidate[:-1]]
            factor = self.factors.model_feature(candidate[-1])
            is_complete = self.factors.is_complete(candidate[-1])
            tables[candidate] = Combination(parent, factor, keys, missing_is_lowest=is_complete)
        return tables
