"""The levels that several columns make together, and the model's tables of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gpuboost.backends.batches import batched, joined
from gpuboost.backends.protocol import Levels
from gpuboost.backends.structs import Codes, Extension
from gpuboost.cluster.moves import count_distinct
from gpuboost.features.categorical import Categoricals
from gpuboost.features.family import Member
from gpuboost.features.numeric import Numerics
from gpuboost.model.features import Category, Combination, Numeric
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import lazy
from gpuboost.tables.bins import PADDED, coarser_bins

FEW_VALUES = 32  # a numeric factor with more bins than this is cut to COARSE_BINS
COARSE_BINS = 12
_COUNTED_TOGETHER = 10  # times a batch of statistics, which takes about as much memory


class Factors:
    """A *factor* below the number of categorical inputs is one; the rest are numeric features.

    While training, a combination's levels are numbered through a hash table of its factors' codes,
    so it needs nothing of its parent. Workers tell each other's levels by 64-bit hashes.
    """

    def __init__(self, numerics: Numerics, categoricals: Categoricals) -> None:
        self.numerics, self.categoricals = numerics, categoricals
        self.dataset = categoricals.dataset
        self.backend = self.dataset.backend
        self.workers = self.dataset.train.shard.workers
        self.n_categories = len(categoricals.tables)
        self.usable = categoricals.inputs + [self.n_categories + f for f in numerics.free]
        self.column_of = [*self.dataset.schema.category_columns, *numerics.column_of]  # by factor
        self.sizes: dict[Member, int] = {}  # levels among the training rows
        self._coarse: dict[int, Numeric] = {}  # by factor

    @lazy
    def codes(self) -> Codes:
        tables = [_coarse_codes(len(part.borders)) for part in self.numerics.parts]
        coarse = np.array(tables, np.uint8).reshape(len(tables), PADDED)
        coarse[~self.dataset.binning.has_missing, 0] = 1  # as in a plain split, NaN is then lowest
        return self.categoricals.all_codes._replace(coarse=self.backend.put(coarse))

    def measure(self, members: Iterable[Member]) -> None:
        """Find the sizes not known yet, with one wait for the device."""
        unknown = sorted({member for member in members if member not in self.sizes})
        if not unknown:
            return
        backend, codes = self.backend, self.codes
        if self.workers.count > 1:
            sizes = []
            for member in unknown:
                factors = self._table([member])
                levels = backend.number_levels(codes, factors, codes.n_rows, [codes.n_rows])
                sizes.append(count_distinct(self.workers, self._keys(levels)))
        else:
            batches = batched(unknown, _COUNTED_TOGETHER * self.categoricals.batch_size)
            counts = [backend.count_levels(codes, self._table(batch)) for batch in batches]
            sizes = backend.get(joined(backend, counts)).tolist()
        self.sizes.update(zip(unknown, sizes, strict=True))

    def levels(self, members: Sequence[Member]) -> Levels:
        """Return the levels of a batch of measured combinations, in all rows."""
        codes = self.codes
        n_eval_rows = codes.n_all_rows - codes.n_rows
        most = [min(codes.n_rows, self.sizes[member]) + n_eval_rows for member in members]
        levels = self.backend.number_levels(codes, self._table(members), codes.n_all_rows, most)
        if self.workers.count > 1:
            levels = self.among_workers(levels)[0]
        return Levels(levels.ids, levels.capacity, len(members))  # the keys' memory is let go

    def among_workers(self, levels: Levels) -> tuple[Levels, np.ndarray]:
        """Return the levels numbered among the ascending keys of all workers, and those keys."""
        own = self._keys(levels)
        keys = np.unique(np.concatenate(self.workers.gather(own)))
        places = np.append(np.searchsorted(keys, own), 0).astype(np.int32)  # never empty
        ids = self.backend.take(self.backend.put(places), levels.ids)
        return Levels(ids, len(keys), levels.n_members), keys

    def _keys(self, levels: Levels) -> np.ndarray:
        assert levels.keys is not None and levels.n_keys is not None
        return self.backend.get(levels.keys[: int(self.backend.get(levels.n_keys)[0])])

    def _table(self, members: Sequence[Member]) -> Array:
        width = max(map(len, members))
        rows = [member + (-1,) * (width - len(member)) for member in members]
        return self.backend.put(np.array(rows, np.int32))

    def is_complete(self, factor: int) -> bool:
        """Say whether a factor is numeric, and had no missing value in training."""
        feature = factor - self.n_categories
        return feature >= 0 and not self.dataset.binning.has_missing[feature]

    def part(self, factor: int) -> Category | Numeric:
        """Return the factor as the model knows it."""
        if factor < self.n_categories:
            return self.categoricals.tables[factor]
        if factor not in self._coarse:
            fine = self.numerics.parts[factor - self.n_categories]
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


def with_ancestors(members: Iterable[Member]) -> set[Member]:
    """Return the tables that a model needs for `members`: their own and their ancestors'."""
    return set().union(*map(_lineage, members))


