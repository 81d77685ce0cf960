"""Quick fits on folds, which show what helps and for how long."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuboost.cluster.shard import Shard
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.engine.logbook import OwnMetric
from gpuboost.engine.run import Ground, Run
from gpuboost.engine.settings import Settings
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


class Trials:
    """The last of the `metrics` decides. Past the `deadline`, any call raises `OutOfTime`."""

    def __init__(
        self,
        problem: Problem,
        folds: Sequence[Dataset],
        metrics: Sequence[str | OwnMetric],
        bar: Bar,
        deadline: float,
    ) -> None:
        self.problem, self.metrics, self.bar, self.deadline = problem, metrics, bar, deadline
        self.folds = [Ground(problem, fold) for fold in folds]
        self._sizes = [fold.evals[0].shard.total for fold in folds]

    def run(self, settings: Settings, stops_early: bool = True) -> Outcome:
        found = [self._logs(settings, fold, stops_early) for fold in self.folds]
        return self._outcome(settings, found)

    def challenge(self, settings: Settings, best: Outcome) -> Outcome | None:
        """None as soon as a third of the folds, at their best, trail the best trial."""
        found, lead = [], 0.0
        for fold, its_loss in zip(self.folds, best.losses.tolist(), strict=True):
            log, sign = self._logs(settings, fold, stops_early=True)
            found.append((log, sign))
            deciding = list(log.values())[-1]
            lead += its_loss - min(sign * score for score in deciding)
            if lead < 0 and 3 * len(found) >= len(self.folds):
                return None
        return self._outcome(settings, found)

    def _outcome(self, settings: Settings, found: list[tuple[dict, int]]) -> Outcome:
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
        targets, weights, raw = [], [], []
        units = self.problem.units
        for fold in self.folds:
            run, rows = Run(fold, settings), fold.dataset.evals[0]
            for _ in self._batches(run):
                pass
            targets.append(rows.targets)
            weights.append(np.ones(len(rows)) if rows.weights is None else rows.weights)
            raw.append(self.problem.backend.get(run.state.models.eval_raw).T)
            del run  # before the next one takes its memory
        offset = np.concatenate(raw) * units.scale + units.shift
        shard = Shard.of(self.problem.workers, len(offset))
        return Examples(shard, np.concatenate(targets), np.concatenate(weights), offset=offset)

    def _logs(
        self, settings: Settings, fold: Ground, stops_early: bool
    ) -> tuple[dict[str, list[float]], int]:
        """Return the metrics after each tree, and -1 if greater is better or else 1."""
        run = Run(fold, settings, self.metrics)
        scores, best = run.logbook.watched, 0
        sign = -1 if run.logbook.greater_is_better else 1
        for tree in (tree for trees in self._batches(run) for tree in trees):
            if sign * scores[tree] < sign * scores[best]:
                best = tree
            if stops_early and tree >= 1.5 * best + 30:
                run.logbook.truncate(tree + 1)
                break
        return run.logbook.history["validation_0"], sign

    def _batches(self, run: Run) -> Iterator[range]:
        for trees in run.batches():
            self.bar.update(len(trees))
            if any(self.problem.workers.gather(time.perf_counter() >= self.deadline)):
                raise OutOfTime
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
