"""Bins sparse rows, and the projections of texts and vectors, before a program's other steps."""

import numpy as np

from gpuboost.model.program import FeatureTables, Operation
from gpuboost.runtime.jit import jit
from gpuboost.tables.sparse import CSR

_u = np.uint64  # an unsigned index spares Numba's test for a negative one


class SparseSteps:
    """Does a program's numeric steps by visiting only the entries that rows have."""

    def __init__(self, tables: FeatureTables) -> None:
        is_numeric = tables.steps[:, 0] == Operation.NUMERIC
        self.rest = tables._replace(steps=tables.steps[~is_numeric])
        steps = tables.steps[is_numeric]
        by_input = steps[np.argsort(steps[:, 2], kind="stable")]
        self._slots, inputs, rows = by_input[:, 1:4].T.copy()
        self._starts = np.searchsorted(inputs, np.arange(inputs.max(initial=-1) + 2))  # by input
        self._borders = tables.reals[rows]
        self._zero_bins = (1 + (self._borders < 0).sum(axis=1)).astype(np.uint8)

    def fill(self, rows: CSR, begin: int, end: int, blocks: np.ndarray) -> None:
        """Write the bins of CSR rows to `blocks`, of shape (blocks, slots, rows a block)."""
        blocks[:, self._slots] = self._zero_bins[:, None]
        entries = rows.indptr[begin : end + 1], rows.indices, rows.data
        _bin_entries(*entries, self._starts, self._slots, self._borders, blocks)


@jit
def _bin_entries(
    row_starts: np.ndarray,
    inputs: np.ndarray,
    values: np.ndarray,
    step_starts: np.ndarray,
    slots: np.ndarray,
    borders: np.ndarray,
    blocks: np.ndarray,
) -> None:
    for row in range(len(row_starts) - 1):
        block, place = divmod(row, blocks.shape[2])
        for entry in range(row_starts[row], row_starts[row + 1]):
            number, value = _u(inputs[entry]), values[entry]
            if number >= _u(len(step_starts) - 1):
                break
            for step in range(step_starts[number], step_starts[number + _u(1)]):
                below = 0
                while borders[step, below] < value:
                    below += 1
                blocks[block, slots[step], place] = below + (value == value)


class Projections:
    """Does a program's projections, all those of one text or vector in one pass over its terms."""

    def __init__(self, tables: FeatureTables) -> None:
        steps = tables.steps[tables.steps[:, 0] == Operation.PROJECTION]
        self._tables = {}  # by input: its projections' slots, weights and borders
        for number in set(steps[:, 2].tolist()):
            _, slots, _, rows, starts, n_terms = steps[steps[:, 2] == number].T.copy()
            weights = tables.weights[np.arange(n_terms[0])[:, None] + starts]
            self._tables[number] = slots, weights, tables.reals[rows]

    def fill(self, terms: tuple[CSR, ...], begin: int, end: int, blocks: np.ndarray) -> None:
        """Write the projections' bins to `blocks`, of shape (blocks, slots, rows a block)."""
        for number, tables in self._tables.items():
            rows = terms[number]
            _project(rows.indptr[begin : end + 1], rows.indices, rows.data, *tables, blocks)


@jit
def _project(
    row_starts: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
    borders: np.ndarray,
    blocks: np.ndarray,
) -> None:
    """Write the bins of each row's weighted sums. `weights` is (terms, projections)."""
    sums = np.empty(len(slots), np.int64)
    for row in range(len(row_starts) - 1):
        sums[:] = 0
        for entry in range(row_starts[row], row_starts[row + 1]):
            term, value = _u(terms[entry]), np.int64(values[entry])
            for k in range(len(slots)):
                sums[k] += value * weights[term, k]
        block, place = divmod(row, blocks.shape[2])
        for k in range(len(slots)):
            below = 0
            while borders[k, below] < sums[k]:
                below += 1
            blocks[block, slots[k], place] = below + 1
