"""The slots of bins that sparse rows and terms fill, before a program runs."""

import numpy as np

from gpuboost.model.features import Feature, Projection
from gpuboost.model.prediction.program import Operation, Program
from gpuboost.runtime.jit import jit
from gpuboost.tables.bins import bins_of
from gpuboost.tables.wide.entries import Entries

_u = np.uint64  # an unsigned index spares Numba's test for a negative one


class SparseSteps:
    """Does a program's numeric steps by visiting only the entries that rows have."""

    def __init__(self, program: Program) -> None:
        is_numeric = program.steps[:, 0] == Operation.NUMERIC
        self.rest = program._replace(steps=program.steps[~is_numeric])
        steps = program.steps[is_numeric]
        by_input = steps[np.argsort(steps[:, 2], kind="stable")]
        self._slots, inputs, rows = by_input[:, 1:4].T.copy()
        self._starts = np.searchsorted(inputs, np.arange(inputs.max(initial=-1) + 2))  # by input
        self._borders = program.reals[rows]
        self._zero_bins = (1 + (self._borders < 0).sum(axis=1)).astype(np.uint8)

    def fill(self, rows: Entries, begin: int, end: int, blocks: np.ndarray) -> None:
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
    def __init__(self, features: tuple[Feature, ...]) -> None:
        self._slots: dict[int, dict[int, Projection]] = {}  # by input
        for slot, feature in enumerate(features):
            if isinstance(feature, Projection):
                self._slots.setdefault(feature.input, {})[slot] = feature
        self._weights = {
            number: np.column_stack([one.weights for one in its.values()])
            for number, its in self._slots.items()
        }

    def fill(self, terms: tuple[Entries, ...], begin: int, end: int, blocks: np.ndarray) -> None:
        bins = np.zeros(len(blocks) * blocks.shape[2], np.uint8)
        for number, its in self._slots.items():
            rows = terms[number]
            if end - begin != rows.shape[0]:
                rows = rows[begin:end]
            projected = (rows @ self._weights[number]).T
            for (slot, feature), sums in zip(its.items(), projected, strict=True):
                bins[: end - begin] = bins_of(feature.borders, sums)
                blocks[:, slot] = bins.reshape(len(blocks), -1)
