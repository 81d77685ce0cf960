"""Finished trees wait in a ring buffer on the device, so the host can fetch many at once."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.backends.protocol import Backend
from gpuboost.backends.structs import Ring
from gpuboost.engine.plan import Plan
from gpuboost.model.trees import NO_SPLIT, NodeTrees, SymmetricTrees, Trees
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import lazy

Allocate = Callable[[tuple[int, ...], type], Array]
RING = 32  # the most finished trees that wait on the device for the host
_RING_BYTES = 16 << 20


class _RingArray(NamedTuple):
    name: str
    dtype: type
    shape: tuple[int, ...]
    its_bytes: slice  # of the ring's one allocation


class RingMemory:
    """Owns the ring's arrays. They are views of one allocation, so one copy fetches them all."""

    def __init__(self, plan: Plan, zeros: Allocate) -> None:
        self._layout, self._rate = _layout(plan), plan.rate
        self._memory = zeros((self._layout[-1].its_bytes.stop,), np.uint8)

    @lazy
    def on_device(self) -> Ring:
        """The ring as the stages take it."""
        return self._ring_in(self._memory)

    def on_host(self, backend: Backend) -> Ring:
        """Return a copy of the ring on the host. This waits for the device."""
        return self._ring_in(backend.get(self._memory))

    def _ring_in(self, memory: Array) -> Ring:
        arrays: dict[str, Array] = {}
        for name, dtype, shape, its_bytes in self._layout:
            arrays[name] = memory[its_bytes].view(dtype).reshape(shape)
        size, n_sums = arrays["sums"].shape
        return Ring(**arrays, size=size, n_sums=n_sums, rate=self._rate)


def _layout(plan: Plan) -> list[_RingArray]:
    tree_bytes = plan.n_leaves * (32 + 4 * plan.n_outputs)
    size = max(1, min(RING, _RING_BYTES // tree_bytes))
    arrays: list[tuple[str, type, tuple[int, ...]]] = [
        ("splits", np.int32, (size, plan.n_leaves - 1, 3)),
        ("gains", np.float64, (size, plan.n_leaves - 1)),
        ("split_nodes", np.int32, (size, plan.n_leaves - 1)),
        ("n_splits", np.int32, (size,)),
        ("values", np.float32, (size, plan.n_leaves, plan.n_outputs)),
        ("weights", np.float64, (size, plan.n_leaves)),
        ("sums", np.int64, (size, plan.n_metric_sums)),
    ]
    layout, start = [], 0
    for name, dtype, shape in arrays:
        n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        layout.append(_RingArray(name, dtype, shape, slice(start, start + n_bytes)))
        start += aligned(n_bytes)
    return layout


def read_trees(plan: Plan, ring: Ring, places: np.ndarray) -> Trees:
    """Return the trees at some places of a ring that is on the host."""
    if not plan.symmetric:
        return _breadth_first(ring, places)
    firsts = np.ix_(places, (1 << np.arange(plan.depth)) - 1)  # the first split of each level
    splits = ring.splits[firsts]
    low, high = splits[..., 1].astype(np.uint8), splits[..., 2].astype(np.uint8)
    gains, values, weights = ring.gains[firsts], ring.values[places], ring.weights[places]
    return SymmetricTrees(splits[..., 0], low, high, gains, values, weights)


def _breadth_first(ring: Ring, places: np.ndarray) -> NodeTrees:
    """Return the trees with their nodes in breadth-first order, walking all at once."""
    n_splits = ring.n_splits[places]
    tree, split = np.nonzero(np.arange(n_splits.max()) < n_splits[:, None])
    split_of = np.full((len(places), 2 * n_splits.max() + 1), -1)  # by tree and node
    split_of[tree, ring.split_nodes[places[tree], split]] = split
    tree = np.arange(len(places))
    node = leaf = np.zeros(len(places), np.int64)
    by_depth = []
    while len(tree):
        split = split_of[tree, node]
        by_depth.append((tree, split, leaf))
        inner = split >= 0
        tree, made = np.repeat(tree[inner], 2), split[inner]
        node = np.column_stack([2 * made + 1, 2 * made + 2]).ravel()
        leaf = np.column_stack([leaf[inner], made + 1]).ravel()
    tree, split, leaf = (np.concatenate(arrays) for arrays in zip(*by_depth, strict=True))
    order = np.argsort(tree, kind="stable")
    place, split, leaf = places[tree[order]], split[order], leaf[order]
    is_leaf = split < 0
    splits = np.where(is_leaf[:, None], (NO_SPLIT, 0, 255), ring.splits[place, split])
    return NodeTrees(
        starts=np.cumsum(np.append(0, 2 * n_splits + 1)),
        feature=splits[:, 0].astype(np.int32),
        low=splits[:, 1].astype(np.uint8),
        high=splits[:, 2].astype(np.uint8),
        gain=np.where(is_leaf, 0.0, ring.gains[place, split]),
        values=ring.values[place[is_leaf], leaf[is_leaf]],
        weights=ring.weights[place[is_leaf], leaf[is_leaf]],
    )
