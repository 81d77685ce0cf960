"""From users' tables to a dataset. X is binned where it lies, and only bins move afterwards."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.backends.protocol import Backend
from gpuboost.cluster.moves import Move, at_first_row, is_first_row
from gpuboost.cluster.shard import Shard
from gpuboost.cluster.workers import Workers
from gpuboost.dataset import copies, holdout, sparse
from gpuboost.dataset.binning import NO_BINNING, Binning, Numbers, find_binning, read_bins
from gpuboost.dataset.dataset import Dataset, gathered
from gpuboost.dataset.examples import Examples, Table
from gpuboost.dataset.order import moved, stored_order
from gpuboost.runtime.declarations import Array
from gpuboost.tables.inference import Codes
from gpuboost.tables.schema import Schema
from gpuboost.tables.wide.entries import Entries, stacked

_SEARCHED_COLUMNS = 32  # of each kind, in which entities are sought


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a fit asks of its dataset."""

    max_bin: int
    seed: int
    monotone_columns: Collection[int]
    times: np.ndarray | None  # of the training rows, if they are in time order
    permuted: bool
    holds_out: bool  # whether some training rows will be held out
    stratified: bool  # whether the target is a class
    digest: bool
    sparse_inputs: np.ndarray


class Input(NamedTuple):
    """A table, with what is known of the rows that have a weight."""

    table: Table
    rows: np.ndarray | None  # those rows; None if all have one
    examples: Examples
    codes: Codes  # of all rows

    @classmethod
    def of(cls, table: Table, codes: Codes, workers: Workers) -> "Input":
        shard = Shard.of(workers, table.source.n_rows)
        kept = table.kept
        examples = Examples(
            shard, table.targets, table.sample_weights, table.class_weights, table.offset
        )
        rows = None if kept is None else np.flatnonzero(kept)
        return cls(table, rows, examples.rearranged(lambda by_row: _picked(by_row, rows)), codes)

    def weighty(self, by_row: np.ndarray) -> np.ndarray:
        """The entries of the rows that have a weight."""
        return _picked(by_row, self.rows)


def build_dataset(
    inputs: Sequence[Input], schema: Schema, backend: Backend, needs: Needs
) -> Dataset:
    """`inputs` holds the training table, then those for evaluation."""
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
    telling = np.setdiff1d(dense_inputs, copies.row_numbers(binning, shard.total))
    sets, moves, digests = [], [], []
    for one, start, its_listed in zip(inputs, starts, listed, strict=False):
        labels = None if one.table.groups is None else one.weighty(one.table.groups)
        seeks_copies = one is train and labels is None and (needs.permuted or needs.holds_out)
        hashed = [dense_inputs] if needs.digest else []
        if seeks_copies:
            hashed.append(telling)
        if one is not train:
            numbers = Numbers(one.table.source, schema, dense_inputs, backend)
        prints = read_bins(numbers, binning, bins, start, hashed)
        prints = prints if one.rows is None else prints[:, one.rows]
        if hashed:
            prints = copies.mixed(prints, map(copies.row_prints, its_listed))
        if needs.digest:
            digests.append(_digest(prints[0], one, labels))
        if seeks_copies:
            labels = _copy_labels(prints[-1], one, binning, telling, its_listed)
        del prints
        if one is train:
            examples, move = _training_order(one, labels, needs, bins, backend)
        else:
            examples = one.examples
            move = stored_order(examples.shard, labels, None)
        sets.append(moved(examples, move, bundled=labels is not None) if move else examples)
        moves.append(move)
        if move:
            its_listed[:] = [move.of_rows(entries, stacked) for entries in its_listed]
    del numbers
    codes = backend.put(_joined_codes(inputs, schema))
    bins, codes = _in_order([bins, codes], inputs, moves, backend)
    dataset = Dataset(
        backend,
        schema,
        binning,
        bins,
        codes,
        sets[0],
        tuple(sets[1:]),
        needs.permuted,
        " ".join(digests) or None,
        sparse_binning=sparse_binning,
    )
    return dataset.with_listed([stacked(by_set) for by_set in zip(*listed, strict=True)])


def _listed(
    inputs: Sequence[Input], schema: Schema, backend: Backend, needs: Needs
) -> tuple[Binning, list[list[Entries]]]:
    """For each table, `Dataset.listed` of the rows that have a weight."""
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


def _copy_labels(
    prints: np.ndarray, train: Input, binning: Binning, inputs: np.ndarray, listed: list[Entries]
) -> np.ndarray | None:
    """A label that the copies of a row share, given its hash of `inputs` and of `listed`."""
    codes = [train.weighty(column) for column in train.codes]
    prints = copies.mixed(prints, codes)
    n_bins = [len(binning.borders[f]) + 1 for f in np.flatnonzero(np.isin(binning.inputs, inputs))]
    n_bins += [copies.possible_rows(entries, train.examples.shard) for entries in listed]
    return prints if copies.are_copied(prints, train.examples, codes, n_bins) else None


