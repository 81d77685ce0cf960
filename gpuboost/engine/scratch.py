"""These are the arrays in which a tree is grown. A run allocates them once, on its device."""

import math

import numpy as np

from gpuboost.backends.frontier import Frontier, Node
from gpuboost.backends.layout import aligned, buckets_at_depth
from gpuboost.backends.protocol import Backend
from gpuboost.backends.structs import (
    LEAF_SCRATCH,
    Bucket,
    Buckets,
    FixedPointGradients,
    Gradient,
    Gradients,
    Histograms,
    Leaves,
    Nodes,
    Quantiles,
    Ring,
    Score,
    SplitSearch,
    Summary,
)
from gpuboost.engine.plan import Plan
from gpuboost.engine.ring import Allocate, RingMemory
from gpuboost.runtime.arithmetic import exp
from gpuboost.runtime.declarations import Array

# With the Huber loss, the pull of l2 on a leaf stops growing at this many deltas from its prior. A
# far-off row pulls by one delta, so more than 4 * l2 such rows can still move the leaf all the way.
_KNEE = 4.0
_FEW_FEATURES = 256  # with more, one block for each fills a GPU


class Scratch:
    """Holds the structs that every tree overwrites. `zeros` allocates their arrays."""

    def __init__(self, plan: Plan, zeros: Allocate) -> None:
        self.gradients = _gradients(plan, zeros)
        self.quantized = _quantized(plan, zeros, self.gradients.summary)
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
        """Fill the small tables that stay the same for the whole run."""
        shapes = [(one.n_bins, one.split_kind, one.direction) for one in plan.layout.features]
        features = np.column_stack([plan.layout.candidate_starts, [*shapes, (0, 0, 0)]])
        self.search.features[...] = backend.put(features.astype(np.int32))
        self.search.noise[...] = backend.put(_noise(plan))
        self.nodes.segments[...] = backend.put(np.array(plan.segments, np.int64))
        if plan.symmetric:
            leaves = np.concatenate([np.arange(size) for size in plan.wave_sizes])
            backend.overwrite(self.nodes.split_leaves, leaves.astype(np.int32))
            wave_starts = np.cumsum([0, *plan.wave_sizes], dtype=np.int32)
            backend.overwrite(self.nodes.wave_starts, wave_starts)
        self.quantiles.alphas[...] = backend.put(loss_parameters)
        is_huber = plan.gradient == Gradient.HUBER
        self.leaves.knees[...] = backend.put(np.where(is_huber, _KNEE * loss_parameters, np.inf))


def _noise(plan: Plan) -> np.ndarray:
    """Return the strength of score noise by tree. It fades once trees * rate passes ln(rows)."""
    fade = np.cumprod(np.full(plan.n_trees, exp(-plan.rate)))
    room = plan.n_total_rows * np.where(fade < 1e-100, 0.0, fade)
    return room / (1 + room) * plan.random_strength


def _gradients(plan: Plan, zeros: Allocate) -> Gradients:
    by_position = plan.n_outputs, plan.n_positions(len(plan.models))
    return Gradients(
        g=zeros(by_position, np.float32),
        h=zeros(by_position, np.float32),
        summary=zeros((len(Summary),), np.int64),
    )


def _quantized(plan: Plan, zeros: Allocate, summary: Array) -> FixedPointGradients:
    n_channels = 2 * plan.n_searched if plan.may_need_30_bits else plan.n_searched
    n_positions = plan.n_positions(plan.n_prefixes)
    return FixedPointGradients(
        values=zeros((n_channels, n_positions), np.int32),
        summary=summary,
        n_positions=n_positions,
        n_searched=plan.n_searched,
        may_need_30_bits=plan.may_need_30_bits,
        signed_sketch=plan.signed_sketch,
        unit_hessians=plan.unit_hessians,
    )


