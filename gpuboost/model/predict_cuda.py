"""Prediction for rows that are already on a GPU. Launches `kernels/predict.cu`."""

from typing import Any

import numpy as np

from gpuboost.data.sources import Source
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.links import Link, width_after
from gpuboost.model.program import Program, pack_nodes
from gpuboost.runtime.launcher import Launcher

_SCRATCH_BYTES = 1 << 28  # for the bins and table entries of the rows in flight


class CudaPredictor:
    def __init__(self, ensemble: Ensemble, program: Program, device: int) -> None:
        self.ensemble, self.program, self.gpu = ensemble, program, Launcher(device)
        with self.gpu.device:
            self.steps, *self.tables = map(self.gpu.put, program[:5])
            self.forest = [
                *map(self.gpu.put, pack_nodes(ensemble.trees.nodes)),
                len(ensemble.trees),
            ]

    def raw(self, source: Source, offset: np.ndarray | None) -> Any:
        gpu, ensemble = self.gpu, self.ensemble
        step = max(1, _SCRATCH_BYTES // (self.program.n_slots + 4 * self.program.n_tables))
        with gpu.device:
            raw, begin = gpu.cupy.empty((source.n_rows, len(ensemble.bias)), np.float64), 0
            for numbers, codes in ensemble.schema.batches(source):
                out = raw[begin : begin + len(numbers)]
                out[...] = gpu.put(ensemble.start(codes) if ensemble.shifts else ensemble.bias)
                for first in range(0, len(numbers), step):
                    rows = slice(first, first + step)
                    self._add_trees(numbers[rows], gpu.put(codes[:, rows]), out[rows])
                begin += len(numbers)
            return raw if offset is None else raw + gpu.put(offset)

    def _add_trees(self, numbers: Any, codes: Any, raw: Any) -> None:
        gpu, n = self.gpu, len(raw)
        entries = gpu.cupy.empty((self.program.n_tables, n), np.int32)
        bins = gpu.cupy.zeros((self.program.n_slots, n), np.uint8)
        rows = numbers, numbers.shape[1], codes, n, entries, bins
        gpu.over("predict.run_steps", n, self.steps, len(self.steps), *self.tables, *rows)
        gpu.over("predict.add_trees", n, *self.forest, bins, *raw.shape, raw)

    def link(self, raw: Any) -> Any:
        link = self.ensemble.link
        if link == Link.IDENTITY:
            return raw
        with self.gpu.device:
            out = self.gpu.cupy.empty((len(raw), width_after(link, raw.shape[1])), np.float64)
            self.gpu.over("predict.apply_link", len(raw), link, raw, *raw.shape, out.shape[1], out)
            return out

    def labels(self, probabilities: Any) -> Any:
        """On the device if the labels are numbers; a GPU array cannot hold text."""
        classes = self.ensemble.classes
        assert classes is not None
        with self.gpu.device:
            if self.ensemble.link == Link.MULTILABEL:
                return (probabilities > 0.5).astype(classes.dtype)
            chosen = probabilities.argmax(axis=1)
            return (
                self.gpu.put(classes)[chosen]
                if classes.dtype.kind in "biuf"
                else classes[chosen.get()]
            )
