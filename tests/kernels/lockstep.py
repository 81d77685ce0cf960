"""A back end that runs each stage twice, on the GPU and on the CPU, and compares every array."""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

import numpy as np

from gpuboost.backends.cpu import CpuBackend
from gpuboost.backends.cuda import CudaBackend
from gpuboost.backends.protocol import Measurement, Ordering
from gpuboost.backends.workspace import Workspace

# Scratch space of one side only, and the buckets, whose order is free.
_UNCOMPARED = {"tally", "bucket_cursors", "bucket_rows", "bucket_packed", "projection"}
_WRITTEN_BY_HOST = {
    *("columns", "view_columns", "features", "discounts", "constraints", "segments", "parts"),
    *("targets", "weights", "group_of", "group_starts", "group_scales", "loss_parameters", "noise"),
    *("raw", "eval_raw", "gradients", "hessians"),
}
_OWN = {"name", "session", "free_bytes", "zeros", "put", "get", "repeatable"}


class Lockstep:
    """Training sees the CPU back end; a mirror of its arrays lives on the GPU."""

    def __init__(self):
        self.cpu, self.gpu = CpuBackend(1), CudaBackend(0)
        self.calls = Counter()
        self.saw_wide = False
        self._workspace = self._mirror = None

    def __getattr__(self, name):
        if name in _OWN:
            return getattr(self.cpu, name)

        def stage(*args, **options):
            self.calls[name] += 1
            twice = self._on_workspace if isinstance(args[0], Workspace) else self._on_arrays
            return twice(name, *args, **options)

        return stage

    def _uploaded(self, value):
        if isinstance(value, Ordering | Measurement):
            return type(value)(*map(self._uploaded, value))
        return self.gpu.put(value) if isinstance(value, np.ndarray) else value

    def _on_arrays(self, name, *args):
        on_host = {"sample_rows": 1, "bin_rows": 3}.get(name)
        mirrored = [arg if i == on_host else self._uploaded(arg) for i, arg in enumerate(args)]
        theirs, ours = getattr(self.gpu, name)(*mirrored), getattr(self.cpu, name)(*args)
        results = zip(*(r if isinstance(r, tuple) else (r,) for r in (theirs, ours)), strict=True)
        for i, (gpu, cpu) in enumerate([*results, *zip(mirrored, args, strict=True)]):
            if isinstance(cpu, np.ndarray):
                _assert_same(gpu, cpu, f"array {i} of {name}")
        return ours

    def _on_workspace(self, name, ws, *args, **options):
        if ws is not self._workspace:
            self._workspace, self._mirror = ws, Workspace(ws.plan, self.gpu.zeros)
        mirror = self._mirror
        if name in ("fill_tiles", "gradients", "rank_gradients"):
            for array in _WRITTEN_BY_HOST:
                getattr(mirror, array)[...] = self.gpu.put(getattr(ws, array))
        getattr(self.gpu, name)(mirror, *map(self._uploaded, args), **options)
        getattr(self.cpu, name)(ws, *args, **options)
        for array, ours in vars(ws).items():
            if isinstance(ours, np.ndarray) and array not in _UNCOMPARED:
                rows = np.s_[:, : ws.plan.n_rows] if array == "leaves" and name != "route" else ...
                _assert_same(
                    getattr(mirror, array).get()[rows], ours[rows], f"{array} after {name}"
                )
        if name == "fill_buckets":
            _assert_same(*(_sorted_buckets(one, ws, *args) for one in (mirror, ws)), "the buckets")
        self.saw_wide |= bool(ws.packed[ws.plan.n_searched :].any())


def _host(array):
    return array if isinstance(array, np.ndarray) else array.get()


def _assert_same(theirs, ours, what):
    theirs = _host(theirs)
    if theirs.dtype != ours.dtype or theirs.tobytes() != ours.tobytes():
        np.testing.assert_array_equal(theirs, ours, what, strict=True)


def _sorted_buckets(side, ws, level):
    starts = ws.bucket_starts[: len(ws.plan.parts) * ws.plan.buckets_a_part(level) + 1]
    rows, packed = (_host(array)[: starts[-1]] for array in (side.bucket_rows, side.bucket_packed))
    order = np.lexsort((rows, np.repeat(np.arange(len(starts) - 1), np.diff(starts))))
    return np.stack([rows[order], packed[order]])


@contextmanager
def in_lockstep():
    backend = Lockstep()
    with mock.patch("gpuboost.training.fit.choose_backend", return_value=backend):
        yield backend
