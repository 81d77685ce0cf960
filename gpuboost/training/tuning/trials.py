"""Quick fits on folds, which show what helps and for how long."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuboost.cluster.shard import Shard
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.dataset.whole import is_small, whole
from gpuboost.engine.run import DatasetCache, Run
from gpuboost.engine.settings import Settings
from gpuboost.engine.side_by_side import RunResult, Tick, most_at_once, side_by_side
from gpuboost.metrics.kinds import OwnMetric
from gpuboost.problem.problem import Problem
from gpuboost.training.display import Bar

_NEAR = 0.5  # per cent


class OutOfTime(Exception):
    """The trials have had their part of a time limit."""


class Outcome(NamedTuple):
    """The mean learning curve of a trial's folds. Where greater is better, a loss is -score."""

    curve: np.ndarray  # the loss after each tree
    losses: np.ndarray  # of each fold, where the curve is lowest
    percent: float  # a change of the loss that counts as 1%
    improving: bool  # still, when the trees ran out
    curves: dict[str, np.ndarray]  # each metric, by tree

    @property
    def loss(self) -> float:
        return float(self.curve.min())

    @property
    def n_trees(self) -> float:
        """The middle of the lengths near the lowest loss, which varies less than the best one."""
        near = self.lengths_within(_NEAR)
        return math.sqrt(near[0] * near[-1])

    def lengths_within(self, percents: float) -> list[int]:
        return (np.flatnonzero(self.curve <= self.loss + percents * self.percent) + 1).tolist()

    def beats(self, other: "Outcome", percents: float) -> bool:
        """Say whether it wins by more than a margin, and by more than the folds disagree."""
        error = standard_error(other.losses - self.losses)
        return other.loss - self.loss > percents * other.percent + error

    def loss_at(self, n_trees: float) -> float:
        return _at(self.curve, n_trees)

    def scores(self, n_trees: float) -> dict[str, float]:
        return {name: _at(curve, n_trees) for name, curve in self.curves.items()}


def _at(curve: np.ndarray, n_trees: float) -> float:
    return float(curve[min(len(curve), max(1, round(n_trees))) - 1])


class _Log(NamedTuple):
    """One run on one fold."""

    metrics: dict[str, list[float]]  # after each tree
    sign: int  # of the deciding metric: -1 if greater is better, and else 1

    @property
    def least_loss(self) -> float:
        return min(self.sign * score for score in list(self.metrics.values())[-1])


