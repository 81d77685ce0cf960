"""Gives every worker of a cluster all the rows of a small dataset.

Workers that divide the rows exchange sums at every level, which costs tens of milliseconds a tree.
One worker grows a tree on a small dataset in less time than that, and needs no message.
"""

from dataclasses import replace

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.cluster.shard import Shard
from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.runtime.declarations import Array
from gpuboost.tables.sparse import stacked

MOST_ROWS = 1_000_000
_MOST_CELLS = 64_000_000
_CELLS_AN_OUTPUT = 8  # what a row's gradients and predictions cost, beside one of its bins
_BYTES_A_ROW, _BYTES_A_CELL = 500, 16  # generous bounds on what a run takes


def is_small(dataset: Dataset, n_outputs: int) -> bool:
    """Say whether one worker would train faster than all, and each has the room to."""
    workers = dataset.workers
    n_rows = sum(examples.shard.total for examples in dataset.sets)
    n_entries = sum(workers.gather(sum(one.nnz for one in dataset.csr_matrices)))
    width = len(dataset.bins) + len(dataset.codes) + _CELLS_AN_OUTPUT * n_outputs
    n_cells = n_rows * width + n_entries
    if n_rows > MOST_ROWS or n_cells > _MOST_CELLS:
        return False
    need = _BYTES_A_ROW * n_rows + _BYTES_A_CELL * n_cells
    return need <= min(workers.gather(dataset.backend.free_bytes()))


def whole(dataset: Dataset) -> Dataset:
    """Return the dataset that a single process would hold, with the workers as its peers.

    All workers call this together.
    """
    workers, spans = dataset.workers, dataset.spans
    train, *evals = map(_all_examples, dataset.sets)
    matrices = [
        stacked([rows for span in spans for rows in workers.gather(entries[span])])
        for entries in dataset.csr_matrices
    ]
    bins, codes = (_all_columns(dataset, array) for array in (dataset.bins, dataset.codes))
    joined = replace(dataset, bins=bins, codes=codes, train=train, evals=tuple(evals))
    return replace(joined, peers=workers).with_csr_matrices(matrices)


def all_rows(workers: Workers, by_row: np.ndarray) -> np.ndarray:
    """Return the workers' arrays, one after another."""
    return np.concatenate(workers.gather(by_row))


def _all_examples(examples: Examples) -> Examples:
    workers, total = examples.shard.workers, examples.shard.total
    if examples.group_numbers is not None:  # each worker numbers its own from 0
        examples = replace(
            examples, group_numbers=examples.group_numbers + np.int64(examples.shard.first)
        )
    arrays = examples.changed_arrays(lambda by_row: all_rows(workers, by_row))
    return replace(examples, shard=Shard.of(ALONE, total), **arrays)


def _all_columns(dataset: Dataset, array: Array) -> Array:
    own, workers = dataset.backend.get(array), dataset.workers
    joined = np.hstack([rows for span in dataset.spans for rows in workers.gather(own[:, span])])
    n_spare = aligned(joined.shape[1]) - joined.shape[1]
    return dataset.backend.put(np.pad(joined, [(0, 0), (0, n_spare)]))
