"""The logbook knows which sums a run's metrics need, and records the metrics' values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost import limits
from gpuboost.backends.structs import LIMB_BITS, LIMBS, Measure, Measurement
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.metrics.builtin import BY_QUERY, Metric, build_metric, cutoff_of
from gpuboost.metrics.kinds import WEIGHTED, HostMetric, OwnMetric
from gpuboost.problem.problem import Problem
from gpuboost.problem.user_functions import UserFunction

History = dict[str, dict[str, list[float]]]  # by set, then by metric, then by tree
TRAINING = "train"  # the name of the training rows' log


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
    function: Callable[..., object]
    which: int  # evaluation set


def class_weighted(problem: Problem, examples: Examples) -> Examples:
    """Return the examples with the problem's class weights applied."""
    assert problem.class_factors is not None
    classes = examples.targets[:, 0].astype(np.intp)
    return replace(examples, class_weights=problem.class_factors[classes])


class Logbook:
    """Records each metric on each evaluation set after each tree, and the out-of-bag gains."""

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
        self.on_host: list[_Own] = []
        self._builtin: list[_Builtin] = []
        self.watched: list[float] = []  # the last metric on the last set: it decides when to stop
        self.greater_is_better = False  # of that
        names = [f"validation_{which}" for which in range(len(dataset.evals))]
        if dataset.watches_training:
            names = [TRAINING, *names[:-1]]
        self.validates = bool(names) and names[-1] != TRAINING  # whether `watched` may decide
        for which, name in enumerate(names):
            logs = self.history[name] = {}
            for wanted in metrics:
                logs[wanted if isinstance(wanted, str) else wanted.name] = self._add(which, wanted)
        self.oob_job: Measurement | None = None
        if out_of_bag:
            self._oob = build_metric(problem.loss.metric, problem, dataset.train)
            self.oob_job = self._job(*self._oob.sums[0], dataset.spans[0], True)

    def _add(self, which: int, wanted: str | OwnMetric) -> list[float]:
        """Register a metric on evaluation set `which`, and return its still empty log."""
        self.watched = []
        if not isinstance(wanted, str):
            if isinstance(wanted, HostMetric):
                self.on_host.append(_Own(self.watched, wanted.function, which))
            else:
                function = UserFunction(wanted.function, self.dataset.backend)
                self.own.append(_Own(self.watched, function, which))
            self.greater_is_better = wanted.greater_is_better
            return self.watched
        examples, span = self.dataset.evals[which], self.dataset.spans[which + 1]
        by_class = wanted.startswith(WEIGHTED)
        if by_class:
            examples = class_weighted(self.problem, examples)
        metric, jobs = build_metric(wanted.removeprefix(WEIGHTED), self.problem, examples), []
        for measure, parameters in metric.sums:
            cutoff = 0
            if measure in BY_QUERY.values():  # its parameters are by query, counted over all sets
                earlier = sum(len(one.group_sizes) for one in self.dataset.sets[: which + 1])
                parameters = np.concatenate([np.zeros(earlier), parameters])
                cutoff = cutoff_of(wanted) or limits.GROUP_ROWS
            jobs.append(self._job(measure, parameters, span, False, cutoff))
        self.jobs += [_Job(job, which, by_class) for job in jobs]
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
        """Describe one sum over rows, and reserve its places in the ring."""
        job = Measurement(
            parameters=self.dataset.backend.put(parameters.flatten()),
            measure=int(measure),
            link=int(self.problem.loss.link),
            begin=span.start,
            end=span.stop,
            width=1 if measure in BY_QUERY.values() else len(parameters),
            at=self.n_sums,
            cutoff=cutoff,
            out_of_bag=out_of_bag,
        )
        self.n_sums += LIMBS * (2 * job.width + 1 if out_of_bag else job.width)
        return job

    def read(self, sums: np.ndarray) -> None:
        """Log the metrics of some trees, from this worker's (trees, n_sums) rows of the ring."""
        if self.n_sums == 1:
            return
        self.dataset.workers.sum(sums)
        limbs = sums[:, 1:].reshape(len(sums), -1, LIMBS)
        totals = np.zeros(limbs.shape[:2])
        for limb in range(LIMBS):
            totals += limbs[..., limb] * 2.0 ** (LIMB_BITS * (limb - 2))
        for log, metric, jobs, n_rows in self._builtin:
            means = [totals[:, job.at // LIMBS :][:, : job.width] / n_rows for job in jobs]
            log += [float(metric.finish(*of_tree)) for of_tree in zip(*means, strict=True)]
        if job := self.oob_job:
            for sums in totals[:, job.at // LIMBS :][:, : 2 * job.width + 1]:
                before, after = (sums[:-1] / (sums[-1] or 1.0)).reshape(2, job.width)
                gain = self._oob.finish(before) - self._oob.finish(after)
                self.oob_improvement.append(float(gain))

    def save(self) -> dict:
        """Return the logs, for `restore`."""
        return {"history": self.history, "oob_improvement": self.oob_improvement}

    def restore(self, saved: dict) -> None:
        """Load what `save` returned, into the lists that others already refer to."""
        for name, logs in self.history.items():
            for metric, log in logs.items():
                log[:] = saved["history"][name][metric]
        self.oob_improvement[:] = saved["oob_improvement"]

    def truncate(self, n_trees: int) -> None:
        """Drop all entries after the first `n_trees` trees."""
        for logs in self.history.values():
            for log in logs.values():
                del log[n_trees:]
        del self.oob_improvement[n_trees:]