class Trials:
    """The last of the `metrics` decides. Past the `deadline`, any call raises `OutOfTime`.

    The runs of one call go side by side, so ask for independent trials together.
    """

    def __init__(
        self,
        problem: Problem,
        folds: Sequence[Dataset],
        metrics: Sequence[str | OwnMetric],
        bar: Bar,
        deadline: float,
    ) -> None:
        n_outputs = problem.loss.n_outputs
        if problem.workers.count > 1 and all(is_small(fold, n_outputs) for fold in folds):
            problem, folds = problem.on_whole_rows(), [whole(fold) for fold in folds]
        self.problem, self.metrics, self.bar, self.deadline = problem, metrics, bar, deadline
        self.folds = [DatasetCache(problem, fold) for fold in folds]
        self._sizes = [fold.evals[0].shard.total for fold in folds]

    def run(self, settings: Settings, stops_early: bool = True) -> Outcome:
        return self.run_all([settings], stops_early)[0]

    def run_all(self, candidates: Sequence[Settings], stops_early: bool = True) -> list[Outcome]:
        logs = self._side_by_side(candidates, partial(self._log, stops_early))
        return [
            self._outcome(settings, [logs[place] for place in self._places(number)])
            for number, settings in enumerate(candidates)
        ]

    def challenge(self, settings: Settings, best: Outcome) -> Outcome | None:
        """None as soon as a third of the folds, at their best, trail the best trial."""
        return self.challenge_all([settings], best)[0]

    def challenge_all(self, candidates: Sequence[Settings], best: Outcome) -> list[Outcome | None]:
        def trails(number: int, logs: Mapping[int, _Log]) -> bool:
            """Folds count in their order, whichever finished first."""
            lead = 0.0
            for fold, place in enumerate(self._places(number)):
                if place not in logs:
                    break
                lead += float(best.losses[fold]) - logs[place].least_loss
                if lead < 0 and 3 * (fold + 1) >= len(self.folds):
                    return True
            return False

        logs = self._side_by_side(
            candidates,
            partial(self._log, True),
            is_needless=lambda place, logs: trails(place // len(self.folds), logs),
        )
        return [
            None
            if trails(number, logs)
            else self._outcome(settings, [logs[place] for place in self._places(number)])
            for number, settings in enumerate(candidates)
        ]

    def _places(self, candidate: int) -> range:
        """Return where a candidate's runs are in the list, one for each fold."""
        return range(candidate * len(self.folds), (candidate + 1) * len(self.folds))

    def _side_by_side(
        self,
        candidates: Sequence[Settings],
        run: Callable[[Settings, DatasetCache, Tick], RunResult],
        is_needless: Callable[[int, Mapping[int, RunResult]], bool] | None = None,
    ) -> dict[int, RunResult]:
        runs = [partial(run, settings, fold) for settings in candidates for fold in self.folds]
        n_at_once = 1
        if len(runs) > 1:
            n_at_once = min(most_at_once(self.folds[0], one, self.metrics) for one in candidates)
        return side_by_side(self.problem, runs, n_at_once, self._watch, is_needless)

    def _watch(self, n_trees: int) -> None:
        self.bar.update(n_trees)
        if any(self.problem.all_workers.gather(time.perf_counter() >= self.deadline)):
            raise OutOfTime

    def _outcome(self, settings: Settings, found: list[_Log]) -> Outcome:
        logs, signs = zip(*found, strict=True)
        by_fold = {name: _padded([log[name] for log in logs]) for name in logs[0]}
        curves = {name: self._mean(rows) for name, rows in by_fold.items()}
        deciding = list(curves)[-1]
        mean = signs[0] * curves[deciding]
        best = int(np.argmin(mean))
        percent = 0.01 * (1.0 if self.problem.loss.is_density else abs(float(mean[best])))
        outcome = Outcome(mean, signs[0] * by_fold[deciding][:, best], percent, False, curves)
        length, first_near = settings.n_estimators, outcome.lengths_within(_NEAR)[0]
        return outcome._replace(improving=best >= 0.8 * length and first_near >= 0.6 * length)

    def _mean(self, by_fold: np.ndarray) -> np.ndarray:
        return _total(by_fold * (np.array(self._sizes) / sum(self._sizes))[:, None])

    def held_out(self, settings: Settings) -> Examples:
        """Return the held-out rows of all folds, with the raw output of a run as their offset."""
        raw = self._side_by_side([settings], _held_out_raw)
        offset = np.concatenate([*raw.values()])
        sets = [fold.dataset.evals[0] for fold in self.folds]
        targets = [rows.targets for rows in sets]
        weights = [np.ones(len(rows)) if rows.weights is None else rows.weights for rows in sets]
        shard = Shard.of(self.problem.workers, len(offset))
        return Examples(shard, np.concatenate(targets), np.concatenate(weights), offset=offset)

    def _log(self, stops_early: bool, settings: Settings, fold: DatasetCache, tick: Tick) -> _Log:
        run = Run(fold, settings, self.metrics)
        scores, best = run.logbook.watched, 0
        sign = -1 if run.logbook.greater_is_better else 1
        for tree in (tree for trees in _batches(run, tick) for tree in trees):
            if sign * scores[tree] < sign * scores[best]:
                best = tree
            if stops_early and tree >= 1.5 * best + 15:
                run.logbook.truncate(tree + 1)
                break
        return _Log(run.logbook.history["validation_0"], sign)


def _held_out_raw(settings: Settings, fold: DatasetCache, tick: Tick) -> np.ndarray:
    run = Run(fold, settings)
    for trees in run.batches():
        tick(len(trees))
    return run.evaluation_raw()


def _batches(run: Run, tick: Tick) -> Iterator[range]:
    for trees in run.batches():
        tick(len(trees))
        yield trees


def _total(by_fold: np.ndarray) -> np.ndarray:
    return np.cumsum(by_fold, axis=0)[-1]  # in one order on every machine


def standard_error(by_fold: np.ndarray) -> float:
    """Return the standard error of the folds' mean; 0 for one fold."""
    n, mean = len(by_fold), math.fsum(by_fold) / len(by_fold)
    return math.hypot(*(by_fold - mean)) / math.sqrt(n * max(1, n - 1))


def _padded(logs: list[list[float]]) -> np.ndarray:
    longest = max(map(len, logs))
    return np.array([log + log[-1:] * (longest - len(log)) for log in logs])
