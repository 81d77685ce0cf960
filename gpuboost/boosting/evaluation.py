"""Measuring every evaluation set after each tree, without waiting for the device."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from gpuboost import limits
from gpuboost.backends.structs import LIMB_BITS, LIMBS, Measure, Measurement, Queries, Ring, Rows
from gpuboost.boosting.custom import UserFunction, as_users_see
from gpuboost.boosting.metrics import Metric, build_metric, ndcg_cutoff
from gpuboost.boosting.problem import Problem
from gpuboost.boosting.rows import device_weights
from gpuboost.boosting.state import FitState
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.runtime.declarations import Array

History = dict[str, dict[str, list[float]]]  # by set, then by metric, then by tree
WEIGHTED = "weighted_"  # before a metric's name: with the class weights too


class OwnMetric(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def function(self) -> Callable[..., object]: ...
    @property
    def greater_is_better(self) -> bool: ...


class _Builtin(NamedTuple):
    log: list[float]
    metric: Metric
    jobs: list[Measurement]
    n_rows: int  # among all workers


class _Job(NamedTuple):
    measurement: Measurement
    which: int  # evaluation set
    class_weighted: bool


class _Own(NamedTuple):
    log: list[float]
    function: UserFunction
    which: int  # evaluation set


def _class_weighted(problem: Problem, examples: Examples) -> Examples:
    assert problem.class_factors is not None
    classes = examples.targets[:, 0].astype(np.intp)
    return replace(examples, class_weights=problem.class_factors[classes])


class Logbook:
    """Which sums the metrics need, and the values that they have had."""

    def __init__(
        self,
        problem: Problem,
        dataset: Dataset,
        metrics: Sequence[str | OwnMetric],
        out_of_bag: bool,
    ) -> None:
        self.problem, self.dataset = problem, dataset
        self.history: History = {}
        self.oob_improvement: list[float] = []
        self.n_sums = 1  # the first is the number of invalid gradients
        self.jobs: list[_Job] = []
        self.own: list[_Own] = []
        self._builtin: list[_Builtin] = []
        self.watched: list[float] = []  # the last metric on the last set: it decides when to stop
        self.greater_is_better = False  # of that
        for which in range(len(dataset.evals)):
            logs = self.history[f"validation_{which}"] = {}
            for wanted in metrics:
                logs[wanted if isinstance(wanted, str) else wanted.name] = self._add(which, wanted)
        self.oob_jobs: list[Measurement] = []  # before a tree is added, and after
        if out_of_bag:
            self._oob = build_metric(problem.loss.metric, problem, dataset.train)
            self.oob_jobs = [
                self._job(*self._oob.sums[0], dataset.spans[0], True) for _ in range(2)
            ]

    def _add(self, which: int, wanted: str | OwnMetric) -> list[float]:
        self.watched = []
        if not isinstance(wanted, str):
            self.own.append(
                _Own(self.watched, UserFunction(wanted.function, self.problem.backend), which)
            )
            self.greater_is_better = wanted.greater_is_better
            return self.watched
        examples, span = self.dataset.evals[which], self.dataset.spans[which + 1]
        class_weighted = wanted.startswith(WEIGHTED)
        if class_weighted:
            examples = _class_weighted(self.problem, examples)
        metric, jobs = build_metric(wanted.removeprefix(WEIGHTED), self.problem, examples), []
        for measure, parameters in metric.sums:
            cutoff = 0
            if measure == Measure.NDCG:  # its parameters are by query, counted over all sets
                earlier = sum(len(one.bundle_sizes) for one in self.dataset.sets[: which + 1])
                parameters = np.concatenate([np.zeros(earlier), parameters])
                cutoff = ndcg_cutoff(wanted) or limits.GROUP_ROWS
            jobs.append(self._job(measure, parameters, span, False, cutoff))
        self.jobs += [_Job(job, which, class_weighted) for job in jobs]
        self._builtin.append(_Builtin(self.watched, metric, jobs, examples.shard.total))
        self.greater_is_better = metric.greater_is_better
        return self.watched

    def _job(
        self,
        measure: Measure,
        parameters: np.ndarray,
        span: slice,
        out_of_bag: bool,
        cutoff: int = 0,
    ) -> Measurement:
        job = Measurement(
            parameters=self.problem.backend.put(parameters),
            measure=int(measure),
            link=int(self.problem.loss.link),
            begin=span.start,
            end=span.stop,
            width=1 if measure == Measure.NDCG else len(parameters),
            at=self.n_sums,
            cutoff=cutoff,
            out_of_bag=out_of_bag,
        )
        self.n_sums += LIMBS * (job.width + 1 if out_of_bag else job.width)
        return job

    def read(self, sums: np.ndarray) -> None:
        """Log this worker's rows of the ring, one for each tree."""
        self.problem.workers.sum(sums)
        limbs = sums[:, 1:].reshape(len(sums), -1, LIMBS)
        totals = np.zeros(limbs.shape[:2])
        for limb in range(LIMBS):
            totals += limbs[..., limb] * 2.0 ** (LIMB_BITS * (limb - 2))
        for log, metric, jobs, n_rows in self._builtin:
            means = [totals[:, job.at // LIMBS :][:, : job.width] / n_rows for job in jobs]
            log += [float(metric.finish(*of_tree)) for of_tree in zip(*means, strict=True)]
        if self.oob_jobs:
            for of_tree in totals:
                before, after = (self._out_of_bag(job, of_tree) for job in self.oob_jobs)
                self.oob_improvement.append(float(before - after))

    def _out_of_bag(self, job: Measurement, totals: np.ndarray) -> float:
        sums = totals[job.at // LIMBS :]
        return self._oob.finish(sums[: job.width] / (sums[job.width] or 1.0))

    def truncate(self, n_trees: int) -> None:
        for logs in self.history.values():
            for log in logs.values():
                del log[n_trees:]
        del self.oob_improvement[n_trees:]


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
            if job.measure == Measure.AUC
        ]
        self._truths = {own.which: self._truth(own.which) for own in logbook.own}
        self._class_weighted_rows = rows
        if any(job.class_weighted for job in logbook.jobs):
            sets = [_class_weighted(state.problem, one) for one in self.dataset.evals]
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
        for job, _, class_weighted in self.logbook.jobs:
            if job.measure != Measure.AUC:
                self._measure(job, self._class_weighted_rows if class_weighted else self.rows)

    def _measure(self, job: Measurement, rows: Rows) -> None:
        models, draws = self.state.models, self.state.draws
        if self.queries is not None:
            self.backend.measure_ndcg(job, self.queries, rows, models, self.ring, draws)
        else:
            self.backend.measure(job, rows, models, self.ring, draws)

    def measure_whole_sets(self) -> None:
        """The metrics that are no sum over rows: they need every worker's scores in one place."""
        shard, units, put = self.dataset.train.shard, self.state.problem.units, self.backend.put
        for which, job, rows in self._areas:
            scores = shard.collect(self.state.by_set[which][0])
            if shard.workers.rank == 0:
                self.backend.measure_auc(job, rows, scores, self.ring, self.state.draws)
        for log, function, which in self.logbook.own:
            raw = shard.collect(self.state.by_set[which]) * put(units.scale[:, None]) + put(
                units.shift[:, None]
            )
            targets, weights = self._truths[which]
            log.append(float(function(as_users_see(targets), as_users_see(raw), weights)))  # type: ignore[arg-type]

    def _whole_set(self, which: int) -> Rows:
        shard, span = self.dataset.evals[which].shard, self.dataset.spans[which + 1]
        targets, weights = (
            shard.collect(self.rows.targets[:, span]),
            shard.collect(self.rows.weights[span]),
        )
        return self.rows._replace(targets=targets, weights=weights, n_rows=shard.total)

    def _truth(self, which: int) -> tuple[Array, Array | None]:
        """A set's targets and weights, as the user gave them."""
        examples, put = self.dataset.evals[which], self.backend.put
        targets = put(examples.shard.collect(examples.targets.T))
        if examples.weights is None or examples.sample_weights is None:
            return targets, None
        return targets, put(examples.shard.collect(examples.sample_weights))
