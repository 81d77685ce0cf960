"""A back end that runs each stage twice, on the GPU and on the CPU, and compares every array."""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

import numpy as np

from gpuboost.backends.cpu import CpuBackend
from gpuboost.backends.cuda import CudaBackend
from gpuboost.backends.cuda.score import ways_at
from gpuboost.backends.frontier import Frontier, Node, batch_nodes, row_range
from gpuboost.backends.layout import buckets_at_depth
from gpuboost.backends.protocol import Levels
from gpuboost.backends.structs import Buckets, FixedPointGradients, Nodes, Score, SplitSearch

_OWN = {"name", "n_threads", "session", "free_bytes", "zeros", "put", "get", "overwrite"}
_ON_HOST = {"sample_rows": 1}  # the one argument that a stage takes from the host
_SCRATCH = {"cursors", "tallies", "scratch"}  # of one side only


class Lockstep:
    """Training sees the CPU back end. Each stage also runs on the GPU, on copies of its arrays."""

    def __init__(self):
        self.cpu, self.gpu = CpuBackend(1), CudaBackend(0)
        self.calls = Counter()
        self.saw_30_bits = False
        self.batch_rows = self.gpu.batch_rows
        self.empty = self.cpu.zeros  # so that entries which no stage writes are equal

    def repeatable(self, work):
        return work

    def __getattr__(self, name):
        if name in _OWN:
            return getattr(self.cpu, name)
        if not hasattr(self.gpu, name):  # so the CPU grows its trees stage by stage too
            raise AttributeError(name)
        return lambda *args: self._twice(name, args)

    def _twice(self, name, args):
        self.calls[name] += 1
        copies = {}  # by id, so that an array which is passed twice stays one array

        def uploaded(value):
            if isinstance(value, tuple) and hasattr(value, "_fields"):
                return type(value)(*map(uploaded, value))
            if isinstance(value, np.ndarray) and id(value) not in copies:
                copies[id(value)] = self.gpu.put(value)
            return copies.get(id(value), value)

        mirrored = [arg if i == _ON_HOST.get(name) else uploaded(arg) for i, arg in enumerate(args)]
        theirs, ours = getattr(self.gpu, name)(*mirrored), getattr(self.cpu, name)(*args)
        for gpu, cpu in [(theirs, ours), *zip(mirrored, args, strict=True)]:
            gpu, cpu = (_comparable(_on_host(side), name, args) for side in (gpu, cpu))
            _assert_same(gpu, cpu, f"{type(cpu).__name__} after {name}")
            if isinstance(cpu, FixedPointGradients):
                self.saw_30_bits |= bool(cpu.values[cpu.n_searched :].any())
        return ours


def _on_host(value):
    if isinstance(value, tuple):
        fields = [*map(_on_host, value)]
        return type(value)(*fields) if hasattr(value, "_fields") else tuple(fields)
    return value.get() if hasattr(value, "__dlpack_device__") and hasattr(value, "get") else value


def _comparable(value, stage, args):
    """Without what the two sides are free to do differently."""
    if isinstance(value, Nodes) and stage == "partition":  # `route` sets the evaluation rows
        return value._replace(leaves=value.leaves[:, : value.n_rows])
    if isinstance(value, Levels) and value.keys is not None:
        keys = value.keys[: value.n_keys[0]]
        if stage == "number_levels":  # in any order
            return keys[value.ids], np.sort(keys), value.capacity, value.n_groupings
        return value._replace(keys=keys)
    if isinstance(value, Frontier) and stage == "split_rows":
        return _sorted_children(value, args[1], args[3])
    if isinstance(value, Buckets) and stage != "open_nodes":
        return _sorted_buckets(value, args[0], args[3]) if stage == "fill_buckets" else None
    if isinstance(value, SplitSearch):
        return _best_by_feature(value, args) if stage == "score" else None
    return value


def _sorted_buckets(buckets, nodes, depth):
    starts = buckets.starts[: nodes.n_segments * buckets_at_depth(nodes, depth) + 1]
    rows, values = buckets.rows[: starts[-1]], buckets.values[: starts[-1]]
    order = np.lexsort((rows, np.repeat(np.arange(len(starts) - 1), np.diff(starts))))
    return starts, rows[order], values[order]


def _sorted_children(frontier, nodes, wave):
    order = frontier.order.copy()
    for node in range(2 * nodes.wave_starts[wave] + 1, 2 * nodes.wave_starts[wave + 1] + 1):
        half = order.reshape(2, -1)[Node(*frontier.table[node]).depth % 2]
        for segment in range(nodes.n_segments):
            begin, count = row_range(nodes, frontier, node, segment)
            half[begin : begin + count].sort()
    return frontier._replace(order=order)


def _best_by_feature(search, args):
    """A GPU may leave several contenders for a feature. The CPU leaves the best, in each place."""
    nodes, node_batch, batch = args[2], args[6], args[7]
    first, end = (0, 1) if nodes.symmetric else batch_nodes(nodes, node_batch)
    ways = ways_at(search, nodes, node_batch.wave)
    scored = np.s_[: end - first, batch.begin : batch.end, :ways]
    best, scores = search.best[scored], search.scores[scored]
    if search.best is args[0].best:
        best[...], scores[...] = best[..., :1], scores[..., :1, :]
    scores = np.where(best[..., None] < 0, -np.inf, scores)
    first = np.lexsort((best, -scores[..., Score.VALUE]))[..., :1]
    return np.take_along_axis(best, first, -1), np.take_along_axis(scores, first[..., None], -2)


def _assert_same(theirs, ours, what):
    if isinstance(ours, tuple):
        names = getattr(ours, "_fields", range(len(ours)))
        for name, gpu, cpu in zip(names, theirs, ours, strict=True):
            if name not in _SCRATCH:
                _assert_same(gpu, cpu, f"{name} of {what}")
    elif isinstance(ours, np.ndarray) and (
        theirs.dtype != ours.dtype or theirs.tobytes() != ours.tobytes()
    ):
        np.testing.assert_array_equal(theirs, ours, what, strict=True)


@contextmanager
def in_lockstep():
    backend = Lockstep()
    with mock.patch("gpuboost.estimators.base.choose_backend", return_value=backend):
        yield backend
