"""From users' tables to a dataset. X is binned where it lies, and only bins move afterwards."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.backends.protocol import Backend
from gpuboost.cluster.shard import Shard
from gpuboost.cluster.workers import Workers
from gpuboost.dataset import sparse
from gpuboost.dataset.binning import NO_BINNING, Binning, Numbers, find_binning, read_bins
from gpuboost.dataset.dataset import Dataset, gathered
from gpuboost.dataset.examples import Examples, Table
from gpuboost.dataset.hashes import mixed, row_hashes
from gpuboost.dataset.sample import ValueSample
from gpuboost.tables.inference import Codes
from gpuboost.tables.schema import Schema
from gpuboost.tables.wide.entries import Entries, stacked


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a fit asks of its dataset."""

    max_bin: int
    seed: int
    monotone_columns: Collection[int]
    digest: bool
    sparse_inputs: np.ndarray
    sampled_rows: np.ndarray  # training rows, ascending, whose exact values are wanted


class Input(NamedTuple):
    """A table, with what is known of the rows that have a weight."""

    table: Table
    rows: np.ndarray | None  # those rows; None if all have one
    examples: Examples
    codes: Codes  # of all rows

    @classmethod
    def of(
        cls, table: Table, codes: Codes, workers: Workers, with_origins: bool = False
    ) -> "Input":
        shard = Shard.of(workers, table.source.n_rows)
        kept = table.kept
        examples = Examples(
            shard, table.targets, table.sample_weights, table.class_weights, table.offset
        )
        if with_origins:
            examples = replace(examples, origins=shard.positions)
        rows = None if kept is None else np.flatnonzero(kept)
        return cls(table, rows, examples.rearranged(lambda by_row: _picked(by_row, rows)), codes)

    @property
    def group_labels(self) -> np.ndarray | None:
        return None if self.table.groups is None else self.weighty(self.table.groups)

    def weighty(self, by_row: np.ndarray) -> np.ndarray:
        """The entries of the rows that have a weight."""
        return _picked(by_row, self.rows)


def build_dataset(
    inputs: Sequence[Input], schema: Schema, backend: Backend, needs: Needs
) -> tuple[Dataset, ValueSample]:
    """Bin the training table, which is the first of `inputs`, and then the evaluation sets.

    Rows of weight 0 are left out, and the others keep the order in which they were given.
    """
    train = inputs[0]
    shard = train.examples.shard
    all_inputs = np.arange(len(schema.number_columns), dtype=np.int32)
    dense_inputs = np.setdiff1d(all_inputs, needs.sparse_inputs)
    numbers = Numbers(train.table.source, schema, dense_inputs, backend)
    binning = find_binning(
        numbers, train.table.kept, shard, needs.seed, needs.max_bin, needs.monotone_columns
    )
    sparse_binning, listed = _listed(inputs, schema, backend, needs)
    schema = schema.with_unused(binning.unused | sparse_binning.unused)
    starts = np.cumsum([0, *(one.table.source.n_rows for one in inputs)]).tolist()
    bins = backend.zeros((len(binning.inputs), aligned(starts[-1])), np.uint8)
    sampled = needs.sampled_rows if train.rows is None else train.rows[needs.sampled_rows]
    sample = ValueSample(numbers, binning, sampled)
    digests = []
    for one, start, its_listed in zip(inputs, starts, listed, strict=False):
        if one is not train:
            numbers = Numbers(one.table.source, schema, dense_inputs, backend)
        hashes = np.zeros(one.table.source.n_rows if needs.digest else 0, np.uint64)
        for first, batch in read_bins(numbers, binning, bins, start):
            if one is train:
                sample.take_from(batch, first)
            if needs.digest:
                hashes[first : first + len(batch)] = backend.hash_rows(batch)
        if needs.digest:
            digests.append(_digest(mixed(one.weighty(hashes), map(row_hashes, its_listed)), one))
    del numbers
    codes = backend.put(_joined_codes(inputs, schema))
    if any(one.rows is not None for one in inputs):
        rows = [
            start + one.weighty(np.arange(one.table.source.n_rows))
            for one, start in zip(inputs, starts, strict=False)
        ]
        bins, codes = gathered(backend, [bins, codes], rows)
    dataset = Dataset(
        backend=backend,
        schema=schema,
        binning=binning,
        bins=bins,
        codes=codes,
        train=train.examples,
        evals=tuple(one.examples for one in inputs[1:]),
        digest=" ".join(digests) or None,
        sparse_binning=sparse_binning,
    )
    return dataset.with_csr_matrices(
        [stacked(by_set) for by_set in zip(*listed, strict=True)]
    ), sample


def _listed(
    inputs: Sequence[Input], schema: Schema, backend: Backend, needs: Needs
) -> tuple[Binning, list[list[Entries]]]:
    """For each table, `Dataset.csr_matrices` of the rows that have a weight."""
    binning = NO_BINNING
    listed = []
    for one in inputs:
        source, shard = one.table.source, one.examples.shard
        listed.append([one.weighty(terms) for terms in schema.all_terms(source)])
        if len(needs.sparse_inputs):
            values = one.weighty(sparse.read_entries(source, schema, needs.sparse_inputs))
            if one is inputs[0]:
                binning = sparse.find_sparse_binning(
                    values, needs.sparse_inputs, schema, shard, backend, needs.max_bin
                )
            if len(binning.inputs):
                listed[-1].append(sparse.binned(values, needs.sparse_inputs, binning))
    return binning, listed


def _picked(by_row: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    return by_row if rows is None else by_row[rows]


def _digest(hashes: np.ndarray, one: Input) -> str:
    """A sum of hashes of the rows and their positions, so the same for any number of workers."""
    examples, shard = one.examples, one.examples.shard
    hashes = mixed(hashes, map(one.weighty, one.codes))
    columns = [shard.positions, *examples.targets.T]
    for by_row in (examples.sample_weights, examples.class_weights, one.group_labels):
        if by_row is not None:
            columns.append(by_row)
    if examples.offset is not None:
        columns += [*examples.offset.T]
    own_sum = int(mixed(hashes, columns).sum())
    return f"{sum(shard.workers.gather(own_sum)) % 2**64:x}"


def _joined_codes(inputs: Sequence[Input], schema: Schema) -> np.ndarray:
    n_rows = sum(one.table.source.n_rows for one in inputs)
    joined = np.zeros((len(schema.category_columns), aligned(n_rows)), np.int32)
    for i, column in enumerate(schema.category_columns):
        unseen, start = len(schema.fields[column].levels), 0
        for codes in (one.codes[i] for one in inputs):  # without its sign, -1 is the greatest
            out = joined[i, start : start + len(codes)].view(np.uint32)
            np.minimum(codes.astype(np.int32, copy=False).view(np.uint32), unseen, out=out)
            start += len(codes)
    return joined
