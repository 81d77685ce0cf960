"""The exact values of a few rows and columns, which their bins no longer show."""

import numpy as np

from gpuboost.dataset.binning import Binning, NumericBatches
from gpuboost.runtime.cards import to_host
from gpuboost.runtime.declarations import Array

MOST_COLUMNS = 32


class ValueSample:
    """Keeps the numeric columns with the most bins, each by its first input: a date by its instant.

    `values` is (features, this worker's sampled rows), and fills as the table is read.
    """

    def __init__(self, numbers: NumericBatches, binning: Binning, rows: np.ndarray) -> None:
        self._backend, self._rows = numbers.backend, rows
        parts = numbers.schema.number_origins
        firsts = [f for f, number in enumerate(binning.inputs.tolist()) if not parts[number][1]]
        firsts.sort(key=lambda f: -len(binning.borders[f]))
        self.features = sorted(firsts[:MOST_COLUMNS])  # rows of the dataset's bins
        self._places = np.searchsorted(numbers.inputs, binning.inputs[self.features])
        self.values = np.zeros((len(self.features), len(rows)))

    def take_from(self, batch: Array, first_row: int) -> None:
        """Keep the sampled rows that lie in a (rows, inputs) batch, which begins at `first_row`."""
        begin, end = np.searchsorted(self._rows, [first_row, first_row + len(batch)]).tolist()
        if end > begin and self.features:
            put = self._backend.put
            rows = batch.take(put(self._rows[begin:end] - first_row), axis=0)
            values = to_host(rows.take(put(self._places), axis=1)).T
            self.values[:, begin:end] = np.where(np.isnan(values), np.nan, values)  # NaNs alike
