"""This module grows the structure of one tree, as a fixed list of stages.

The list does not depend on the tree, so a GPU replays it as one graph. Each stage finds out on the
device which nodes exist, and skips the others.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np

from gpuboost.backends.frontier import NodeBatch
from gpuboost.backends.layout import at_depth, most_buckets
from gpuboost.backends.protocol import Backend, GrowsWholeTrees, Growth
from gpuboost.backends.structs import Buckets
from gpuboost.engine.plan import Plan
from gpuboost.engine.sums import SumsAmongWorkers

# Workers add up the histograms of this many nodes without asking the device how many it has built,
# since waiting for the answer would cost more.
_ALWAYS_SENT = 64


class Grower:
    """Chooses a tree's splits: level by level if it is symmetric, and else in waves of nodes."""

    def __init__(
        self, backend: Backend, among_workers: SumsAmongWorkers, plan: Plan, growth: Growth
    ) -> None:
        self.backend, self.among_workers = backend, among_workers
        self.plan, self.growth = plan, growth

    def grow(self) -> None:
        """Choose the tree's splits, and find the leaf of every row."""
        backend, growth, plan = self.backend, self.growth, self.plan
        if plan.symmetric:
            self._grow_symmetric()
            backend.route(growth.bins, growth.nodes)
            return
        if plan.histograms.grows_in_one_call:
            all_features, sizes = plan.histograms.feature_batches[0], np.array(plan.wave_sizes)
            cast(GrowsWholeTrees, backend).grow_by_node(growth, all_features, sizes)
        else:
            self._grow_by_node()
        backend.find_leaves(growth.bins, growth.nodes, growth.frontier)

    def _grow_symmetric(self) -> None:
        backend, growth, nodes = self.backend, self.growth, self.growth.nodes
        for depth in range(nodes.n_waves):
            if depth:
                own_counts = at_depth(nodes.own_counts, nodes.n_segments, depth)
                counts = at_depth(nodes.counts, nodes.n_segments, depth)
                self.among_workers.sum_into(counts, own_counts)
                backend.fill_buckets(nodes, growth.quantized, growth.buckets, depth)
            self._search(NodeBatch(depth, 0, 0), growth.buckets)
            backend.partition(growth.search, growth.bins, nodes, depth)

    def _grow_by_node(self) -> None:
        backend, growth = self.backend, self.growth
        nodes, frontier = growth.nodes, growth.frontier
        for wave, size in enumerate(self.plan.wave_sizes):
            if wave:
                made = slice(sum(self.plan.wave_sizes[:wave]))  # the splits of earlier waves
                self.among_workers.sum_into(frontier.counts[made], frontier.own_counts[made])
            for node_batch in self._node_batches(wave):
                all_subtract = frontier.least_kept_rows == 1
                most = max(1, node_batch.size if all_subtract else 2 * node_batch.size)
                buckets = growth.buckets._replace(most=most)
                backend.open_nodes(nodes, frontier, buckets, node_batch)
                self._search(node_batch, buckets)
                backend.propose_splits(growth.search, nodes, frontier, node_batch)
            backend.pick_splits(nodes, frontier, wave, size)
            backend.split_rows(growth.bins, nodes, frontier, wave)

    def _node_batches(self, wave: int) -> Iterator[NodeBatch]:
        """Yield the root, or else the children of the last wave's splits, as memory allows."""
        if wave == 0:
            yield NodeBatch(0, 0, 0)
            return
        n_splits, step = self.plan.wave_sizes[wave - 1], self.plan.histograms.splits_a_batch
        for first in range(0, n_splits, step):
            yield NodeBatch(wave, first, min(step, n_splits - first))

    def _search(self, node_batch: NodeBatch, buckets: Buckets) -> None:
        """Find each feature's best split, for a tree level or for each node of `node_batch`."""
        backend, depth = self.backend, node_batch.wave
        bins, tiles, quantized, draws, nodes, frontier, _, histograms, search = self.growth
        for batch in self.plan.histograms.feature_batches:
            where = nodes, buckets, histograms, depth, batch
            if batch.first_bundle < batch.end_bundle:
                backend.build_histograms(tiles, quantized, *where)
            if batch.n_codes:
                backend.decode_histograms(tiles, *where)
            if batch.end > bins.n_features:
                backend.add_sparse_histograms(bins, quantized, *where)
            if nodes.symmetric or buckets.most <= _ALWAYS_SENT:
                self.among_workers.sum(histograms.by_bin[: most_buckets(nodes, buckets, depth)])
            else:
                self.among_workers.sum_first(histograms.by_bin, buckets.n_built, nodes.n_segments)
            backend.scan(histograms, nodes, buckets, depth, batch)
            backend.score(search, histograms, nodes, frontier, quantized, draws, node_batch, batch)