def _nodes(plan: Plan, zeros: Allocate) -> Nodes:
    n_segments, n_splits = len(plan.segments), plan.n_leaves - 1
    leaf_type = np.uint8 if plan.symmetric and plan.depth <= 8 else np.uint16
    n_counted = plan.n_leaves if plan.symmetric else 2  # other trees count in their frontier
    own_counts = zeros((n_segments * n_counted,), np.int32)
    return Nodes(
        splits=zeros((n_splits, 3), np.int32),
        gains=zeros((n_splits,), np.float64),
        split_leaves=zeros((n_splits,), np.int32),
        split_nodes=zeros((n_splits,), np.int32),
        wave_starts=zeros((len(plan.wave_sizes) + 1,), np.int32),
        leaves=zeros((plan.layout.n_permutations, plan.stride), leaf_type),
        segments=zeros((n_segments, 3), np.int64),
        own_counts=own_counts,
        counts=zeros((n_segments * n_counted,), np.int32) if plan.sharded else own_counts,
        cursors=zeros((n_segments * n_counted,), np.int32),
        tallies=zeros((plan.n_threads, n_segments, n_counted // 2), np.int32),
        n_segments=n_segments,
        n_rows=plan.n_rows,
        n_total_rows=plan.n_total_rows,
        n_eval_rows=plan.n_eval_rows,
        n_waves=len(plan.wave_sizes),
        most_leaves=plan.n_leaves,
        symmetric=plan.symmetric,
        subtracts=plan.histograms.subtracts,
        stride=plan.stride,
    )


def _frontier(plan: Plan, zeros: Allocate) -> Frontier:
    """Allocate the frontier, which is empty for a symmetric tree."""
    n_segments = len(plan.segments)
    n_splits = n_nodes = n_positions = n_starts = 0
    if not plan.symmetric:
        n_splits, n_nodes = plan.n_leaves - 1, 2 * plan.n_leaves - 1
        n_positions = plan.n_positions(plan.n_prefixes)
        n_starts = max(plan.wave_sizes) * n_segments + 1
    own_counts = zeros((n_splits, n_segments, 2), np.int32)
    return Frontier(
        table=zeros((n_nodes, len(Node._fields)), np.int32),
        gains=zeros((n_nodes,), np.float64),
        priorities=zeros((n_nodes,), np.int32),
        order=zeros((2 * n_positions,), np.int32),
        begins=zeros((n_splits, n_segments), np.int32),
        own_counts=own_counts,
        counts=zeros((n_splits, n_segments, 2), np.int32) if plan.sharded else own_counts,
        starts=zeros((n_starts,), np.int32),
        n_used=zeros((1,), np.int32),
        n_positions=n_positions,
        n_kept=plan.histograms.n_kept,
        least_kept_rows=plan.histograms.least_kept_rows,
        max_depth=plan.depth,
        least_rows=max(2, min(2 * plan.min_samples_leaf - 1, plan.n_total_rows + 1)),
    )


def _buckets(plan: Plan, zeros: Allocate, nodes: Nodes, frontier: Frontier) -> Buckets:
    if plan.symmetric:
        most, n_entries = buckets_at_depth(nodes, plan.depth - 1), plan.n_positions(plan.n_prefixes)
        # A worker may hold mostly the smaller child.
        if plan.histograms.subtracts and not plan.sharded:
            n_entries = aligned(n_entries // 2)
        rows = zeros((n_entries,), np.int32)
    else:
        most, n_entries, rows = 2 * plan.histograms.splits_a_batch, 0, frontier.order
    return Buckets(
        starts=zeros((nodes.n_segments * most + 1,), np.int32),
        rows=rows,
        values=zeros((n_entries,), np.int32),
        table=zeros((0 if plan.symmetric else most, len(Bucket._fields)), np.int32),
        firsts=zeros((0 if plan.symmetric else nodes.n_segments * most,), np.int32),
        n_built=zeros((1,), np.int32),
        most=most,
    )


def _search(plan: Plan, zeros: Allocate) -> SplitSearch:
    n_features = len(plan.layout.features)
    most_ways = 8 if plan.symmetric and n_features <= _FEW_FEATURES else 1
    contenders = 1 if plan.symmetric else 2 * plan.histograms.splits_a_batch, n_features, most_ways
    return SplitSearch(
        features=zeros((n_features + 1, 4), np.int32),
        gain_multipliers=zeros((n_features,), np.float64),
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
    # One more for the totals.
    batches, n_segments = plan.histograms.feature_batches, len(plan.segments)
    width = aligned(max(batch.n_candidates for batch in batches) + 1)  # one more for the totals
    bin_width = aligned(max(batch.n_candidates + batch.n_codes for batch in batches) + 1)
    n_buffers = plan.n_leaves // 2 if plan.symmetric else plan.histograms.n_kept + buckets.most
    return Histograms(
        by_bin=zeros((n_segments * buckets.most, bin_width, plan.n_searched, 2), np.int64),
        sums=zeros((n_segments, n_buffers, plan.n_searched, 2, width), np.int64),
        features=features,
        n_searched=plan.n_searched,
        n_buffers=n_buffers,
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
        alphas=zeros((plan.n_outputs,), np.float64),
        digits=zeros((*by_leaf, 256), np.int64),
        selection=zeros((*by_leaf, 2), np.int64),
        selects=selects,
    )


def scratch_bytes(plan: Plan) -> int:
    """Return the memory that a `Scratch` would take, without allocating it."""
    sizes = []

    def note(shape: tuple[int, ...], dtype: type) -> Array:
        sizes.append(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.empty(0, dtype)

    Scratch(plan, note)
    return sum(sizes)
