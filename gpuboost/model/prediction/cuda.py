"""Prediction for rows that are already on a GPU. Launches `kernels/predict.cu`."""

import numpy as np

from gpuboost.model.links import Link, width_after
from gpuboost.model.prediction.device_array import prediction_type
from gpuboost.model.program import FeatureTables, PackedNodes, Program
from gpuboost.runtime.cards import on_card, to_host
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher
from gpuboost.tables.sources import Source

_SCRATCH_BYTES = 1 << 28  # for the bins and table entries of the rows in flight


class CudaPredictor:
    """Holds a model's program on one GPU, and predicts for rows that are there."""

    def __init__(self, program: Program, device: int) -> None:
        self.ensemble, self.program = program.ensemble, program
        self.gpu = Launcher(device)
        self.prediction = prediction_type(self.gpu.cupy.ndarray)
        with on_card(device):
            put = self.gpu.put
            members: list = [one if isinstance(one, int) else put(one) for one in program.tables]
            self.tables = FeatureTables(*members)
            self.forest = PackedNodes(*map(put, program.nodes))

    def raw(self, source: Source, offset: np.ndarray | None) -> Array:
        """Return the raw outputs, of shape (rows, outputs), as an array on the GPU."""
        gpu, ensemble = self.gpu, self.ensemble
        step = max(1, _SCRATCH_BYTES // (self.tables.n_slots + 4 * self.tables.n_tables))
        with on_card(gpu.index):
            raw = gpu.cupy.empty((source.n_rows, len(ensemble.bias)), np.float64)
            begin = 0
            for numbers, codes, _ in ensemble.schema.batches(source):
                out = raw[begin : begin + len(numbers)]
                out[...] = gpu.put(ensemble.start(codes) if ensemble.shifts else ensemble.bias)
                for first in range(0, len(numbers), step):
                    rows = slice(first, first + step)
                    self._add_trees(numbers[rows], gpu.put(codes[:, rows]), out[rows])
                begin += len(numbers)
            if offset is not None:
                raw = raw + gpu.put(offset)
            # X may be another library's, which would reuse its memory from a stream of its own.
            gpu.cupy.cuda.get_current_stream().synchronize()
            return raw.view(type=self.prediction)

    def bins(self, numbers: Array, codes: Array) -> Array:
        """Return the (slots, rows) bins for numbers and codes that are on the current GPU."""
        gpu, n_rows = self.gpu, len(numbers)
        entries = gpu.cupy.empty((self.tables.n_tables, n_rows), np.int32)
        bins = gpu.cupy.zeros((self.tables.n_slots, n_rows), np.uint8)
        rows = numbers, numbers.shape[1], codes, n_rows, entries, bins
        gpu.over("predict.run_steps", n_rows, self.tables, len(self.tables.steps), *rows)
        return bins

    def _add_trees(self, numbers: Array, codes: Array, raw: Array) -> None:
        n_trees, bins = len(self.program.trees), self.bins(numbers, codes)
        self.gpu.over("predict.add_trees", len(raw), self.forest, n_trees, bins, *raw.shape, raw)

    def link(self, raw: Array) -> Array:
        """Apply the model's link to (rows, outputs) on the GPU."""
        link = self.ensemble.link
        if link == Link.IDENTITY:
            return raw
        with on_card(self.gpu.index):
            out = self.gpu.cupy.empty((len(raw), width_after(link, raw.shape[1])), np.float64)
            self.gpu.over("predict.apply_link", len(raw), link, raw, *raw.shape, out.shape[1], out)
            return out.view(type=self.prediction)

    def labels(self, probabilities: Array) -> Array:
        """Return the predicted labels.

        They stay on the GPU only if they are numbers, since a GPU array cannot hold text.
        """
        classes = self.ensemble.classes
        assert classes is not None
        with on_card(self.gpu.index):
            if self.ensemble.link == Link.MULTILABEL:
                return (probabilities > 0.5).astype(classes.dtype).view(type=self.prediction)
            chosen = probabilities.argmax(axis=1)
            if classes.dtype.kind not in "biuf":
                return classes[to_host(chosen)]
            return self.gpu.put(classes)[chosen].view(type=self.prediction)
