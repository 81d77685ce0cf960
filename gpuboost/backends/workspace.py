"""The arrays of a fit, allocated once, on the device of the back end."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.backends.codes import Gradient, State
from gpuboost.backends.plan import Plan, aligned

Array = Any  # a NumPy array for the CPU back end, a CuPy array for the CUDA one
Allocate = Callable[[tuple[int, ...], Any], Array]
RING = 32  # the most finished trees that wait on the device for the host


class Workspace:
    """N counts training and evaluation rows, K outputs, S searched outputs, L leaves."""

    def __init__(self, plan: Plan, zeros: Allocate) -> None:
        self.plan = plan
        self.state = zeros((len(State),), np.int64)
        self._allocate_inputs(plan, zeros)
        self._allocate_rows(plan, zeros)
        self._allocate_search(plan, zeros)
        self._allocate_leaves(plan, zeros)
        self._allocate_finished(plan, zeros)

    def _allocate_inputs(self, plan: Plan, zeros: Allocate) -> None:
        n_features, stride = len(plan.features), aligned(plan.n_all_rows)
        # Bins twice: by column to apply a split, and by tiles of a row to build histograms.
        self.columns = zeros((int(plan.view_columns.max()) + 1, stride), np.uint8)
        n_tiles = -(-n_features // plan.tile_width)
        self.tiles = zeros((n_tiles, plan.n_rows, plan.tile_width), np.uint8)
        self.targets = zeros((plan.n_targets, stride), np.float32)
        self.weights = zeros((stride if plan.weighted else 0,), np.float32)
        self.loss_parameters = zeros((plan.n_outputs,), np.float64)
        self.noise = zeros((plan.n_trees,), np.float64)
        # (first cell, bins, Cells, direction), and a last row that holds the count of cells.
        self.features = zeros((n_features + 1, 4), np.int32)
        self.discounts = zeros((n_features,), np.float64)  # the part of a gain that counts
        self.constraints = zeros((n_features, plan.constraint_words), np.int64)
        self.view_columns = zeros(plan.view_columns.shape, np.int32)
        self.segments = zeros((len(plan.segments), 4), np.int64)
        self.parts = zeros((len(plan.parts), 3), np.int64)
        ranking = int(plan.n_groups > 0)
        self.group_of = zeros((stride * ranking,), np.int32)
        self.group_starts = zeros((plan.n_groups + 1,), np.int32)
        self.group_scales = zeros((plan.n_groups,), np.float64)  # 1 / the ideal DCG
        self.ranks = zeros((plan.slots(len(plan.segments)) * ranking,), np.int32)

    def _allocate_rows(self, plan: Plan, zeros: Allocate) -> None:
        by_slot = (plan.n_outputs, plan.slots(len(plan.segments)))
        self.raw = zeros(by_slot, np.float32)
        self.gradients = zeros(by_slot, np.float32)  # negative gradients, times the weight
        self.hessians = zeros(by_slot, np.float32)
        self.eval_raw = zeros((plan.n_outputs, plan.n_eval_rows), np.float64)
        # int16 gradient << 16 | hessian. A wide tree has its upper 15 bits in S more planes.
        planes = plan.n_searched * (2 if plan.may_widen else 1)
        self.packed = zeros((planes, plan.slots(plan.n_prefixes)), np.int32)
        leaf_type = np.uint8 if plan.depth <= 8 else np.uint16
        self.leaves = zeros((plan.n_views, aligned(plan.n_all_rows)), leaf_type)

    def _allocate_search(self, plan: Plan, zeros: Allocate) -> None:
        n_parts, n_nodes = len(plan.parts), plan.n_leaves // 2
        n_buckets = n_parts * plan.buckets_a_part(plan.depth - 1)
        n_entries = aligned(plan.slots(plan.n_prefixes) // (2 if plan.subtracts else 1))
        self.tally = zeros((n_parts, n_nodes), np.int32)
        self.node_counts = zeros((n_parts, n_nodes), np.int32)
        self.bucket_starts = zeros((n_buckets + 1,), np.int32)
        self.bucket_cursors = zeros((n_buckets,), np.int32)
        self.bucket_rows = zeros((n_entries,), np.int32)
        self.bucket_packed = zeros((n_entries,), np.int32)  # plane 0, beside its row
        width = aligned(max(plan.n_cells(group) for group in plan.groups) + 1)
        # Sums by bin for the nodes being built; all zero between levels.
        self.histograms = zeros((n_buckets, width, plan.n_searched, 2), np.int64)
        # Sums inside each candidate's range, and in the cell after the last the node's totals.
        self.sums = zeros((n_parts, n_nodes, plan.n_searched, 2, width), np.int64)
        candidates = (1 if plan.symmetric else n_nodes, len(plan.features))
        self.best_cell = zeros(candidates, np.int32)  # -1 if the feature has no valid split
        self.best_scores = zeros((*candidates, 2), np.float64)  # (merit, gain)

    def _allocate_leaves(self, plan: Plan, zeros: Allocate) -> None:
        by_leaf = (len(plan.segments), plan.n_outputs, plan.n_leaves)
        # (feature or -1, low, high); node i of level d is at 2**d - 1 + i.
        self.splits = zeros((plan.n_leaves - 1, 3), np.int32)
        self.gains = zeros((plan.n_leaves - 1,), np.float64)
        # (gradient, hessian) for each output, then (weight, 0).
        self.leaf_sums = zeros((by_leaf[0], plan.n_outputs + 1, plan.n_leaves, 2), np.int64)
        self.steps = zeros(by_leaf, np.float64)  # leaf values before the learning rate
        self.masses = zeros(by_leaf, np.float64)  # hessian sums
        self.leaf_weights = zeros((plan.n_leaves,), np.float64)
        selecting = int(plan.gradient == Gradient.PINBALL)
        self.digits = zeros((*by_leaf, 256 * selecting), np.int64)
        self.selection = zeros((*by_leaf, 2 * selecting), np.int64)  # (key so far, weight to go)
        projecting = int(plan.constrained_outputs > 0)
        self.projection = zeros((*by_leaf, 8 * projecting), np.float64)
        self.metric_sums = zeros((plan.n_metric_sums,), np.int64)

    def _allocate_finished(self, plan: Plan, zeros: Allocate) -> None:
        ring = self.ring = max(1, min(RING, (1 << 22) // (plan.n_leaves * plan.n_outputs)))
        self.done_splits = zeros((ring, plan.n_leaves - 1, 3), np.int32)
        self.done_gains = zeros((ring, plan.n_leaves - 1), np.float64)
        self.done_values = zeros((ring, plan.n_leaves, plan.n_outputs), np.float32)
        self.done_weights = zeros((ring, plan.n_leaves), np.float64)
        self.done_metrics = zeros((ring, plan.n_metric_sums + 1), np.int64)  # then State.INVALID


def workspace_bytes(plan: Plan) -> int:
    sizes = []

    def note(shape: tuple[int, ...], dtype: Any) -> None:
        sizes.append(math.prod(shape) * np.dtype(dtype).itemsize)

    Workspace(plan, note)
    return sum(sizes)
