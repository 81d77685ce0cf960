"""The levels that several columns make together, and the model's tables of them."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuboost.backends.protocol import Levels
from gpuboost.cluster.moves import count_distinct
from gpuboost.features.categorical import Categoricals
from gpuboost.features.family import Member
from gpuboost.features.numeric import Numerics
from gpuboost.model.features import Category, Combination, Numeric
from gpuboost.runtime.declarations import Array
from gpuboost.tables.bins import coarser_bins

FEW_VALUES = 32  # a numeric factor with more bins than this is cut to COARSE_BINS
COARSE_BINS = 12


class Factors:
    """A *factor* below the number of categorical inputs is one; the rest are numeric features.

    While training, a combination's level is known by a 64-bit hash of its factors' codes, so it
    needs nothing of its parent. The model's tables have exact keys.
    """

    def __init__(self, numerics: Numerics, categoricals: Categoricals) -> None:
        self.numerics, self.categoricals = numerics, categoricals
        self.dataset = categoricals.dataset
        self.backend = self.dataset.backend
        self.workers = self.dataset.train.shard.workers
        self.n_categories = len(categoricals.tables)
        self.usable = categoricals.inputs + [self.n_categories + f for f in numerics.free]
        self.sizes: dict[Member, int] = {}  # levels among the training rows
        self._coarse: dict[int, tuple[Numeric, Array]] = {}  # by factor; with the code of each bin

    def column(self, factor: int) -> int:
        if factor < self.n_categories:
            return self.dataset.schema.category_columns[factor]
        return self.numerics.column_of[factor - self.n_categories]

    def measure(self, members: Iterable[Member]) -> None:
        """Find the sizes not known yet, with one wait for the device."""
        unknown = sorted(set(members) - self.sizes.keys())
        if not unknown:
            return
        n_rows = len(self.dataset.train)
        all_keys = (self._keys(member)[:n_rows] for member in unknown)
        if self.workers.count > 1:
            distinct = (self._distinct(self.backend.number_keys(keys, n_rows)) for keys in all_keys)
            sizes = [count_distinct(self.workers, keys) for keys in distinct]
        else:
            counts = self.backend.zeros((len(unknown),), np.int64)
            for i, keys in enumerate(all_keys):
                self.backend.count_keys(keys, counts[i : i + 1])
            sizes = self.backend.get(counts).tolist()
        self.sizes.update(zip(unknown, sizes, strict=True))

    def levels(self, member: Member) -> Levels:
        """Of a measured combination, by one sort."""
        n_rows, n_all_rows = len(self.dataset.train), self.dataset.n_all_rows
        capacity = min(n_rows, self.sizes[member]) + n_all_rows - n_rows
        levels = self.backend.number_keys(self._keys(member), capacity)
        return levels if self.workers.count == 1 else self._shared(levels)[0]

    def tables(self, members: Iterable[Member]) -> Iterator[tuple[Member, Combination, Array]]:
        """Each combination's table, and every training row's entry in it."""
        n_rows = len(self.dataset.train)
        chain: dict[Member, tuple[Category | Combination, Array]] = {}  # a member's beginnings
        for member in sorted(members):
            chain = {
                start: found for start, found in chain.items() if start == member[: len(start)]
            }
            chain[member[:1]] = self.categoricals.tables[member[0]], self._codes(member[0])[:n_rows]
            for length in range(2, len(member) + 1):
                if member[:length] not in chain:
                    parent, parent_ids = chain[member[: length - 1]]
                    pairs = self.backend.pair_keys(parent_ids, self._codes(member[length - 1]))
                    levels, keys = self._shared(self.backend.number_keys(pairs, n_rows))
                    longer = Combination(parent, self._part(member[length - 1]), keys)
                    chain[member[:length]] = longer, levels.ids
            table, ids = chain[member]
            assert isinstance(table, Combination)
            yield member, table, ids

    def _keys(self, member: Member) -> Array:
        keys = self.backend.zeros((self.dataset.n_all_rows,), np.int64)
        for factor in member:
            self.backend.mix_codes(keys, self._codes(factor))
        return keys

    def _distinct(self, levels: Levels) -> np.ndarray:
        assert levels.keys is not None and levels.n_keys is not None
        return self.backend.get(levels.keys[: int(self.backend.get(levels.n_keys)[0])])

    def _shared(self, levels: Levels) -> tuple[Levels, np.ndarray]:
        """Levels numbered among the keys of all workers, and those keys."""
        own = self._distinct(levels)
        if self.workers.count == 1:
            return levels, own
        keys = np.unique(np.concatenate(self.workers.gather(own)))
        places = np.append(np.searchsorted(keys, own), 0).astype(np.int32)  # never empty
        ids = self.backend.take(self.backend.put(places), levels.ids)
        return Levels(ids, len(keys), levels.order), keys

    def _codes(self, factor: int) -> Array:
        if factor < self.n_categories:
            return self.categoricals.codes(factor)
        bins = self.dataset.bins[factor - self.n_categories, : self.dataset.n_all_rows]
        return self.backend.take(self._coarsened(factor)[1], bins)

    def _part(self, factor: int) -> Category | Numeric:
        if factor < self.n_categories:
            return self.categoricals.tables[factor]
        return self._coarsened(factor)[0]

    def _coarsened(self, factor: int) -> tuple[Numeric, Array]:
        if factor not in self._coarse:
            fine = self.numerics.parts[factor - self.n_categories]
            borders = fine.borders
            if len(borders) >= FEW_VALUES:
                borders = borders[np.arange(1, COARSE_BINS) * len(borders) // COARSE_BINS]
            code_of = coarser_bins(fine.borders, borders).astype(np.int32)
            self._coarse[factor] = Numeric(fine.input, borders), self.backend.put(code_of)
        return self._coarse[factor]
