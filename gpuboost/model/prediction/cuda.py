"""Prediction for rows that are already on a GPU. Launches `kernels/predict.cu`."""

import numpy as np

from gpuboost.model.ensemble import Ensemble
from gpuboost.model.links import Link, width_after
from gpuboost.model.prediction.device_array import prediction_type
from gpuboost.model.prediction.program import PackedNodes, Program, pack_nodes
from gpuboost.runtime.cards import on_card, to_host
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher
from gpuboost.tables.sources import Source

_SCRATCH_BYTES = 1 << 28  # for the bins and table entries of the rows in flight


class CudaPredictor:
    def __init__(self, ensemble: Ensemble, program: Program, device: int) -> None:
        self.ensemble, self.program = ensemble, program
        self.gpu = Launcher(device)
        self.prediction = prediction_type(self.gpu.cupy.ndarray)
        with on_card(device):
            put = self.gpu.put
            self.its_program = Program(*(put(one) if np.ndim(one) else one for one in program))  # type: ignore[arg-type]
            self.forest = PackedNodes(*map(put, pack_nodes(ensemble.trees.nodes)))

    def raw(self, source: Source, offset: np.ndarray | None) -> Array:
        gpu, ensemble = self.gpu, self.ensemble
        step = max(1, _SCRATCH_BYTES // (self.program.n_slots + 4 * self.program.n_tables))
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

    def _add_trees(self, numbers: Array, codes: Array, raw: Array) -> None:
        gpu = self.gpu
        n_rows, n_outputs = raw.shape
        entries = gpu.cupy.empty((self.program.n_tables, n_rows), np.int32)
        bins = gpu.cupy.zeros((self.program.n_slots, n_rows), np.uint8)
        rows = numbers, numbers.shape[1], codes, n_rows, entries, bins
        gpu.over("predict.run_steps", n_rows, self.its_program, len(self.program.steps), *rows)
        n_trees = len(self.ensemble.trees)
        gpu.over("predict.add_trees", n_rows, self.forest, n_trees, bins, n_rows, n_outputs, raw)

    def link(self, raw: Array) -> Array:
        link = self.ensemble.link
        if link == Link.IDENTITY:
            return raw
        with on_card(self.gpu.index):
            out = self.gpu.cupy.empty((len(raw), width_after(link, raw.shape[1])), np.float64)
            self.gpu.over("predict.apply_link", len(raw), link, raw, *raw.shape, out.shape[1], out)
            return out.view(type=self.prediction)

    def labels(self, probabilities: Array) -> Array:
        """On the device if the labels are numbers; a GPU array cannot hold text."""
        classes = self.ensemble.classes
        assert classes is not None
        with on_card(self.gpu.index):
            if self.ensemble.link == Link.MULTILABEL:
                return (probabilities > 0.5).astype(classes.dtype).view(type=self.prediction)
            chosen = probabilities.argmax(axis=1)
            if classes.dtype.kind not in "biuf":
                return classes[to_host(chosen)]
            return self.gpu.put(classes)[chosen].view(type=self.prediction)