@lru_cache(1 << 12)
def _lineage(member: Member) -> frozenset[Member]:
    return frozenset(member[:length] for length in range(2, len(member) + 1))


class Batch(NamedTuple):
    members: Sequence[Member]
    levels: Levels  # of the training rows, in the order of the members and then of their keys
    first_levels: list[int]  # by member, and then the number of all


class _Parent(NamedTuple):
    member: Member
    row: int  # in the array of ids
    first_level: int
    size: int


class Tables:
    """Numbers the tables on the device, parents first, and waits for it once, at the end.

    A table's key is `parent's entry << 32 | code`. One sort serves a batch of tables, since each
    one's entries are shifted past those of the tables before it.
    """

    def __init__(self, factors: Factors, members: Iterable[Member]) -> None:
        self.factors, self.backend = factors, factors.backend
        self._children: dict[Member, list[Member]] = defaultdict(list)
        for member in sorted(with_ancestors(members)):
            self._children[member[:-1]].append(member)
        self._keys: list[Array] = []  # by batch
        self._numbered: list[tuple[Member, int, int]] = []  # with its size, and its entries' shift

    def batches(self) -> Iterator[Batch]:
        """Number every table. Only a batch's ancestors stay in memory beside it."""
        columns = [
            _Parent((table.input,), table.input, 0, table.size + 1)
            for table in self.factors.categoricals.tables
        ]
        return self._descendants(columns, self.factors.codes.categories)

    def _descendants(self, parents: list[_Parent], parent_ids: Array) -> Iterator[Batch]:
        children = [(child, one) for one in parents for child in self._children[one.member]]
        for group in batched(children, 2 * self.factors.categoricals.batch_size):
            batch = self._number(group, parent_ids)
            yield batch
            starts = batch.first_levels
            as_parents = [
                _Parent(member, row, starts[row], starts[row + 1] - starts[row])
                for row, member in enumerate(batch.members)
            ]
            ids = batch.levels.ids.reshape(len(group), self.factors.codes.n_rows)
            yield from self._descendants(as_parents, ids)

    def _number(self, group: Sequence[tuple[Member, _Parent]], parent_ids: Array) -> Batch:
        factors, backend = self.factors, self.backend
        members = [member for member, _ in group]
        shifts = [0, *accumulate(parent.size for _, parent in group)]
        extensions = [
            Extension(parent.row, member[-1], shift - parent.first_level)
            for (member, parent), shift in zip(group, shifts, strict=False)
        ]
        table = backend.put(np.array(extensions, np.int32))
        pairs = backend.pair_keys(factors.codes, parent_ids, table)
        if factors.workers.count > 1:
            levels, keys = factors.among_workers(backend.number_keys(pairs, len(pairs)))
            starts = np.searchsorted(keys >> 32, shifts).tolist()
            self._keys.append(backend.put(keys))
        else:
            starts = [0, *accumulate(factors.sizes[member] for member in members)]
            levels = backend.number_keys(pairs, starts[-1])
            assert levels.keys is not None
            self._keys.append(levels.keys)
        for m, member in enumerate(members):
            self._numbered.append((member, starts[m + 1] - starts[m], shifts[m]))
        return Batch(members, Levels(levels.ids, starts[-1], len(members)), starts)

    def finish(self) -> dict[Member, Combination]:
        """Return the tables, once `batches` has numbered them all."""
        all_keys = self.backend.get(joined(self.backend, self._keys))
        tables: dict[Member, Combination] = {}
        start = 0
        for member, size, shift in self._numbered:
            keys = all_keys[start : start + size]
            keys -= shift << 32
            start += size
            parent: Category | Combination = self.factors.categoricals.tables[member[0]]
            if len(member) > 2:
                parent = tables[member[:-1]]
            factor, is_complete = (
                self.factors.part(member[-1]),
                self.factors.is_complete(member[-1]),
            )
            tables[member] = Combination(parent, factor, keys, missing_is_lowest=is_complete)
        return tables
