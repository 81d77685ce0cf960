"""The binned table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.backends.protocol import Backend
from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.dataset.binning import NO_BINNING, Binning
from gpuboost.dataset.examples import Examples
from gpuboost.runtime.declarations import Array
from gpuboost.tables.bins import coarser_bins
from gpuboost.tables.schema import Schema
from gpuboost.tables.sparse import CSR

# A column of more levels has statistics, which give an absent one the prior.
_MOST_RENUMBERED = 4_096


@dataclass(frozen=True, eq=False)
class Dataset:
    """The binned rows of one worker: the training rows, followed by those of each evaluation set.

    The training rows are in the *stored order*, which `order.py` describes. The stride of the
    arrays is the number of all rows, padded for alignment.

    On a cluster, either the `workers` divide the rows of every run, or the `peers` each hold all
    the rows and divide the runs. The other of the two is then `ALONE`.
    """

    backend: Backend
    schema: Schema
    binning: Binning
    bins: Array  # (numeric features, stride) uint8
    codes: Array  # (categorical inputs, stride) int32. Unseen levels have the last code
    train: Examples
    evals: tuple[Examples, ...]
    peers: Workers = ALONE
    permuted: bool = False  # whether the stored order is random
    digest: str | None = None  # of every value that it was built from, if that was asked for
    inherited: bool = False  # whether an earlier model depends on the schema's codes
    watches_training: bool = False  # whether the first evaluation set repeats the training rows
    # The fields below stay on the host.
    sparse_binning: Binning = NO_BINNING
    sparse_bins: "CSR | None" = None  # (rows, sparse features) uint8, if there are any
    terms: tuple[CSR, ...] = ()  # for each text or vector

    @property
    def workers(self) -> Workers:
        """The workers among which the rows are divided."""
        return self.train.shard.workers

    @property
    def all_workers(self) -> Workers:
        """The workers of the fit, whether they divide the rows or the runs."""
        return self.peers if self.peers.count > 1 else self.workers

    def without_peers(self) -> "Dataset":
        """Return the dataset for runs that this worker does without its peers."""
        return replace(self, peers=ALONE)

    @property
    def sets(self) -> tuple[Examples, ...]:
        """The training set, followed by the evaluation sets."""
        return self.train, *self.evals

    @property
    def n_all_rows(self) -> int:
        return sum(map(len, self.sets))

    @property
    def csr_matrices(self) -> list[CSR]:
        """Its sparse matrices, each with all rows: the terms, and then the sparse bins."""
        return [*self.terms] if self.sparse_bins is None else [*self.terms, self.sparse_bins]

    def with_csr_matrices(self, matrices: Sequence[CSR]) -> "Dataset":
        """Return a copy with other matrices, which are listed as in `csr_matrices`."""
        n = len(self.schema.term_columns)
        sparse_bins = matrices[n] if len(matrices) > n else None
        return replace(self, terms=tuple(matrices[:n]), sparse_bins=sparse_bins)

    @property
    def spans(self) -> list[slice]:
        """For each of the `sets`, its range among all rows."""
        ends = np.cumsum([len(one) for one in self.sets]).tolist()
        return [slice(end - len(one), end) for end, one in zip(ends, self.sets, strict=True)]

    def divided(self, train_rows: np.ndarray, eval_rows: np.ndarray) -> "Dataset":
        """Return some of the training rows, with others as the only evaluation set."""
        held = self.train.rearranged(lambda by_row: by_row[eval_rows])
        return self._subset(train_rows, eval_rows, replace(held, class_weights=None))

    def against_last_set(self, train_rows: np.ndarray) -> "Dataset":
        """Return some of the training rows, with the last evaluation set alone."""
        span = self.spans[-1]
        return self._subset(train_rows, np.arange(span.start, span.stop), self.evals[-1])

    def watching_training(self) -> "Dataset":
        """Return the dataset with a copy of the training rows as its first evaluation set."""
        rows = [np.arange(len(self.train)), np.arange(self.n_all_rows)]
        bins, codes = gathered(self.backend, [self.bins, self.codes], rows)
        evals = replace(self.train, class_weights=None), *self.evals
        doubled = replace(self, bins=bins, codes=codes, evals=evals, watches_training=True)
        return doubled.with_csr_matrices([one[np.concatenate(rows)] for one in self.csr_matrices])

    def _subset(self, kept_rows: np.ndarray, held_rows: np.ndarray, held: Examples) -> "Dataset":
        bins, codes = gathered(self.backend, [self.bins, self.codes], [kept_rows, held_rows])
        train = self.train.rearranged(lambda by_row: by_row[kept_rows])
        subset = replace(self, bins=bins, codes=codes, train=train, evals=(held,))
        subset = subset.with_csr_matrices(
            [one[np.append(kept_rows, held_rows)] for one in self.csr_matrices]
        )
        return subset if self.inherited else replace(subset, schema=subset._forget_absent_levels())

    def _forget_absent_levels(self) -> Schema:
        """Treat levels that no training row has as unseen. This renumbers the codes in place."""
        backend, fields = self.backend, list(self.schema.fields)
        for codes, column in zip(self.codes, self.schema.category_columns, strict=True):
            levels = fields[column].levels
            if len(levels) > _MOST_RENUMBERED:
                continue
            training_codes = backend.get(codes[: len(self.train)])
            present = self.train.shard.sums_by_class(training_codes, len(levels) + 1, None) > 0
            present[-1] = False
            if not present[:-1].all():
                new_codes = np.where(present, np.cumsum(present) - 1, present.sum())
                codes[...] = backend.take(backend.put(new_codes.astype(np.int32)), codes)
                fields[column] = replace(fields[column], levels=tuple(compress(levels, present)))
        return replace(self.schema, fields=tuple(fields))

    def coarsened(self, inputs: Collection[int], n_bins: int) -> "Dataset":
        """Return a copy in which some numeric inputs have only `n_bins` over the training rows."""
        backend, borders = self.backend, list(self.binning.borders)
        bins = backend.zeros(self.bins.shape, np.uint8)
        bins[...] = self.bins
        for feature in np.flatnonzero(np.isin(self.binning.inputs, [*inputs])).tolist():
            fine = borders[feature]
            top = self.train.shard.most(backend.get(bins[feature, : len(self.train)]) * 1.0)
            kept = np.unique(np.arange(1, n_bins) * int(top) // n_bins)
            borders[feature] = fine[kept[kept > 0] - 1]
            coarse_bins = backend.put(coarser_bins(fine, borders[feature]))
            bins[feature] = backend.take(coarse_bins, bins[feature])
        return replace(self, bins=bins, binning=replace(self.binning, borders=borders))


def gathered(backend: Backend, arrays: Sequence[Array], rows: Sequence[np.ndarray]) -> list[Array]:
    """Return each (columns, stride) array with only the listed rows, one list after another.

    The results are padded for alignment.
    """
    count = sum(map(len, rows))
    places = backend.put(
        np.concatenate([*rows, np.zeros(aligned(count) - count, int)], dtype=np.int32)
    )
    return [backend.take(array, places) for array in arrays]
