"""Quick fits on folds, which show what helps and for how long."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost.boosting.logbook import OwnMetric
from gpuboost.boosting.metrics import average
from gpuboost.boosting.problem import Problem
from gpuboost.cluster.shard import Shard
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.training.display import Bar
from gpuboost.training.parameters import Settings
from gpuboost.training.run import Ground, Run

_NEAR = 0.5  # per cent
_NEGLIGIBLE = 0.01  # of the held-out rows; see `Ground`


class OutOfTime(Exception):
    """The trials have had their part of a time limit."""


class Outcome(NamedTuple):
    """Of the mean curve of the folds. A loss is a score's negative, if greater is better."""

    losses: np.ndarray  # of each fold, where their mean is lowest
    loss: float  # that mean
    percent: float  # a change of the loss that counts as 1%
    n_trees: float  # the middle of those near the lowest loss, which varies less than the best
    improving: bool  # still, when the trees ran out
    curves: dict[str, np.ndarray]  # each metric, by tree

    def beats(self, other: "Outcome", percents: float) -> bool:
        """By more than a margin, and by more than the folds disagree."""
        error = _standard_errors((other.losses - self.losses)[:, None])[0]
        return other.loss - self.loss > percents * other.percent + error

    def scores(self, n_trees: float) -> dict[str, float]:
        return {
            name: float(curve[min(len(curve), max(1, round(n_trees))) - 1])
            for name, curve in self.curves.items()
        }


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
        self.folds = [Ground(problem, fold, _NEGLIGIBLE) for fold in folds]
        self._sizes = [fold.evals[0].shard.total for fold in folds]

    def run(self, settings: Settings) -> Outcome:
        return self._outcome(settings, [self._logs(settings, fold) for fold in self.folds])

    def challenge(self, settings: Settings, best: Outcome) -> Outcome | None:
        """None as soon as a third of the folds, at their best, trail the best trial."""
        found, lead = [], 0.0
        for fold, its_loss in zip(self.folds, best.losses.tolist(), strict=True):
            log, sign = self._logs(settings, fold)
            found.append((log, sign))
            deciding = list(log.values())[-1]
            lead += its_loss - min(sign * score for score in deciding)
            if lead < 0 and 3 * len(found) >= len(self.folds) and not self.problem.forecasts:
                return None
        return self._outcome(settings, found)

    def _outcome(self, settings: Settings, found: list[tuple[dict, int]]) -> Outcome:
        logs, signs = zip(*found, strict=True)
        by_fold = {name: _padded([log[name] for log in logs]) for name in logs[0]}
        curves = {name: self._mean(rows) for name, rows in by_fold.items()}
        deciding = list(curves)[-1]
        mean = signs[0] * curves[deciding]
        best = int(np.argmin(mean))
        loss = float(mean[best])
        percent = 0.01 * (1.0 if self.problem.loss.is_density else abs(loss))
        near = np.flatnonzero(mean <= loss + _NEAR * percent) + 1
        losses = signs[0] * by_fold[deciding]
        length, longest = settings.n_estimators, near[-1]
        if self.problem.forecasts:  # more trees count as worse only if the periods agree on it
            errors = _standard_errors(losses - losses[:, best, None])
            longest = np.flatnonzero(mean <= loss + _NEAR * percent + errors)[-1] + 1
        return Outcome(
            losses=losses[:, best],
            loss=loss,
            percent=percent,
            n_trees=math.sqrt(near[0] * longest),
            improving=best >= 0.8 * length and near[0] >= 0.6 * length,
            curves=curves,
        )

    def _mean(self, by_fold: np.ndarray) -> np.ndarray:
        return _total(by_fold * (np.array(self._sizes) / sum(self._sizes))[:, None])

    def held_out(self, settings: Settings) -> list[Examples]:
        """Each fold's held-out rows, with the raw output of a run as their offset."""
        found, units = [], self.problem.units
        for fold in self.folds:
            run = Run(fold, settings)
            for _ in self._batches(run):
                pass
            raw = self.problem.backend.get(run.state.models.eval_raw).T
            found.append(replace(fold.dataset.evals[0], offset=raw * units.scale + units.shift))
            del run  # before the next one takes its memory
        return found

    def quantile_shift(self, settings: Settings, levels: np.ndarray) -> tuple[np.ndarray, float]:
        """The constants that held-out rows would add to the outputs, and their loss then.

        Fitted quantiles cling to the training rows, and without a shift cover too few new ones.
        """
        sets = self.held_out(settings)
        targets = np.concatenate([one.targets for one in sets])
        weights = np.concatenate(
            [np.ones(len(one)) if one.weights is None else one.weights for one in sets]
        )
        raw = np.concatenate([one.offset for one in sets if one.offset is not None])
        held = Examples(Shard.of(self.problem.workers, len(raw)), targets, weights, offset=raw)
        shift = self.problem.loss.start(held)
        errors = held.targets - raw - shift
        pinball = np.maximum(levels * errors, (levels - 1) * errors)
        return shift, average([held.mean(column) for column in pinball.T])

    def _logs(self, settings: Settings, fold: Ground) -> tuple[dict[str, list[float]], int]:
        """The metrics after each tree, until the best is far behind."""
        run = Run(fold, settings, self.metrics)
        scores, best = run.logbook.watched, 0
        sign = -1 if run.logbook.greater_is_better else 1
        for tree in (tree for trees in self._batches(run) for tree in trees):
            if sign * scores[tree] < sign * scores[best]:
                best = tree
            if tree >= (3 * best + 100 if self.problem.forecasts else 1.5 * best + 30):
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


def _standard_errors(by_fold: np.ndarray) -> np.ndarray:
    """Of each column's mean; 0 for one fold."""
    n = len(by_fold)
    size = np.abs(by_fold).max() or 1.0  # so that no square overflows
    deviations = (by_fold - _total(by_fold) / n) / size
    return size * np.sqrt(_total(deviations * deviations) / (n * max(1, n - 1)))


def _padded(logs: list[list[float]]) -> np.ndarray:
    longest = max(map(len, logs))
    return np.array([log + log[-1:] * (longest - len(log)) for log in logs])
