"""A run records the work of one tree once, and replays it for every tree."""

from collections.abc import Callable

from gpuboost.backends.structs import Objective
from gpuboost.engine.cache import DatasetCache
from gpuboost.engine.evaluation import Evaluation
from gpuboost.engine.logbook import Logbook
from gpuboost.engine.own_loss import OwnLoss
from gpuboost.engine.round import Round
from gpuboost.engine.rows import device_queries
from gpuboost.engine.scratch import Scratch
from gpuboost.engine.state import FitState
from gpuboost.engine.unseen import UnseenRows
from gpuboost.features.pool import Pool
from gpuboost.runtime.float32 import narrowed
from gpuboost.runtime.tape import Tape


class Replay:
    """Issues trees to the device: their rounds, their metrics, and any Python between them."""

    def __init__(
        self, cache: DatasetCache, state: FitState, scratch: Scratch, pool: Pool, logbook: Logbook
    ) -> None:
        problem, backend, plan = cache.problem, cache.dataset.backend, state.plan
        self.dataset, self._gradients = cache.dataset, scratch.gradients
        queries = None
        if problem.loss.ranks:
            queries = device_queries(cache.dataset, state.models.n_positions)
        self.evaluation = evaluation = Evaluation(logbook, state, cache.rows, queries, scratch)
        # Some losses give successive trees different parameters, from this cycle.
        self._cycle = backend.put(narrowed(problem.loss.turns(problem.units, plan.n_total_rows)))
        parameters = backend.put(narrowed(problem.loss.parameters(problem.units)))
        self._objective = Objective(parameters, int(plan.gradient))
        one_round = Round(
            state,
            scratch,
            objective=self._objective,
            rows=cache.rows,
            queries=queries,
            bins=pool.matrix.bins,
            tiles=pool.matrix.tiles,
        )
        unseen = UnseenRows(cache.unseen_columns, state, pool) if cache.unseen_columns else None

        def boost() -> None:
            one_round.boost(evaluation)
            if unseen:
                unseen.shift(scratch.nodes, scratch.ring)
            evaluation.measure_sets()

        self.unseen, self._boost = unseen, backend.repeatable(boost)
        self._own_loss = None
        if problem.loss.function is not None:
            self._own_loss = OwnLoss(problem.loss.function, state)

    def grow(self, trees: range, after_tree: Callable[[int], None] | None) -> None:
        """Grow the trees of these numbers. `after_tree` gets the number of trees so far."""
        needs_python = (
            after_tree or self._own_loss or len(self._cycle) > 1 or self.evaluation.has_whole_sets
        )
        if isinstance(self._boost, Tape) and self._boost.is_unbroken and not needs_python:
            self._boost(len(trees))
            return
        for tree in trees:
            self._grow_one(tree)
            if after_tree:
                after_tree(tree + 1)

    def _grow_one(self, tree: int) -> None:
        if len(self._cycle) > 1:
            self._objective.parameters[...] = self._cycle[tree % len(self._cycle)]
        if self._own_loss:
            self._own_loss.fill(self._gradients)
        self._boost()
        self.evaluation.measure_whole_sets()
