"""The arrays in which a tree is grown, allocated once for a run, on its device."""

import math

import numpy as np

from gpuboost.backends.frontier import Frontier, Node
from gpuboost.backends.layout import aligned, level_buckets
from gpuboost.backends.protocol import Backend
from gpuboost.backends.structs import (
    LEAF_SCRATCH,
    Bucket,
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
from gpuboost.engine.ring import Allocate, RingMemory
from gpuboost.runtime.arithmetic import exp
from gpuboost.runtime.declarations import Array

_KNEE = 4.0  # in Huber's deltas. A leaf runs off to its rows only if they outnumber 4 * l2
_FEW_FEATURES = 256  # with more, one block for each fills a GPU


class Scratch:
    def __init__(self, plan: Plan, zeros: Allocate) -> None:
        self.gradients = _gradients(plan, zeros)
        self.packed = _packed(plan, zeros, self.gradients.summary)
        self.nodes = _nodes(plan, zeros)
        self.frontier = _frontier(plan, zeros)
        self.buckets = _buckets(plan, zeros, self.nodes, self.frontier)
        self.search = _search(plan, zeros)
        self.histograms = _histograms(plan, zeros, self.buckets, self.search.features)
        self.leaves = _leaves(plan, zeros)
        self.quantiles = _quantiles(plan, zeros)
        self.ring_memory = RingMemory(plan, zeros)

    @property
    def ring(self) -> Ring:
        return self.ring_memory.on_device

    def fill_tables(self, plan: Plan, backend: Backend, loss_parameters: np.ndarray) -> None:
        """The small tables that stay as they are for the whole run."""
        shapes = [(one.n_bins, one.candidates, one.direction) for one in plan.layout.features]
        features = np.column_stack([plan.layout.candidate_starts, [*shapes, (0, 0, 0)]])
        self.search.features[...] = backend.put(features.astype(np.int32))
        self.search.noise[...] = backend.put(_noise(plan))
        self.nodes.parts[...] = backend.put(np.array(plan.parts, np.int64))
        if plan.symmetric:
            leaves = np.concatenate([np.arange(size) for size in plan.wave_sizes])
            backend.overwrite(self.nodes.split_leaves, leaves.astype(np.int32))
            backend.overwrite(
                self.nodes.wave_starts, np.cumsum([0, *plan.wave_sizes], dtype=np.int32)
            )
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
    n_parts, n_splits = len(plan.parts), plan.n_leaves - 1
    leaf_type = np.uint8 if plan.symmetric and plan.depth <= 8 else np.uint16
    n_counted = plan.n_leaves if plan.symmetric else 2  # other trees count in their frontier
    own_counts = zeros((n_parts * n_counted,), np.int32)
    return Nodes(
        splits=zeros((n_splits, 3), np.int32),
        gains=zeros((n_splits,), np.float64),
        split_leaves=zeros((n_splits,), np.int32),
        split_nodes=zeros((n_splits,), np.int32),
        wave_starts=zeros((len(plan.wave_sizes) + 1,), np.int32),
        leaves=zeros((plan.layout.n_permutations, plan.stride), leaf_type),
        parts=zeros((n_parts, 3), np.int64),
        own_counts=own_counts,
        counts=zeros((n_parts * n_counted,), np.int32) if plan.sharded else own_counts,
        cursors=zeros((n_parts * n_counted,), np.int32),
        tallies=zeros((plan.n_threads, n_parts, n_counted // 2), np.int32),
        n_parts=n_parts,
        n_rows=plan.n_rows,
        n_total_rows=plan.n_total_rows,
        n_eval_rows=plan.n_eval_rows,
        n_waves=len(plan.wave_sizes),
        most_leaves=plan.n_leaves,
        symmetric=plan.symmetric,
        subtracts=plan.subtracts,
        stride=plan.stride,
    )


def _frontier(plan: Plan, zeros: Allocate) -> Frontier:
    """A symmetric tree has an empty one."""
    n_parts = len(plan.parts)
    n_splits = n_nodes = n_slots = n_starts = 0
    if not plan.symmetric:
        n_splits, n_nodes = plan.n_leaves - 1, 2 * plan.n_leaves - 1
        n_slots, n_starts = plan.slots(plan.n_prefixes), max(plan.wave_sizes) * n_parts + 1
    own_counts = zeros((n_splits, n_parts, 2), np.int32)
    return Frontier(
        table=zeros((n_nodes, len(Node._fields)), np.int32),
        gains=zeros((n_nodes,), np.float64),
        priorities=zeros((n_nodes,), np.int32),
        order=zeros((2 * n_slots,), np.int32),
        begins=zeros((n_splits, n_parts), np.int32),
        own_counts=own_counts,
        counts=zeros((n_splits, n_parts, 2), np.int32) if plan.sharded else own_counts,
        starts=zeros((n_starts,), np.int32),
        n_used=zeros((1,), np.int32),
        n_slots=n_slots,
        n_kept=plan.n_kept,
        least_kept_rows=plan.least_kept_rows,
        max_depth=plan.depth,
        least_rows=max(2, min(2 * plan.min_samples_leaf - 1, plan.n_total_rows + 1)),
    )


def _buckets(plan: Plan, zeros: Allocate, nodes: Nodes, frontier: Frontier) -> Buckets:
    if plan.symmetric:
        most, n_entries = level_buckets(nodes, plan.depth - 1), plan.slots(plan.n_prefixes)
        if plan.subtracts and not plan.sharded:  # a worker may hold mostly the smaller child
            n_entries = aligned(n_entries // 2)
        rows = zeros((n_entries,), np.int32)
    else:
        most, n_entries, rows = 2 * plan.splits_a_batch, 0, frontier.order
    return Buckets(
        starts=zeros((nodes.n_parts * most + 1,), np.int32),
        rows=rows,
        values=zeros((n_entries,), np.int32),
        table=zeros((0 if plan.symmetric else most, len(Bucket._fields)), np.int32),
        firsts=zeros((0 if plan.symmetric else nodes.n_parts * most,), np.int32),
        n_built=zeros((1,), np.int32),
        most=most,
    )


def _search(plan: Plan, zeros: Allocate) -> Search:
    n_features = len(plan.layout.features)
    most_ways = 8 if plan.symmetric and n_features <= _FEW_FEATURES else 1
    contenders = 1 if plan.symmetric else 2 * plan.splits_a_batch, n_features, most_ways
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
        l1=plan.l1,
        l2=plan.l2,
        min_child_weight=plan.min_child_weight,
        min_samples_leaf=plan.min_samples_leaf,
        min_split_gain=plan.min_split_gain,
    )


def _histograms(plan: Plan, zeros: Allocate, buckets: Buckets, features: Array) -> Histograms:
    width = aligned(max(band.n_candidates for band in plan.bands) + 1)  # one more for the totals
    bin_width = aligned(max(band.n_candidates + band.n_codes for band in plan.bands) + 1)
    n_parts = len(plan.parts)
    n_slots = plan.n_leaves // 2 if plan.symmetric else plan.n_kept + buckets.most
    return Histograms(
        by_bin=zeros((n_parts * buckets.most, bin_width, plan.n_searched, 2), np.int64),
        sums=zeros((n_parts, n_slots, plan.n_searched, 2, width), np.int64),
        features=features,
        n_searched=plan.n_searched,
        n_slots=n_slots,
        width=width,
        bin_width=bin_width,
    )


def _leaves(plan: Plan, zeros: Allocate) -> Leaves:
    by_leaf = len(plan.models), plan.n_outputs, plan.n_leaves
    n_scratch = LEAF_SCRATCH if plan.to_parent or plan.constrained_outputs else 0
    counts_rows = plan.symmetric and plan.min_samples_leaf > 1
    return Leaves(
        sums=zeros((len(plan.models), plan.n_outputs + 1, plan.n_leaves, 2), np.int64),
        steps=zeros(by_leaf, np.float64),
        priors=zeros(by_leaf, np.float64),
        masses=zeros(by_leaf, np.float64),
        increments=zeros(by_leaf, np.float32),
        weights=zeros((plan.n_leaves,), np.float64),
        knees=zeros((plan.n_outputs,), np.float64),
        scratch=zeros((len(plan.models), plan.n_outputs, n_scratch, plan.n_leaves), np.float64),
        n_leaves=plan.n_leaves,
        bits=plan.leaf_bits,
        to_parent=plan.to_parent,
        l1=plan.l1,
        l2=plan.l2,
        least_mass=plan.least_mass,
        least_weight=plan.min_samples_leaf - 0.5 if counts_rows else 0.0,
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


def scratch_bytes(plan: Plan) -> int:
    sizes = []

    def note(shape: tuple[int, ...], dtype: type) -> Array:
        sizes.append(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.empty(0, dtype)

    Scratch(plan, note)
    return sum(sizes)
