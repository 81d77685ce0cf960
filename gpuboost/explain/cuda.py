"""Computes SHAP values on a GPU, equal to the CPU's bit for bit. Launches `kernels/shap.cu`."""

import re
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from gpuboost.explain.shap import Explainer
from gpuboost.model.prediction.cuda import CudaPredictor
from gpuboost.runtime.cards import on_card, to_host
from gpuboost.runtime.declarations import Array
from gpuboost.tables.encoding import Batch
from gpuboost.tables.sources import Source

_SCRATCH_BYTES = 1 << 29  # for the rows in flight
_VISITS_A_LAUNCH = 1 << 32  # of a row to a node, so that a display's watchdog ends no kernel
_Struct = TypeVar("_Struct", bound=tuple)


def chosen_card(device: str | None, holder: int | None) -> int | None:
    """Return the GPU on which to compute SHAP values, or None for the CPU.

    `holder` is the GPU that holds the table, if any does.
    """
    if device is None:
        return holder
    found = re.fullmatch(r"cpu|cuda(?::(\d+))?", str(device).lower())
    if found is None:
        raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:N' or None; got {device!r}.")
    if found[0] == "cpu":
        return None
    index = int(found[1] or holder or 0)
    if holder not in (None, index):
        raise ValueError(f"X is on cuda:{holder}, but device={device!r}. Move one of them.")
    try:
        import cupy

        n_cards = cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(f"device={device!r} cannot be used: {error}") from None
    if index >= n_cards:
        raise RuntimeError(f"device={device!r} cannot be used: CUDA sees {n_cards} device(s).")
    return index


class CudaExplainer:
    """Holds an `Explainer`'s tables on one GPU, and computes SHAP values there."""

    def __init__(self, explainer: Explainer, predictor: CudaPredictor) -> None:
        self.explainer, self.predictor, self.gpu = explainer, predictor, predictor.gpu
        paths, tables = explainer.paths, explainer.tables
        with on_card(self.gpu.index):
            self.division = self._put(explainer.division)
            self.paths = self._put(paths) if tables is None else None
            self.tables = None if tables is None else self._put(tables)
        # What one thread keeps of a walk: the products, the sums below, and the tree's own values.
        n_stacked = (paths.most_depth + 1) * paths.most_points
        self._n_cells = 2 * n_stacked + paths.most_features if tables is None else 0

    def _put(self, struct: _Struct) -> _Struct:
        return type(struct)(*(self.gpu.put(one) if np.ndim(one) else one for one in struct))

    def by_column(self, source: Source) -> np.ndarray:
        """Return SHAP values on the host: (rows, columns + 1, outputs), with the base value
        last."""
        explainer = self.explainer
        out, begin = explainer.with_base(source.n_rows), 0
        with on_card(self.gpu.index):
            for batch in explainer.program.schema.batches(source):
                piece = out[begin : begin + batch.n_rows]
                for rows, bins, codes in self._row_ranges(batch):
                    values = to_host(self._explained(bins, codes))
                    piece[rows, explainer.columns] = values.transpose(2, 0, 1)
                begin += len(piece)
        return out

    def _row_ranges(self, batch: Batch) -> Iterator[tuple[slice, Array, Array]]:
        """Yield ranges of rows, each with its bins and codes on the GPU."""
        program, put = self.explainer.program, self.gpu.put
        n_values = self._n_cells + program.n_features + self.division.n_columns
        n_values *= program.n_outputs
        n_inputs = batch.numbers.shape[1] if _is_dense(batch) else 0
        row_bytes = 8 * (n_values + n_inputs) + program.tables.n_slots + 4 * program.tables.n_tables
        step = max(1, _SCRATCH_BYTES // row_bytes)
        for first in range(0, batch.n_rows, step):
            rows = slice(first, min(first + step, batch.n_rows))
            codes = put(batch.codes[:, rows])
            if _is_dense(batch):
                bins = self.predictor.bins(put(batch.numbers[rows]), codes)
            else:  # only the host bins text and sparse rows
                ranges = self.explainer.row_ranges(batch, rows.start, rows.stop, step)
                bins = put(np.hstack([its_bins for _, its_bins in ranges]))
            yield rows, bins, codes

    def _explained(self, bins: Array, codes: Array) -> Array:
        """Return the SHAP values of the columns that get any: (columns, outputs, rows)."""
        gpu, program, n_rows = self.gpu, self.explainer.program, bins.shape[1]
        layers = (program.n_outputs,)
        by_feature = gpu.cupy.zeros((program.n_features, *layers, n_rows), np.float64)
        if self.tables is not None:
            arguments = self.tables, len(program.trees), bins, n_rows, by_feature
            gpu.over("shap.look_up", n_rows, *arguments, layers=layers)
        else:
            scratch = gpu.empty((self._n_cells, *layers, n_rows), np.float64)
            for trees in self.explainer.tree_ranges(n_rows, _VISITS_A_LAUNCH):
                walked = self.paths, *trees, bins, n_rows, scratch, by_feature
                gpu.over("shap.walk_trees", n_rows, *walked, layers=layers)
        out = gpu.cupy.zeros((self.division.n_columns, *layers, n_rows), np.float64)
        divided = self.division, by_feature, bins, codes, n_rows, out
        gpu.over("shap.divide", n_rows, *divided, layers=layers)
        return out


def _is_dense(batch: Batch) -> bool:
    return not batch.terms and not hasattr(batch.numbers, "indptr")
