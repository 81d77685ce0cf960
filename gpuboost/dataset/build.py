"""From users' tables to a dataset. X is binned where it lies, and only bins move afterwards."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuboost import limits
from gpuboost.backends.layout import aligned
from gpuboost.backends.protocol import Backend
from gpuboost.cluster.moves import Move, at_first_row
from gpuboost.cluster.shard import Shard
from gpuboost.cluster.workers import Workers
from gpuboost.data.inference import Codes
from gpuboost.data.schema import Schema
from gpuboost.dataset import copies, holdout
from gpuboost.dataset.binning import Numbers, find_binning, read_bins, sample_size
from gpuboost.dataset.dataset import Dataset, gathered
from gpuboost.dataset.examples import Examples, Table
from gpuboost.dataset.order import moved, stored_order
from gpuboost.runtime.declarations import Array


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a fit asks of its dataset."""

    max_bin: int
    seed: int
    monotone_columns: Collection[int]
    has_time: bool
    permuted: bool
    holds_out: bool  # whether some training rows will be held out
    stratified: bool  # whether the target is a class
    digest: bool


class Input(NamedTuple):
    """A table, with what is known of the rows that have a weight."""

    table: Table
    rows: np.ndarray | None  # those rows; None if all have one
    examples: Examples
    codes: Codes  # of all rows

    @classmethod
    def of(cls, table: Table, codes: Codes, workers: Workers) -> "Input":
        shard, kept = Shard.of(workers, table.source.n_rows), table.kept
        examples = Examples(
            shard, table.targets, table.sample_weights, table.class_weights, table.offset
        )
        rows = None if kept is None else np.flatnonzero(kept)
        return cls(table, rows, examples.rearranged(lambda by_row: _picked(by_row, rows)), codes)


def build_dataset(
    inputs: Sequence[Input], schema: Schema, backend: Backend, needs: Needs
) -> Dataset:
    """`inputs` holds the training table, then those for evaluation."""
    train, shard = inputs[0], inputs[0].examples.shard
    numbers = Numbers(train.table.source, schema, backend)
    sampled = shard.sample(needs.seed, sample_size(len(schema.number_columns)))
    sampled = sampled if train.rows is None else train.rows[sampled]
    binning = find_binning(numbers, sampled, shard, needs.max_bin, needs.monotone_columns)
    seeks_copies = (
        (needs.permuted or needs.holds_out)
        and not needs.has_time
        and train.table.queries is None
        and not copies.repeats_by_chance(
            binning, [_picked(one, train.rows) for one in train.codes], shard
        )
    )
    starts = np.cumsum([0, *(one.table.source.n_rows for one in inputs)]).tolist()
    bins = backend.zeros((len(binning.inputs), aligned(starts[-1])), np.uint8)
    sets, moves, digests = [], [], []
    for one, start in zip(inputs, starts, strict=False):
        is_train = one is train
        numbers = numbers if is_train else Numbers(one.table.source, schema, backend)
        prints = read_bins(
            numbers, binning, bins, start, needs.digest or (is_train and seeks_copies)
        )
        labels = None if one.table.queries is None else _picked(one.table.queries, one.rows)
        if prints is not None:
            prints = _picked(copies.mixed(prints, one.codes), one.rows)
            if is_train and seeks_copies:
                labels = copies.copy_labels(prints, one.examples)
            if needs.digest:
                digests.append(_digest(prints, one.examples, labels))
        examples, move = _arranged(one, labels, needs if is_train else None)
        sets.append(examples)
        moves.append(move)
    del numbers
    bins, codes = _in_order(
        [bins, backend.put(_joined_codes(inputs, schema))], inputs, moves, backend
    )
    return Dataset(
        backend,
        schema,
        binning,
        bins,
        codes,
        sets[0],
        tuple(sets[1:]),
        needs.permuted,
        " ".join(digests) or None,
    )


def _picked(by_row: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    return by_row if rows is None else by_row[rows]


def _arranged(
    one: Input, labels: np.ndarray | None, needs: Needs | None
) -> tuple[Examples, Move | None]:
    """A set in its stored order. One label makes a bundle. Only training rows have `needs`."""
    examples, shard, ranked = one.examples, one.examples.shard, one.table.queries is not None
    if needs and needs.holds_out:
        examples = replace(examples, shares=_shares(examples, labels, needs))
    seed = needs.seed if needs and needs.permuted else None
    move = stored_order(shard, labels, seed) if ranked or seed is not None else None
    if move is not None:
        examples = moved(examples, move, bundled=labels is not None)
    if ranked:
        largest = max(shard.workers.gather(int(examples.bundle_sizes.max(initial=0))))
        limits.check("rows in a group", largest, limits.GROUP_ROWS)
    return examples, move


def _shares(examples: Examples, labels: np.ndarray | None, needs: Needs) -> np.ndarray:
    """The first row of a bundle draws for all of them."""
    shard = examples.shard
    leads: slice | np.ndarray = slice(None)
    if labels is not None:
        positions = shard.first + np.arange(shard.count)
        leads = np.flatnonzero(at_first_row(shard.workers, labels, positions) == positions)
    classes, shares = examples.targets[leads, 0], np.zeros(shard.count, np.float32)
    leaders = Shard.of(shard.workers, len(classes))
    if needs.has_time:
        shares[leads] = holdout.shares_in_time(leaders)
    else:
        shares[leads] = holdout.shares(leaders, classes if needs.stratified else None, needs.seed)
    return shares if labels is None else at_first_row(shard.workers, labels, shares)


def _digest(prints: np.ndarray, examples: Examples, labels: np.ndarray | None) -> str:
    """A sum of hashes of the rows and their positions, so the same for any number of workers."""
    shard = examples.shard
    columns = [shard.first + np.arange(shard.count), *examples.targets.T]
    columns += [
        one for one in (examples.sample_weights, examples.class_weights, labels) if one is not None
    ]
    if examples.offset is not None:
        columns += [*examples.offset.T]
    return f"{sum(shard.workers.gather(int(copies.mixed(prints, columns).sum()))) % 2**64:x}"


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
    rows, start = [], 0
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
        exchanged.append(
            backend.put(np.pad(by_row.T, [(0, 0), (0, aligned(len(by_row)) - len(by_row))]))
        )
    return exchanged
