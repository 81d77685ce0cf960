"""Measuring every evaluation set after each tree, without waiting for the device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuboost import limits
from gpuboost.backends.structs import LIMBS, Measure, Measurement
from gpuboost.backends.workspace import Workspace
from gpuboost.training.custom import UserFunction, as_users_see
from gpuboost.training.examples import Selection
from gpuboost.training.losses import Custom, LambdaMart
from gpuboost.training.metrics import CustomMetric, Metric, build_metric, ndcg_cutoff
from gpuboost.training.problem import Problem

History = dict[str, dict[str, list[float]]]  # by set, then by metric, then by tree
_LIMB_VALUES = (2.0**-60, 2.0**-30, 1.0, 2.0**30)


class Evaluation:
    def __init__(
        self,
        problem: Problem,
        selections: list[Selection],
        metrics: Sequence[str | CustomMetric],
        bagged: bool,
    ) -> None:
        """`selections` holds the stored training rows, then the evaluation sets."""
        self.problem, self.selections = problem, selections
        self.history: History = {}
        self.oob_improvement: list[float] = []
        self.jobs: list[Measurement] = []
        self.n_sums = 1  # the first is the number of invalid gradients
        self._builtin: list[tuple[list[float], Metric, list[Measurement]]] = []
        self._custom: list[tuple[list[float], UserFunction, int, range]] = []
        self.greater_is_better = False  # of the last metric, which decides when to stop
        begin, groups = len(selections[0]), selections[0].n_blocks
        for number, rows in enumerate(selections[1:]):
            logs = self.history[f"validation_{number}"] = {}
            span = range(begin, begin + len(rows))
            for wanted in metrics:
                if isinstance(wanted, CustomMetric):
                    self._custom.append(
                        (
                            logs.setdefault(wanted.name, []),
                            UserFunction(wanted.function, problem.backend),
                            number + 1,
                            span,
                        )
                    )
                    self.greater_is_better = wanted.greater_is_better
                else:
                    metric = build_metric(wanted, problem, rows)
                    jobs = self._jobs(wanted, metric, span, groups)
                    self._builtin.append((logs.setdefault(wanted, []), metric, jobs))
                    self.greater_is_better = metric.greater_is_better
                    self.jobs += jobs
            begin, groups = span.stop, groups + rows.n_blocks
        self.oob_jobs: list[Measurement] = []  # before a tree is added, and after
        if bagged and not isinstance(problem.loss, LambdaMart | Custom):
            self._oob = build_metric(problem.loss.metric, problem, selections[0])
            for _ in range(2):
                self.oob_jobs += self._jobs("", self._oob, range(len(selections[0])), 0, True)

    def _jobs(
        self, name: str, metric: Metric, span: range, groups: int, out_of_bag: bool = False
    ) -> list[Measurement]:
        jobs = []
        for measure, parameters in metric.sums:
            width, cutoff = len(parameters), 0
            if measure == Measure.NDCG:
                width, cutoff = 1, ndcg_cutoff(name) or limits.GROUP_ROWS
                parameters = np.concatenate([np.zeros(groups), parameters])
            on_device, link = self.problem.backend.put(parameters), int(self.problem.loss.link)
            shape = span.start, span.stop, width
            jobs.append(
                Measurement(on_device, int(measure), link, *shape, self.n_sums, cutoff, out_of_bag)
            )
            self.n_sums += LIMBS * (width + out_of_bag)
        return jobs

    @property
    def watched(self) -> list[float]:
        """The last metric on the last set; empty if there is none."""
        return [*[*self.history.values()][-1].values()][-1] if self.history else []

    def measure(self, ws: Workspace, jobs: list[Measurement]) -> None:
        backend = self.problem.backend
        for job in jobs:
            if job.measure == Measure.NDCG:
                backend.measure_ndcg(job, ws.queries, ws.rows, ws.models, ws.ring, ws.draws)
            elif job.measure != Measure.AUC:
                backend.measure(job, ws.rows, ws.models, ws.ring, ws.draws)

    def measure_the_rest(self, ws: Workspace) -> None:
        """The metrics that a graph cannot hold."""
        for job in self.jobs:
            if job.measure == Measure.AUC:
                within, count, n = slice(job.begin, job.end), job.end - job.begin, ws.plan.n_rows
                its_rows = ws.rows._replace(
                    targets=ws.rows.targets[:, within],
                    weights=ws.rows.weights[within],
                    n_rows=count,
                )
                scores = ws.models.eval_raw[0, job.begin - n : job.end - n]
                self.problem.backend.measure_auc(job, its_rows, scores, ws.ring, ws.draws)
        put, units, n = self.problem.backend.put, self.problem.units, ws.plan.n_rows
        for log, metric, which, span in self._custom:
            rows = self.selections[which]
            raw = ws.models.eval_raw[:, span.start - n : span.stop - n]
            raw = raw * put(units.scale[:, None]) + put(units.shift[:, None])
            weights = None if rows.weights is None else put(rows.pick(rows.examples.weights))  # type: ignore[arg-type]
            value = metric(as_users_see(put(rows.targets.T)), as_users_see(raw), weights)
            log.append(float(value))  # type: ignore[arg-type]

    def read(self, sums: np.ndarray) -> None:
        """Log one tree's sums."""
        limbs = sums[1:].reshape(-1, LIMBS)
        totals: Any = sum(limbs[:, i] * value for i, value in enumerate(_LIMB_VALUES))

        def of(job: Measurement) -> Any:
            return totals[job.at // LIMBS :][: job.width + job.out_of_bag]

        for log, metric, jobs in self._builtin:
            log.append(float(metric.finish(*(of(job) / (job.end - job.begin) for job in jobs))))
        if self.oob_jobs:
            before, after = (
                self._oob.finish(s[:-1] / (s[-1] or 1.0)) for s in map(of, self.oob_jobs)
            )
            self.oob_improvement.append(float(before - after))

    def truncate(self, n_trees: int) -> None:
        for logs in self.history.values():
            for log in logs.values():
                del log[n_trees:]
        del self.oob_improvement[n_trees:]
