"""The cross-validation that `cv` asks for: the fit's settings, tried on folds of the dataset."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypedDict

import numpy as np

from gpuboost.dataset.dataset import Dataset
from gpuboost.engine.average import run_or_average
from gpuboost.engine.cache import DatasetCache
from gpuboost.engine.settings import Settings
from gpuboost.engine.side_by_side import Tick, most_at_once, side_by_side
from gpuboost.metrics.kinds import OwnMetric
from gpuboost.metrics.requested import logged_metrics
from gpuboost.model.links import apply_link, decide
from gpuboost.problem.problem import Problem
from gpuboost.training.callbacks import TimeLimit
from gpuboost.training.curves import Curve, curve_of
from gpuboost.training.display import Audience
from gpuboost.training.monitor import Monitor
from gpuboost.training.parameters import Parameters
from gpuboost.training.preparation import on_other_rows
from gpuboost.training.task import Task
from gpuboost.training.tuning.defaults import MOST_TREES
from gpuboost.training.tuning.search import Choice
from gpuboost.training.tuning.trials import OutOfTime
from gpuboost.validation.cross import CrossFolds, DrawnFolds, GivenFolds
from gpuboost.validation.split import ValidationSplit

# Where the length is ours to choose, a fold takes the model's total step in fewer trees.
_MOST_SPEEDUP, _HIGHEST_RATE = 4.0, 0.15


class FoldResult(TypedDict):
    """What one fold leaves. If the rows are divided among workers, the first gets all of `raw`."""

    scores: dict[str, list[float]]  # by metric, after each tree
    sign: int  # of the last metric: -1 if greater is better, and else 1
    origins: np.ndarray  # each held-out row's position in the user's table
    raw: np.ndarray  # (held-out rows, outputs)


class CvResult(NamedTuple):
    """The scores, out-of-fold predictions and learning curves of all folds."""

    scores: dict[str, list[float]]  # by metric, then by fold
    predictions: np.ndarray | None  # on the first worker
    curves: dict[str, Curve]


class CrossValidation:
    """Trains on each fold. The constructor refuses unusable folds, before anything is trained."""

    def __init__(
        self,
        parameters: Parameters,
        task: Task,
        problem: Problem,
        dataset: Dataset,
        split: ValidationSplit,
        audience: Audience,
    ) -> None:
        self.parameters, self.task, self.audience = parameters, task, audience
        self.problem, self.dataset = problem, dataset
        self.folds: CrossFolds
        if task.folds is None:
            assert isinstance(parameters.cv, int)
            self.folds = DrawnFolds(dataset.train, split, parameters.cv, problem.seed)
        else:
            self.folds = GivenFolds(dataset.train, task.folds, problem.loss.ranks)
        self._n_given_rows = sum(dataset.all_workers.gather(task.train.source.n_rows))
        limits = [one.seconds for one in parameters.callbacks if isinstance(one, TimeLimit)]
        self._seconds = min(limits, default=math.inf)

    def with_best_length(self, choice: Choice, patience: int) -> Choice:
        """Stop each fold early, and return the choice with the length that suits their mean.

        It gets up to half of a time limit, as trials do, and then leaves the choice as it was.
        """
        settings = choice.settings
        if self.parameters.seeks_length and not choice.report["disagreeing"]:
            settings = replace(settings, n_estimators=MOST_TREES)
        results: dict[int, FoldResult] = {}
        try:
            with self.audience.bar("Choosing the length", None) as bar:
                longest = choice._replace(settings=settings, patience=patience)
                self._run_folds(longest, results, bar.update, self._seconds / 2)
        except OutOfTime:
            return choice
        n_models = self.parameters.n_models
        logs = [[*results[fold]["scores"].values()][-1] for fold in range(self.folds.count)]
        total = np.zeros(max(map(len, logs)))
        for log in logs:
            total += results[0]["sign"] * np.pad(log, (0, len(total) - len(log)), "edge")
        n_rounds = int(np.argmin(total[n_models - 1 :: n_models])) + 1
        return choice._replace(settings=replace(settings, n_estimators=n_rounds))

    def validate(
        self, choice: Choice, results: dict[int, FoldResult], after_batch: Callable[[], None]
    ) -> CvResult:
        """Score the choice on every fold, or raise `OutOfTime`.

        `results` holds the finished folds by number, which are not run again. Others are added as
        they finish, so that `after_batch` can save them.
        """
        settings = self._fold_settings(choice.settings)
        n_trees = settings.n_estimators * self.parameters.n_models
        with self.audience.bar("Cross-validating", n_trees * self.folds.count) as bar:

            def watch(n_new_trees: int) -> None:
                bar.update(n_new_trees)
                after_batch()

            bar.update(n_trees * len(results))
            exact = choice._replace(settings=settings, patience=None)
            self._run_folds(exact, results, watch, self._seconds)
        by_fold = [results[fold] for fold in range(self.folds.count)]
        worth = choice.settings.n_estimators / settings.n_estimators
        return CvResult(
            scores={
                name: [one["scores"][name][-1] for one in by_fold] for name in by_fold[0]["scores"]
            },
            predictions=self._predictions(by_fold) if self.dataset.all_workers.rank == 0 else None,
            curves={f"fold_{n}": curve_of(one["scores"], worth) for n, one in enumerate(by_fold)},
        )

    def _fold_settings(self, settings: Settings) -> Settings:
        """Return settings with the same total step in fewer trees, unless the user set either."""
        parameters = self.parameters
        is_ours = parameters.seeks_length and "learning_rate" not in parameters.pinned
        speedup = min(_MOST_SPEEDUP, _HIGHEST_RATE / settings.learning_rate)
        if not is_ours or speedup <= 1:
            return settings
        n_estimators = math.ceil(settings.n_estimators / speedup)
        rate = settings.learning_rate * settings.n_estimators / n_estimators
        return replace(settings, n_estimators=n_estimators, learning_rate=rate)

    def _run_folds(
        self, choice: Choice, results: dict[int, FoldResult], watch: Tick, seconds: float
    ) -> None:
        """Add the missing folds to `results`, unless the fit's time passes `seconds` first."""

        def watch_in_time(n_trees: int) -> None:
            watch(n_trees)
            is_late = time.perf_counter() - self.audience.began >= seconds
            if any(self.dataset.all_workers.gather(is_late)) and len(results) < self.folds.count:
                raise OutOfTime

        n_at_once = most_at_once(
            DatasetCache(self.problem, self.dataset),
            choice.settings,
            self._metrics(self.problem, choice),
            self.parameters.n_models,
        )
        runs = [partial(self._run_fold, choice, fold) for fold in range(self.folds.count)]
        side_by_side(self.dataset, runs, n_at_once, watch_in_time, results=results)

    def _metrics(self, problem: Problem, choice: Choice) -> list[str | OwnMetric]:
        wanted, backend = self.parameters.eval_metric, self.dataset.backend
        return logged_metrics(wanted, problem, backend, deciding=bool(choice.patience))

    def _run_fold(self, choice: Choice, fold: int, tick: Tick) -> FoldResult:
        dataset = self.dataset.divided(*self.folds.rows(fold)).without_peers()
        problem = on_other_rows(self.problem, self.task, dataset).with_constant(choice.constant)
        metrics, n_models = self._metrics(problem, choice), self.parameters.n_models
        run = run_or_average(DatasetCache(problem, dataset), choice.settings, n_models, metrics)
        monitor = Monitor(run.logbook, self.parameters, choice, self.audience.began)
        for trees in run.batches():
            tick(len(trees))
            if monitor.follow(trees, call_back=False):
                break
        run.logbook.truncate(monitor.n_seen)
        workers, origins = dataset.workers, dataset.evals[0].origins
        assert origins is not None
        output = run.evaluation_raw()
        own, nothing = (origins, output), (origins[:0], output[:0])
        parcels = workers.exchange([own, *[nothing] * (workers.count - 1)])
        return FoldResult(
            scores=run.logbook.history["validation_0"],
            sign=-1 if run.logbook.greater_is_better else 1,
            origins=np.concatenate([rows for rows, _ in parcels]),
            raw=np.concatenate([raw for _, raw in parcels]),
        )

    def _predictions(self, by_fold: list[FoldResult]) -> np.ndarray:
        """Return each row's mean over the folds that held it out, or NaN if none did."""
        link, counts, sums = self.problem.loss.link, np.zeros(self._n_given_rows), None
        for fold in by_fold:
            linked = apply_link(link, fold["raw"])
            if sums is None:
                sums = np.zeros((self._n_given_rows, linked.shape[1]))
            sums[fold["origins"]] += linked
            counts[fold["origins"]] += 1
        assert sums is not None
        sums /= np.where(counts > 0, counts, np.nan)[:, None]
        return sums if self.task.classes is not None else decide(link, None, sums)
