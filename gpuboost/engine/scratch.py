"""The arrays in which a tree is grown, allocated once for a run, on its device."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuboost.backends.layout import aligned, buckets_a_part, n_sites
from gpuboost.backends.protocol import Backend
from gpuboost.backends.structs import (
    Buckets,
    Gradient,
    Gradients,
    Histograms,
    Leaves,
    Nodes,
    Packed,
    Quantiles,
    Ring,
    Score,
    Search,
    Summary,
)
from gpuboost.engine.plan import Plan
from gpuboost.runtime.arithmetic import exp
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.threads import lazy

Allocate = Callable[[tuple[int, ...], type], Array]
RING = 32  # the most finished trees that wait on the device for the host
_KNEE = 4.0  # in Huber's deltas. A leaf runs off to its rows only if they outnumber 4 * l2
_FEW_FEATURES = 256  # with more, one block for each fills a GPU


class _RingArray(NamedTuple):
    name: str
    dtype: type
    shape: tuple[int, ...]
    its_bytes: slice  # of the ring's one allocation


class Scratch:
    def __init__(self, plan: Plan, zeros: Allocate) -> None:
        self.gradients = _gradients(plan, zeros)
        self.packed = _packed(plan, zeros, self.gradients.summary)
        self.nodes = _nodes(plan, zeros)
        self.buckets = _buckets(plan, zeros, self.nodes)
        self.search = _search(plan, zeros, self.nodes)
        self.histograms = _histograms(plan, zeros, self.nodes, self.search.features)
        self.leaves = _leaves(plan, zeros)
        self.quantiles = _quantiles(plan, zeros)
        self.projection = _projection(plan, zeros)
        self._ring_layout = _ring_layout(plan)
        self._ring_memory = zeros((self._ring_layout[-1].its_bytes.stop,), np.uint8)
        self._rate = plan.rate

    @lazy
    def ring(self) -> Ring:
        """Its arrays are views of one allocation, so that one download brings them all."""
        return self._ring_in(self._ring_memory)

    def ring_on_host(self, backend: Backend) -> Ring:
        return self._ring_in(backend.get(self._ring_memory))

    def _ring_in(self, memory: Array) -> Ring:
        arrays: dict[str, Array] = {}
        for name, dtype, shape, its_bytes in self._ring_layout:
            arrays[name] = memory[its_bytes].view(dtype).reshape(shape)
        size, n_sums = arrays["sums"].shape
        return Ring(**arrays, size=size, n_sums=n_sums, rate=self._rate)

    def fill_tables(self, plan: Plan, backend: Backend, loss_parameters: np.ndarray) -> None:
        """The small tables that stay as they are for the whole run."""
        shapes = [(one.n_bins, one.candidates, one.direction) for one in plan.layout.features]
        features = np.column_stack([plan.layout.candidate_starts, [*shapes, (0, 0, 0)]])
        self.search.features[...] = backend.put(features.astype(np.int32))
        self.search.noise[...] = backend.put(_noise(plan))
        self.nodes.parts[...] = backend.put(np.array(plan.parts, np.int64))
        self.quantiles.levels[...] = backend.put(loss_parameters)
        is_huber = plan.gradient == Gradient.HUBER
        self.leaves.knees[...] = backend.put(np.where(is_huber, _KNEE * loss_parameters, np.inf))


def _noise(plan: Plan) -> np.ndarray:
    """By tree: full while the model is coarse, and fading once trees * rate passes ln(rows)."""
    fade = np.cumprod(np.full(plan.n_trees, exp(-plan.rate)))
    room = plan.n_total_rows * np.where(fade < 1e-100, 0.0, fade)
    return room / (1 + room) * plan.random_strength


def _gradients(plan: Plan, zeros: Allocate) -> Gradients:
    by_slot = plan.n_outputs, plan.slots(len(plan.models))
    return Gradients(
        g=zeros(by_slot, np.float32),
        h=zeros(by_slot, np.float32),
        summary=zeros((len(Summary),), np.int64),
    )


def _packed(plan: Plan, zeros: Allocate, summary: Array) -> Packed:
    n_planes = 2 * plan.n_searched if plan.may_widen else plan.n_searched
    n_slots = plan.slots(plan.n_prefixes)
    return Packed(
        values=zeros((n_planes, n_slots), np.int32),
        summary=summary,
        n_slots=n_slots,
        n_searched=plan.n_searched,
        may_widen=plan.may_widen,
        signed_sketch=plan.signed_sketch,
        unit_hessians=plan.unit_hessians,
    )


def _nodes(plan: Plan, zeros: Allocate) -> Nodes:
    n_parts = len(plan.parts)
    leaf_type = np.uint8 if plan.depth <= 8 else np.uint16
    own_counts = zeros((n_parts * plan.n_leaves,), np.int32)
    return Nodes(
        splits=zeros((plan.n_leaves - 1, 3), np.int32),
        gains=zeros((plan.n_leaves - 1,), np.float64),
        leaves=zeros((plan.layout.n_permutations, plan.stride), leaf_type),
        parts=zeros((n_parts, 3), np.int64),
        own_counts=own_counts,
        counts=zeros((n_parts * plan.n_leaves,), np.int32) if plan.sharded else own_counts,
        cursors=zeros((n_parts * plan.n_leaves,), np.int32),
        tallies=zeros((plan.n_threads, n_parts, plan.n_leaves // 2), np.int32),
        n_parts=n_parts,
        n_rows=plan.n_rows,
        n_eval_rows=plan.n_eval_rows,
        depth=plan.depth,
        symmetric=plan.symmetric,
        subtracts=plan.subtracts,
        stride=plan.stride,
    )


def _most_buckets(nodes: Nodes) -> int:
    return nodes.n_parts * buckets_a_part(nodes, nodes.depth - 1)


def _buckets(plan: Plan, zeros: Allocate, nodes: Nodes) -> Buckets:
    n_entries = plan.slots(plan.n_prefixes)
    if plan.subtracts and not plan.sharded:  # most of one worker's rows can be in the smaller child
        n_entries = aligned(n_entries // 2)
    return Buckets(
        starts=zeros((_most_buckets(nodes) + 1,), np.int32),
        rows=zeros((n_entries,), np.int32),
        values=zeros((n_entries,), np.int32),
    )


def _search(plan: Plan, zeros: Allocate, nodes: Nodes) -> Search:
    n_features = len(plan.layout.features)
    most_ways = 8 if plan.symmetric and n_features <= _FEW_FEATURES else 1
    contenders = n_sites(nodes, plan.depth - 1), n_features, most_ways
    return Search(
        features=zeros((n_features + 1, 4), np.int32),
        discounts=zeros((n_features,), np.float64),
        constraints=zeros((n_features, plan.constraint_words), np.int64),
        noise=zeros((plan.n_trees,), np.float64),
        best=zeros(contenders, np.int32),
        scores=zeros((*contenders, len(Score)), np.float64),
        n_features=n_features,
        n_words=plan.constraint_words,
        most_ways=most_ways,
        constrained_outputs=plan.constrained_outputs,
        cosine=plan.cosine,
        l2=plan.l2,
        min_child_weight=plan.min_child_weight,
        min_split_gain=plan.min_split_gain,
    )


def _histograms(plan: Plan, zeros: Allocate, nodes: Nodes, features: Array) -> Histograms:
    width = aligned(max(band.n_candidates for band in plan.bands) + 1)  # one more for the totals
    n_nodes = plan.n_leaves // 2
    return Histograms(
        by_bin=zeros((_most_buckets(nodes), width, plan.n_searched, 2), np.int64),
        sums=zeros((nodes.n_parts, n_nodes, plan.n_searched, 2, width), np.int64),
        features=features,
        n_searched=plan.n_searched,
        n_nodes=n_nodes,
        width=width,
    )


def _leaves(plan: Plan, zeros: Allocate) -> Leaves:
    by_leaf = len(plan.models), plan.n_outputs, plan.n_leaves
    return Leaves(
        sums=zeros((len(plan.models), plan.n_outputs + 1, plan.n_leaves, 2), np.int64),
        steps=zeros(by_leaf, np.float64),
        masses=zeros(by_leaf, np.float64),
        increments=zeros(by_leaf, np.float32),
        weights=zeros((plan.n_leaves,), np.float64),
        knees=zeros((plan.n_outputs,), np.float64),
        n_leaves=plan.n_leaves,
        bits=plan.leaf_bits,
        l2=plan.l2,
        least_mass=plan.least_mass,
        max_step=plan.max_step,
    )


def _quantiles(plan: Plan, zeros: Allocate) -> Quantiles:
    selects = plan.gradient == Gradient.PINBALL
    n_models = len(plan.models) if selects else 0
    by_leaf = n_models, plan.n_outputs, plan.n_leaves
    return Quantiles(
        levels=zeros((plan.n_outputs,), np.float64),
        digits=zeros((*by_leaf, 256), np.int64),
        selection=zeros((*by_leaf, 2), np.int64),
        selects=selects,
    )


def _projection(plan: Plan, zeros: Allocate) -> Array:
    n_models = len(plan.models) if plan.constrained_outputs else 0
    return zeros((n_models, plan.n_outputs, 8 * plan.n_leaves), np.float64)


def _ring_layout(plan: Plan) -> list[_RingArray]:
    size = max(1, min(RING, (1 << 22) // (plan.n_leaves * plan.n_outputs)))
    arrays: list[tuple[str, type, tuple[int, ...]]] = [
        ("splits", np.int32, (size, plan.n_leaves - 1, 3)),
        ("gains", np.float64, (size, plan.n_leaves - 1)),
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


def scratch_bytes(plan: Plan) -> int:
    sizes = []

    def note(shape: tuple[int, ...], dtype: type) -> Array:
        sizes.append(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.empty(0, dtype)

    Scratch(plan, note)
    return sum(sizes)
