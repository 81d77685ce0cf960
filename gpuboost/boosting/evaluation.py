"""Measuring every evaluation set after each tree, without waiting for the device."""

from gpuboost.backends.structs import Measure, Measurement, Queries, Ring, Rows
from gpuboost.boosting.custom import as_users_see
from gpuboost.boosting.logbook import Logbook, class_weighted
from gpuboost.boosting.rows import device_weights
from gpuboost.boosting.state import FitState
from gpuboost.runtime.declarations import Array

_SORTING = (Measure.AUC, Measure.PRECISION)


class Evaluation:
    """Takes the sums that a logbook needs."""

    def __init__(
        self, logbook: Logbook, state: FitState, rows: Rows, queries: Queries | None, ring: Ring
    ) -> None:
        self.logbook, self.state = logbook, state
        self.rows, self.queries, self.ring = rows, queries, ring
        self.backend, self.dataset = state.problem.backend, state.dataset
        self._areas = [
            (which, job, self._whole_set(which))
            for job, which, _ in logbook.jobs
            if job.measure in _SORTING
        ]
        self._truths = {own.which: self._truth(own.which) for own in logbook.own}
        self._class_weighted_rows = rows
        if any(job.class_weighted for job in logbook.jobs):
            sets = [class_weighted(state.problem, one) for one in self.dataset.evals]
            weights = device_weights(self.dataset, sets, self.dataset.spans[1:])
            self._class_weighted_rows = rows._replace(weights=weights, weighted=True)

    def measure_before(self) -> None:
        for job in self.logbook.oob_jobs[:1]:
            self._measure(job, self.rows)

    def measure_after(self) -> None:
        for job in self.logbook.oob_jobs[1:]:
            self._measure(job, self.rows)

    def measure_sets(self) -> None:
        """The metrics that are sums over rows."""
        for job, _, by_class in self.logbook.jobs:
            if job.measure not in _SORTING:
                self._measure(job, self._class_weighted_rows if by_class else self.rows)

    def _measure(self, job: Measurement, rows: Rows) -> None:
        models, draws = self.state.models, self.state.draws
        if self.queries is not None:
            self.backend.measure_queries(job, self.queries, rows, models, self.ring, draws)
        else:
            self.backend.measure(job, rows, models, self.ring, draws)

    def measure_whole_sets(self) -> None:
        """The metrics that are no sum over rows: they need every worker's scores in one place."""
        shard, units, put = self.dataset.train.shard, self.state.problem.units, self.backend.put
        for which, job, rows in self._areas:
            raw = put(shard.collect(self.state.by_set[which]))
            if shard.workers.rank == 0:
                self.backend.measure_sorted(job, rows, raw, self.ring, self.state.draws)
        for log, function, which in self.logbook.own:
            raw = shard.collect(self.state.by_set[which])
            raw = raw * put(units.scale[:, None]) + put(units.shift[:, None])
            targets, weights = self._truths[which]
            log.append(float(function(as_users_see(targets), as_users_see(raw), weights)))  # type: ignore[arg-type]

    def _whole_set(self, which: int) -> Rows:
        shard, span = self.dataset.evals[which].shard, self.dataset.spans[which + 1]
        targets = self.backend.put(shard.collect(self.rows.targets[:, span]))
        weights, n = shard.collect(self.rows.weights[span]), shard.total
        return self.rows._replace(targets=targets, weights=weights, n_rows=n, stride=n)

    def _truth(self, which: int) -> tuple[Array, Array | None]:
        """A set's targets and weights, as the user gave them."""
        examples, put = self.dataset.evals[which], self.backend.put
        targets = put(examples.shard.collect(examples.targets.T))
        if examples.weights is None or examples.sample_weights is None:
            return targets, None
        return targets, put(examples.shard.collect(examples.sample_weights))
