"""Growing the structure of one tree, as a fixed list of stages.

The list does not depend on the tree, so a GPU replays it as one graph. A stage finds out on the
device which nodes there are, and does nothing for those that there are not. In ordered mode, a
split's leaves are fitted on each prefix's body and judged on its tail.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np

from gpuboost.backends.frontier import Batch
from gpuboost.backends.layout import most_buckets, of_level
from gpuboost.backends.protocol import Backend, GrowsWholeTrees, Growth
from gpuboost.backends.structs import Buckets
from gpuboost.engine.plan import Plan
from gpuboost.engine.sums import SumsAmongWorkers

_ALWAYS_SENT = 64  # buckets of a part. Asking the device how many it has filled would cost more


class Grower:
    def __init__(
        self, backend: Backend, among_workers: SumsAmongWorkers, plan: Plan, growth: Growth
    ) -> None:
        self.backend, self.among_workers = backend, among_workers
        self.plan, self.growth = plan, growth

    def grow(self) -> None:
        """Choose the tree's splits, and find the leaf of every row."""
        backend, growth, plan = self.backend, self.growth, self.plan
        if plan.symmetric:
            self._grow_by_level()
            backend.route(growth.bins, growth.nodes)
            return
        if plan.grows_in_one_call:
            sizes = np.array(plan.wave_sizes)
            cast(GrowsWholeTrees, backend).grow_by_node(growth, plan.bands[0], sizes)
        else:
            self._grow_by_node()
        backend.find_leaves(growth.bins, growth.nodes, growth.frontier)

    def _grow_by_level(self) -> None:
        backend, growth, nodes = self.backend, self.growth, self.growth.nodes
        for level in range(nodes.n_waves):
            if level:
                own_counts = of_level(nodes.own_counts, nodes.n_parts, level)
                self.among_workers.sum_into(
                    of_level(nodes.counts, nodes.n_parts, level), own_counts
                )
                backend.fill_buckets(nodes, growth.packed, growth.buckets, level)
            self._search(Batch(level, 0, 0), growth.buckets)
            backend.partition(growth.search, growth.bins, nodes, level)

    def _grow_by_node(self) -> None:
        backend, growth = self.backend, self.growth
        nodes, frontier = growth.nodes, growth.frontier
        for wave, size in enumerate(self.plan.wave_sizes):
            most_splits = sum(self.plan.wave_sizes[:wave])  # that earlier waves have made
            if wave:
                counts, own_counts = (
                    frontier.counts[:most_splits],
                    frontier.own_counts[:most_splits],
                )
                self.among_workers.sum_into(counts, own_counts)
            for batch in self._batches(wave):
                all_subtract = frontier.least_kept_rows == 1
                most = max(1, batch.size if all_subtract else 2 * batch.size)
                buckets = growth.buckets._replace(most=most)
                backend.open_nodes(nodes, frontier, buckets, batch)
                self._search(batch, buckets)
                backend.propose_splits(growth.search, nodes, frontier, batch)
            backend.pick_splits(nodes, frontier, wave, size)
            backend.split_rows(growth.bins, nodes, frontier, wave)

    def _batches(self, wave: int) -> Iterator[Batch]:
        """Yield the root, or else the children of the last wave's splits, as memory allows."""
        if wave == 0:
            yield Batch(0, 0, 0)
            return
        n_splits, step = self.plan.wave_sizes[wave - 1], self.plan.splits_a_batch
        for first in range(0, n_splits, step):
            yield Batch(wave, first, min(step, n_splits - first))

    def _search(self, batch: Batch, buckets: Buckets) -> None:
        """Find the best split of each feature, for a level or for each node of a batch."""
        backend, level = self.backend, batch.wave
        bins, tiles, packed, draws, nodes, frontier, _, histograms, search = self.growth
        for band in self.plan.bands:
            if band.first_lane < band.end_lane:
                backend.build_histograms(tiles, packed, nodes, buckets, histograms, level, band)
            if band.n_codes:
                backend.decode_histograms(tiles, nodes, buckets, histograms, level, band)
            if band.end > bins.n_features:
                backend.add_sparse_histograms(bins, packed, nodes, buckets, histograms, level, band)
            if nodes.symmetric or buckets.most <= _ALWAYS_SENT:
                self.among_workers.sum(histograms.by_bin[: most_buckets(nodes, buckets, level)])
            else:
                self.among_workers.sum_first(histograms.by_bin, buckets.n_built, nodes.n_parts)
            backend.scan(histograms, nodes, buckets, level, band)
            backend.score(search, histograms, nodes, frontier, packed, draws, batch, band)
