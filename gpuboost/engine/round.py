"""A round of boosting grows one tree, by a fixed list of stages.

Each sum over rows is accumulated by one stage, added up among workers, and finished by the next.
Plain boosting is the case of one prefix whose body is all the rows.
"""

from gpuboost.backends.protocol import Growth
from gpuboost.backends.structs import Bins, Objective, Queries, Rows, Summary, Tiles
from gpuboost.engine.evaluation import Evaluation
from gpuboost.engine.grower import Grower
from gpuboost.engine.scratch import Scratch
from gpuboost.engine.state import FitState
from gpuboost.engine.sums import SumsAmongWorkers


class Round:
    """Calls the stages of one tree. With a single worker, nothing here waits for the device."""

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
        self.backend = state.dataset.backend
        self.among_workers = SumsAmongWorkers(self.backend, state.dataset.workers)
        self.plan, self.models, self.draws = state.plan, state.models, state.draws
        self.scratch, self.objective, self.rows, self.queries = scratch, objective, rows, queries
        growth = Growth(
            bins=bins,
            tiles=tiles,
            quantized=scratch.quantized,
            draws=state.draws,
            nodes=scratch.nodes,
            frontier=scratch.frontier,
            buckets=scratch.buckets,
            histograms=scratch.histograms,
            search=scratch.search,
        )
        self.grower = Grower(self.backend, self.among_workers, self.plan, growth)

    def boost(self, evaluation: Evaluation) -> None:
        """Grow one tree and add it to every model."""
        backend, models, draws, scratch = self.backend, self.models, self.draws, self.scratch
        if self.queries is not None:
            backend.rank_gradients(self.queries, self.rows, models, scratch.gradients)
        self._take_gradients(refining=False)
        backend.quantize(models, scratch.gradients, scratch.quantized, draws)
        self.among_workers.sum(scratch.quantized.summary[Summary.SQUARE_SUM :])
        self.grower.grow()
        self._fit_leaves()
        evaluation.measure_out_of_bag()
        backend.add_tree(
            models, scratch.nodes, scratch.leaves, scratch.gradients, scratch.ring, draws
        )

    def _take_gradients(self, refining: bool) -> None:
        """Compute gradients, and agree among workers on their fixed-point scale."""
        gradients = self.scratch.gradients
        self.backend.gradients(
            self.objective, self.rows, self.models, gradients, self.draws, refining
        )
        self.among_workers.max(gradients.summary[: Summary.EXPONENT_SUM])
        if not refining:
            self.among_workers.sum(gradients.summary[Summary.EXPONENT_SUM : Summary.SQUARE_SUM])

    def _fit_leaves(self) -> None:
        """Give the structure to every model, with leaf values from its own body."""
        backend, models, scratch, plan = self.backend, self.models, self.scratch, self.plan
        nodes, leaves = scratch.nodes, scratch.leaves
        gradients, quantiles = scratch.gradients, scratch.quantiles
        if quantiles.selects:
            for shift in (24, 16, 8, 0):
                backend.count_digits(quantiles, self.rows, models, nodes, self.draws, shift)
                self.among_workers.sum(quantiles.digits)
                backend.pick_digits(quantiles, leaves, models, nodes, shift)
        for step in range(plan.newton_steps):
            refining = step > 0
            if refining:
                backend.advance(models, nodes, leaves, gradients)
                self._take_gradients(refining)
            backend.sum_leaves(leaves, gradients, self.rows, models, nodes, self.draws)
            self.among_workers.sum(leaves.sums)
            rate = plan.rate if step == plan.newton_steps - 1 else 1.0
            backend.leaf_values(leaves, gradients, quantiles, models, nodes, refining, rate)
        if plan.constrained_outputs:
            backend.project(leaves, scratch.search, nodes, models, plan.rate)