def _training_order(
    train: Input, labels: np.ndarray | None, needs: Needs, bins: Array, backend: Backend
) -> tuple[Examples, Move | None]:
    """The rows with their shares, and the move to the stored order. One label makes a bundle."""
    examples, shard = train.examples, train.examples.shard
    if needs.holds_out:
        examples = replace(examples, shares=_shares(train, labels, needs, bins, backend))
    if not needs.permuted and train.table.groups is None:
        return examples, None
    seed = needs.seed if needs.permuted else None
    return examples, stored_order(shard, labels, seed)


def _shares(
    train: Input, labels: np.ndarray | None, needs: Needs, bins: Array, backend: Backend
) -> np.ndarray:
    """The first row of a bundle draws for all of them."""
    shard = train.examples.shard
    leads = slice(None) if labels is None else np.flatnonzero(is_first_row(shard, labels))
    targets = train.examples.targets[leads, 0]
    shares = np.zeros(shard.count, np.float32)
    leaders = Shard.of(shard.workers, len(targets))
    if needs.times is not None:
        shares[leads] = holdout.shares_in_time(leaders, needs.times[leads])
    else:
        if train.table.groups is not None:
            runs = holdout.lone_runs(leaders)
        elif shard.total <= holdout.SEARCHED_ROWS:
            runs = holdout.adjacent_runs(leaders, _small_codes(train, bins, backend)[:, leads])
        else:
            runs = holdout.adjacent_runs(leaders, None)
        classes = targets if needs.stratified else None
        shares[leads] = holdout.shares(leaders, runs, classes, needs.seed)
    return shares if labels is None else at_first_row(shard.workers, labels, shares)


def _small_codes(train: Input, bins: Array, backend: Backend) -> np.ndarray:
    """(columns, rows) of some bins, some categories and the target, each cut to a byte."""
    by_feature = backend.get(bins[:_SEARCHED_COLUMNS])[:, : train.table.source.n_rows]
    target = copies.mixed(np.zeros(len(train.table.targets), np.uint64), train.table.targets.T)
    others = [column.astype(np.uint8) for column in (*train.codes[:_SEARCHED_COLUMNS], target)]
    return train.weighty(np.vstack([by_feature, *others]).T).T


def _digest(prints: np.ndarray, one: Input, labels: np.ndarray | None) -> str:
    """A sum of hashes of the rows and their positions, so the same for any number of workers."""
    examples, shard = one.examples, one.examples.shard
    prints = copies.mixed(prints, map(one.weighty, one.codes))
    columns = [shard.positions, *examples.targets.T]
    for by_row in (examples.sample_weights, examples.class_weights, labels):
        if by_row is not None:
            columns.append(by_row)
    if examples.offset is not None:
        columns += [*examples.offset.T]
    own_sum = int(copies.mixed(prints, columns).sum())
    return f"{sum(shard.workers.gather(own_sum)) % 2**64:x}"


def _joined_codes(inputs: Sequence[Input], schema: Schema) -> np.ndarray:
    n_rows = sum(one.table.source.n_rows for one in inputs)
    joined = np.zeros((len(schema.category_columns), aligned(n_rows)), np.int32)
    for i, column in enumerate(schema.category_columns):
        np.concatenate([one.codes[i] for one in inputs], out=joined[i, :n_rows])
        joined[i, joined[i] < 0] = len(schema.fields[column].levels)
    return joined


def _in_order(
    arrays: list[Array], inputs: Sequence[Input], moves: list[Move | None], backend: Backend
) -> list[Array]:
    """Arrays of columns without the rows of weight 0, and with each set moved."""
    if all(one.rows is None for one in inputs) and not any(moves):
        return arrays
    rows = []
    start = 0
    for one in inputs:
        rows.append(start + _picked(np.arange(one.table.source.n_rows, dtype=np.int32), one.rows))
        start += one.table.source.n_rows
    sets = [*zip(rows, moves, strict=True)]
    if inputs[0].examples.shard.workers.count == 1 or not any(moves):
        return gathered(backend, arrays, [move(own) if move else own for own, move in sets])
    exchanged = []
    for array in arrays:
        by_row = backend.get(array).T
        by_row = np.concatenate([move(by_row[own]) if move else by_row[own] for own, move in sets])
        n_spare = aligned(len(by_row)) - len(by_row)
        exchanged.append(backend.put(np.pad(by_row.T, [(0, 0), (0, n_spare)])))
    return exchanged
