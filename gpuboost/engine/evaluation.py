"""This module measures every evaluation set after each tree, without waiting for the device."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuboost.backends.structs import Measure, Measurement, Queries, Rows
from gpuboost.engine.logbook import Logbook, class_weighted
from gpuboost.engine.rows import device_weights
from gpuboost.engine.scratch import Scratch
from gpuboost.engine.state import FitState
from gpuboost.problem.user_functions import as_users_see
from gpuboost.runtime.declarations import Array

_SORTING = (Measure.AUC, Measure.PRECISION)
_KEPT_PREDICTIONS = 1 << 21  # the most that wait on the device for the host's metrics


class Evaluation:
    """Launches the sums that a logbook's metrics need, and calls the metrics that are functions."""

    def __init__(
        self,
        logbook: Logbook,
        state: FitState,
        rows: Rows,
        queries: Queries | None,
        scratch: Scratch,
    ) -> None:
        self.logbook, self.state = logbook, state
        self.rows, self.queries, self.scratch = rows, queries, scratch
        self.backend, self.dataset = state.dataset.backend, state.dataset
        self._areas = [(job, which) for job, which, _ in logbook.jobs if job.measure in _SORTING]
        sorted_sets = sorted({which for _, which in self._areas})
        self._whole_sets = {which: self._whole_set(which) for which in sorted_sets}
        self._keys = {
            which: self.backend.empty((state.plan.n_outputs, rows.n_rows), np.int64)
            for which, rows in self._whole_sets.items()
        }
        self._truths = {own.which: self._truth(own.which, self.backend.put) for own in logbook.own}
        self._host_truths = {
            own.which: self._truth(own.which, np.asarray) for own in logbook.on_host
        }
        self.most_trees = scratch.ring.size  # that may be grown before the host collects them
        if logbook.on_host:
            shape = state.models.eval_raw.shape
            fitting = _KEPT_PREDICTIONS // max(1, shape[0] * shape[1])
            self.most_trees = max(1, min(self.most_trees, fitting))
            self._kept = self.backend.empty((self.most_trees, *shape), np.float64)
        self._n_kept = 0
        self._class_weighted_rows = rows
        if any(job.class_weighted for job in logbook.jobs):
            sets = [class_weighted(state.problem, one) for one in self.dataset.evals]
            weights = device_weights(self.dataset, sets, self.dataset.spans[1:])
            self._class_weighted_rows = rows._replace(weights=weights, weighted=True)

    def measure_out_of_bag(self) -> None:
        """Measure what the growing tree gains on the rows that it left out, before it is added."""
        if self.logbook.oob_job:
            self._measure(self.logbook.oob_job, self.rows)

    def measure_sets(self) -> None:
        """Take the metrics that are sums over rows, and gather the scores of those that sort."""
        for job, _, by_class in self.logbook.jobs:
            if job.measure not in _SORTING:
                self._measure(job, self._class_weighted_rows if by_class else self.rows)
        workers = self.state.dataset.workers
        for which, job in {which: job for job, which in self._areas}.items():
            first_row, keys = self.dataset.evals[which].shard.first, self._keys[which]
            self.backend.score_keys(job, self.state.models, first_row, keys)
            if workers.count > 1:
                self.backend.between_stages(partial(workers.sum, keys))

    def _measure(self, job: Measurement, rows: Rows) -> None:
        models, draws, scratch = self.state.models, self.state.draws, self.scratch
        if self.queries is not None:
            self.backend.measure_queries(job, self.queries, rows, models, scratch.ring, draws)
        else:
            nodes, leaves = scratch.nodes, scratch.leaves
            self.backend.measure(job, rows, models, nodes, leaves, scratch.ring, draws)

    @property
    def has_whole_sets(self) -> bool:
        """Whether `measure_whole_sets` has anything to do."""
        return bool(self._areas or self.logbook.on_host or self.logbook.own)

    def measure_whole_sets(self) -> None:
        """Take the metrics that sort or call Python, and so cannot be part of repeatable work."""
        shard, put = self.dataset.train.shard, self.backend.put
        for job, which in self._areas if shard.workers.rank == 0 else ():
            rows, keys = self._whole_sets[which], self._keys[which]
            self.backend.measure_sorted(job, rows, keys, self.scratch.ring, self.state.draws)
        if self.logbook.on_host:
            self._kept[self._n_kept] = self.state.models.eval_raw
            self._n_kept += 1
        for log, function, which in self.logbook.own:
            raw = shard.collect(self.state.by_set[which])
            log.append(self._call(function, raw, self._truths[which], put))

    def measure_on_host(self) -> None:
        """Take the host's metrics of all trees since the last call, with one wait."""
        if not self._n_kept:
            return
        kept, self._n_kept = self.backend.get(self._kept[: self._n_kept]), 0
        n_rows = self.state.plan.n_rows
        for log, function, which in self.logbook.on_host:
            span = self.dataset.spans[which + 1]
            of_set = kept[..., span.start - n_rows : span.stop - n_rows]
            for raw in self.dataset.train.shard.collect(of_set):
                log.append(self._call(function, raw, self._host_truths[which], np.asarray))

    def _call(
        self,
        function: Callable[..., object],
        raw: Array,
        truth: tuple[Array, Array | None],
        put: Callable[[np.ndarray], Array],
    ) -> float:
        units, (targets, weights) = self.state.problem.units, truth
        raw = raw * put(units.scale[:, None]) + put(units.shift[:, None])
        return float(function(as_users_see(targets), as_users_see(raw), weights))  # type: ignore[arg-type]

    def _whole_set(self, which: int) -> Rows:
        """Return an evaluation set's targets and weights, gathered from all workers."""
        shard, span = self.dataset.evals[which].shard, self.dataset.spans[which + 1]
        targets = self.backend.put(shard.collect(self.rows.targets[:, span]))
        weights, n = shard.collect(self.rows.weights[span]), shard.total
        return self.rows._replace(targets=targets, weights=weights, n_rows=n, stride=n)

    def _truth(self, which: int, put: Callable[[np.ndarray], Array]) -> tuple[Array, Array | None]:
        """Return an evaluation set's targets and weights, as the user gave them."""
        examples = self.dataset.evals[which]
        targets = put(examples.shard.collect(examples.targets.T))
        if examples.weights is None or examples.sample_weights is None:
            return targets, None
        return targets, put(examples.shard.collect(examples.sample_weights))
