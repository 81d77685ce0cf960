"""Borders for the numeric inputs, and reading a table into bins batch by batch."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from gpuboost.backends.protocol import Backend
from gpuboost.data.bins import padded
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.hashing import spread_sample
from gpuboost.training.examples import Selection

SAMPLE_ROWS = 200_000
SAMPLE_CELLS = 50_000_000  # wide tables sample fewer rows, down to MIN_SAMPLE_ROWS
MIN_SAMPLE_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Binning:
    inputs: np.ndarray  # int32: the numeric inputs that are not constant
    borders: list[np.ndarray]  # for each of those
    has_missing: np.ndarray
    codes: np.ndarray  # (categorical inputs, rows of the training table)


def find_binning(
    train: Selection, backend: Backend, max_bin: int, seed: int, monotone: Collection[int]
) -> Binning:
    """Of a date among the `monotone` columns only the instant is kept, not its calendar parts."""
    examples = train.examples
    n_inputs, n_rows = len(examples.schema.number_columns), examples.source.n_rows
    size = min(SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, SAMPLE_CELLS // max(1, n_inputs)))
    sampled = spread_sample(seed, len(train), size)
    if train.rows is not None:
        sampled = np.sort(train.rows[sampled])
    sample = backend.zeros((n_inputs, len(sampled)), np.int64)
    codes = np.empty((len(examples.schema.category_columns), n_rows), np.int32)
    for rows, batch in examples.batches():
        codes[:, rows] = batch.codes
        first, last = np.searchsorted(sampled, [rows.start, rows.stop]).tolist()
        if n_inputs and last > first:
            backend.sample_rows(batch.numbers, sampled[first:last] - rows.start, sample, first)
    if not n_inputs:
        return Binning(np.zeros(0, np.int32), [], np.zeros(0, bool), codes)
    table, has_missing, has_values = backend.find_borders(sample, max_bin)
    columns = np.array(examples.schema.number_columns)
    cyclic = np.isin(columns, [*monotone]) & (np.diff(columns, prepend=-1) == 0)
    varies = (table[:, 0] < np.inf) | (has_missing & has_values)
    inputs = np.flatnonzero(varies & ~cyclic).astype(np.int32)
    return Binning(inputs, [row[row < np.inf] for row in table[inputs]], has_missing[inputs], codes)


def read_rows(
    selection: Selection, binning: Binning, backend: Backend, columns: Array, first: int
) -> np.ndarray:
    """Bin the numeric inputs into `columns[:, first:]`, and return the selection's codes."""
    examples, places = selection.examples, selection.places()
    if places is not None:
        places[places >= 0] += first
    inputs, borders = backend.put(binning.inputs), backend.put(padded(binning.borders))
    codes = np.empty((len(binning.codes), examples.source.n_rows), np.int32)
    for rows, batch in examples.batches():
        codes[:, rows] = batch.codes
        if len(binning.inputs):
            where = first + rows.start if places is None else places[rows]
            backend.bin_rows(batch.numbers, inputs, borders, where, columns)
    return codes if selection.rows is None else codes[:, selection.rows]
