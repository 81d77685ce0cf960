"""One round of boosting. Plain mode is the case of one prefix whose body is all the rows.

Each sum over rows is accumulated by one stage, added up among workers, and finished by the next.
"""

from collections.abc import Callable
from functools import partial

from gpuboost.backends.layout import buckets_a_part, of_level
from gpuboost.backends.structs import Bins, Objective, Queries, Rows, Summary, Tiles
from gpuboost.engine.evaluation import Evaluation
from gpuboost.engine.scratch import Scratch
from gpuboost.engine.state import FitState
from gpuboost.runtime.declarations import Array


class Round:
    """Alone, nothing here waits for the device."""

    def __init__(
        self,
        state: FitState,
        scratch: Scratch,
        *,
        objective: Objective,
        rows: Rows,
        queries: Queries | None,
        bins: Bins,
        tiles: Tiles,
    ) -> None:
        self.backend, self.workers = state.problem.backend, state.problem.workers
        self.plan, self.models, self.draws = state.plan, state.models, state.draws
        self.scratch, self.objective, self.rows, self.queries = scratch, objective, rows, queries
        self.bins, self.tiles = bins, tiles
        self.search = scratch.search

    def boost(self, evaluation: Evaluation) -> None:
        """Grow one tree and add it to every model."""
        backend, models, draws, scratch = self.backend, self.models, self.draws, self.scratch
        if self.queries is not None:
            backend.rank_gradients(self.queries, self.rows, models, scratch.gradients)
        self._take_gradients(refining=False)
        backend.quantize(models, scratch.gradients, scratch.packed, draws)
        self._sum(scratch.packed.summary[Summary.SQUARE_SUM :])
        self._grow()
        self._fit_leaves()
        evaluation.measure_out_of_bag()
        backend.add_tree(
            models, scratch.nodes, scratch.leaves, scratch.gradients, scratch.ring, draws
        )

    def _take_gradients(self, refining: bool) -> None:
        gradients = self.scratch.gradients
        self.backend.gradients(
            self.objective, self.rows, self.models, gradients, self.draws, refining
        )
        self._among_workers(self.workers.max, gradients.summary[: Summary.EXPONENT_SUM])
        if not refining:
            self._sum(gradients.summary[Summary.EXPONENT_SUM : Summary.SQUARE_SUM])

    def _grow(self) -> None:
        """Level by level: leaves are fitted on each prefix's body and judged on its tail."""
        backend, scratch = self.backend, self.scratch
        nodes, packed = scratch.nodes, scratch.packed
        buckets, histograms = scratch.buckets, scratch.histograms
        n_dense = self.plan.layout.n_dense
        for level in range(nodes.depth):
            if level:
                self._add_up_counts(level)
                backend.fill_buckets(nodes, packed, buckets, level)
            for band in self.plan.bands:
                summed = packed, nodes, buckets, histograms, level
                if band.begin < n_dense:
                    dense_band = band._replace(end=min(band.end, n_dense))
                    backend.build_histograms(self.tiles, *summed, dense_band)
                if band.end > n_dense:
                    backend.add_sparse_histograms(self.bins, *summed, band)
                self._sum(histograms.by_bin[: nodes.n_parts * buckets_a_part(nodes, level)])
                backend.scan(histograms, nodes, level, band)
                backend.score(self.search, histograms, nodes, packed, self.draws, level, band)
            backend.partition(self.search, self.bins, nodes, level)
        backend.route(self.bins, nodes)

    def _among_workers(self, function: Callable[..., None], *arrays: Array) -> None:
        if self.plan.sharded:
            self.backend.between_stages(partial(function, *arrays))

    def _sum(self, array: Array) -> None:
        self._among_workers(self.workers.sum, array)

    def _add_up_counts(self, level: int) -> None:
        nodes = self.scratch.nodes
        counts = of_level(nodes.counts, nodes.n_parts, level)
        self._among_workers(_copy, of_level(nodes.own_counts, nodes.n_parts, level), counts)
        self._sum(counts)

    def _fit_leaves(self) -> None:
        """Give the structure to every model, with leaf values from its own body."""
        backend, models, scratch, plan = self.backend, self.models, self.scratch, self.plan
        nodes, leaves = scratch.nodes, scratch.leaves
        gradients, quantiles = scratch.gradients, scratch.quantiles
        if quantiles.selects:
            for shift in (24, 16, 8, 0):
                backend.count_digits(quantiles, self.rows, models, nodes, self.draws, shift)
                self._sum(quantiles.digits)
                backend.pick_digits(quantiles, leaves, models, shift)
        for step in range(plan.newton_steps):
            refining = step > 0
            if refining:
                backend.advance(models, nodes, leaves, gradients)
                self._take_gradients(refining)
            backend.sum_leaves(leaves, gradients, self.rows, models, nodes, self.draws)
            self._sum(leaves.sums)
            rate = plan.rate if step == plan.newton_steps - 1 else 1.0
            backend.leaf_values(leaves, gradients, quantiles, models, refining, rate)
        if plan.constrained_outputs:
            backend.project(leaves, self.search, nodes, models, scratch.projection, plan.rate)


def _copy(source: Array, target: Array) -> None:
    target[...] = source
