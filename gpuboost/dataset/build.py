"""Builds a dataset from users' tables. X is binned where it lies, and only bins move afterwards."""

from collections.abc import Collection, Sequence

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.backends.protocol import Backend
from gpuboost.cluster.shard import Shard
from gpuboost.dataset import sparse
from gpuboost.dataset.binning import NO_BINNING, Binning, NumericBatches, find_binning, read_bins
from gpuboost.dataset.dataset import Dataset, gathered
from gpuboost.dataset.examples import Examples, LabelledTable
from gpuboost.dataset.hashes import mixed, row_hashes
from gpuboost.dataset.sample import ValueSample
from gpuboost.tables.inference import Codes
from gpuboost.tables.schema import Schema
from gpuboost.tables.sparse import CSR, stacked


def build_dataset(
    tables: Sequence[LabelledTable],
    sets: Sequence[Examples],
    train_codes: Codes,
    schema: Schema,
    backend: Backend,
    *,
    max_bin: int,
    seed: int,
    monotone_columns: Collection[int],
    sparse_inputs: np.ndarray,
    sampled_rows: np.ndarray,
    with_digest: bool,
) -> tuple[Dataset, ValueSample]:
    """Bin the training table, which is the first of `tables`, and then the evaluation sets.

    `sets` holds each table's `examples`. Rows of weight 0 are left out, and the others keep the
    order in which they were given. The second result holds the exact values of `sampled_rows`,
    which are ascending rows of the training set.
    """
    train = tables[0]
    codes_by_table = [train_codes, *(schema.all_codes(table.source) for table in tables[1:])]
    all_inputs = np.arange(len(schema.number_columns), dtype=np.int32)
    dense_inputs = np.setdiff1d(all_inputs, sparse_inputs)
    numbers = NumericBatches(train.source, schema, dense_inputs, backend)
    binning = find_binning(numbers, train.kept, sets[0].shard, seed, max_bin, monotone_columns)
    sparse_binning, csr_by_table = _read_csr_matrices(
        tables, sets[0].shard, schema, backend, sparse_inputs, max_bin
    )
    schema = schema.with_unused(binning.unused | sparse_binning.unused)
    starts = np.cumsum([0, *(table.source.n_rows for table in tables)]).tolist()
    bins = backend.zeros((len(binning.inputs), aligned(starts[-1])), np.uint8)
    if train.kept is not None:
        sampled_rows = train.kept_rows[sampled_rows]
    sample = ValueSample(numbers, binning, sampled_rows)
    digests = []
    for n, table in enumerate(tables):
        if n:
            numbers = NumericBatches(table.source, schema, dense_inputs, backend)
        hashes = np.zeros(table.source.n_rows if with_digest else 0, np.uint64)
        for first, batch in read_bins(numbers, binning, bins, starts[n]):
            if n == 0:
                sample.take_from(batch, first)
            if with_digest:
                hashes[first : first + len(batch)] = backend.hash_rows(batch)
        if with_digest:
            hashes = mixed(table.drop_zero_weight_rows(hashes), map(row_hashes, csr_by_table[n]))
            hashes = mixed(hashes, map(table.drop_zero_weight_rows, codes_by_table[n]))
            digests.append(_digest(hashes, sets[n], table.kept_groups))
    del numbers
    codes = backend.put(_joined_codes(codes_by_table, schema, starts[-1]))
    if any(table.kept is not None for table in tables):
        rows = [start + table.kept_rows for table, start in zip(tables, starts, strict=False)]
        bins, codes = gathered(backend, [bins, codes], rows)
    dataset = Dataset(
        backend=backend,
        schema=schema,
        binning=binning,
        bins=bins,
        codes=codes,
        train=sets[0],
        evals=tuple(sets[1:]),
        digest=" ".join(digests) or None,
        sparse_binning=sparse_binning,
    )
    matrices = [stacked(by_set) for by_set in zip(*csr_by_table, strict=True)]
    return dataset.with_csr_matrices(matrices), sample


def _read_csr_matrices(
    tables: Sequence[LabelledTable],
    train_shard: Shard,
    schema: Schema,
    backend: Backend,
    sparse_inputs: np.ndarray,
    max_bin: int,
) -> tuple[Binning, list[list[CSR]]]:
    """Return the binning of the sparse inputs, and each table's `Dataset.csr_matrices`."""
    binning = NO_BINNING
    by_table: list[list[CSR]] = []
    for table in tables:
        matrices = [table.drop_zero_weight_rows(one) for one in schema.all_terms(table.source)]
        if len(sparse_inputs):
            values = sparse.read_entries(table.source, schema, sparse_inputs)
            values = table.drop_zero_weight_rows(values)
            if not by_table:  # the training table alone decides the borders
                binning = sparse.find_sparse_binning(
                    values, sparse_inputs, schema, train_shard, backend, max_bin
                )
            if len(binning.inputs):
                matrices.append(sparse.binned(values, sparse_inputs, binning))
        by_table.append(matrices)
    return binning, by_table


def _digest(hashes: np.ndarray, examples: Examples, groups: np.ndarray | None) -> str:
    """Return a checksum of one set, given a hash of each row of its X.

    It is a sum over the rows and their positions, and so the same for any number of workers.
    """
    columns = [examples.shard.positions, *examples.targets.T]
    for by_row in (examples.sample_weights, examples.class_weights, groups):
        if by_row is not None:
            columns.append(by_row)
    if examples.offset is not None:
        columns += [*examples.offset.T]
    own_sum = int(mixed(hashes, columns).sum())
    return f"{sum(examples.shard.workers.gather(own_sum)) % 2**64:x}"


def _joined_codes(by_table: Sequence[Codes], schema: Schema, n_rows: int) -> np.ndarray:
    """Return (categorical inputs, padded rows) of all tables, with one code for unseen levels."""
    joined = np.zeros((len(schema.category_columns), aligned(n_rows)), np.int32)
    for i, column in enumerate(schema.category_columns):
        unseen, start = len(schema.fields[column].levels), 0
        for codes in (one[i] for one in by_table):  # without its sign, -1 is the greatest
            out = joined[i, start : start + len(codes)].view(np.uint32)
            np.minimum(codes.astype(np.int32, copy=False).view(np.uint32), unseen, out=out)
            start += len(codes)
    return joined
