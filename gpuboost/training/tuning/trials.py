"""Quick fits on held-out folds, which show which settings help and how many trees they need.

A *trial* is one candidate's settings, tried on every fold. A *run* is its fit on one fold. This
module carries out trials and compares them, and `search` decides which candidates to try.
"""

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
from gpuboost.engine.cache import DatasetCache
from gpuboost.engine.run import Run
from gpuboost.engine.settings import Settings
from gpuboost.engine.side_by_side import RunResult, Tick, most_at_once, side_by_side
from gpuboost.metrics.kinds import OwnMetric
from gpuboost.problem.problem import Problem
from gpuboost.training.display import Bar

_NEAR = 0.5  # a loss within so many per cent of the lowest counts as near it


class OutOfTime(Exception):
    """Trials or folds have used up the time that a `TimeLimit` leaves them."""


class Outcome(NamedTuple):
    """The result of one trial: the mean learning curve of its folds.

    A lower loss is always better, so the loss of a metric such as AUC is its negative.
    """

    curve: np.ndarray  # the loss after each tree
    losses: np.ndarray  # each fold's loss at the length where the mean curve is lowest
    percent: float  # a change of the loss that counts as 1%
    improving: bool  # whether the loss was still falling when the trees ran out
    curves: dict[str, np.ndarray]  # each metric after each tree, with its own sign

    @property
    def loss(self) -> float:
        """The lowest loss on the curve."""
        return float(self.curve.min())

    @property
    def n_trees(self) -> float:
        """The length to train for: the geometric middle of those whose loss is near the lowest.

        That varies less between samples than the very best length does.
        """
        near = self.lengths_within(_NEAR)
        return math.sqrt(near[0] * near[-1])

    def lengths_within(self, percents: float) -> list[int]:
        """Return the numbers of trees whose loss is within so many per cent of the lowest."""
        return (np.flatnonzero(self.curve <= self.loss + percents * self.percent) + 1).tolist()

    def beats(self, other: "Outcome", percents: float) -> bool:
        """Say whether its loss is below another's by `percents`, plus the folds' standard error."""
        error = standard_error(other.losses - self.losses)
        return other.loss - self.loss > percents * other.percent + error

    def loss_at(self, n_trees: float) -> float:
        """Return the loss after so many trees, or the last one if the trial was shorter."""
        return _score_at(self.curve, n_trees)

    def scores(self, n_trees: float) -> dict[str, float]:
        """Return every metric after so many trees, or after the last if the trial was shorter."""
        return {name: _score_at(curve, n_trees) for name, curve in self.curves.items()}


def _score_at(curve: np.ndarray, n_trees: float) -> float:
    return float(curve[min(len(curve), max(1, round(n_trees))) - 1])


class _FoldScores(NamedTuple):
    """The scores of one run on its fold's held-out rows."""

    metrics: dict[str, list[float]]  # after each tree
    sign: int  # of the deciding metric: -1 if greater is better, and else 1

    @property
    def least_loss(self) -> float:
        return min(self.sign * score for score in list(self.metrics.values())[-1])


class Trials:
    """Tries settings on a fixed list of folds, each a dataset with one evaluation set.

    The last of the `metrics` decides. Once `time.perf_counter()` has passed the `deadline`, any
    call raises `OutOfTime`. A trial's runs go side by side, on threads or on workers.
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
        if folds[0].workers.count > 1 and all(is_small(fold, n_outputs) for fold in folds):
            folds = [whole(fold) for fold in folds]
        self.problem, self.metrics, self.bar, self.deadline = problem, metrics, bar, deadline
        self.folds = [DatasetCache(problem, fold) for fold in folds]
        self._sizes = [fold.evals[0].shard.total for fold in folds]

    def run(self, settings: Settings, stops_early: bool = True) -> Outcome:
        """Try some settings on every fold.

        With `stops_early`, a run ends once it is well past its best tree.
        """
        logs = self._side_by_side(settings, partial(self._run_fold, stops_early))
        return self._outcome(settings, [*logs.values()])

    def challenge(self, settings: Settings, best: Outcome) -> Outcome | None:
        """Try settings against the best trial so far, and return None if they fall behind.

        To save time, it gives up as soon as a third or more of the folds have run and their lowest
        losses add up to more than those of `best`.
        """

        def trails(logs: Mapping[int, _FoldScores]) -> bool:
            """Count the folds in their order, so that timing cannot change the answer."""
            lead = 0.0
            for fold, best_loss in enumerate(best.losses):
                if fold not in logs:
                    break
                lead += float(best_loss) - logs[fold].least_loss
                if lead < 0 and 3 * (fold + 1) >= len(self.folds):
                    return True
            return False

        logs = self._side_by_side(settings, partial(self._run_fold, True), is_decided=trails)
        return None if trails(logs) else self._outcome(settings, [*logs.values()])

    def _side_by_side(
        self,
        settings: Settings,
        run: Callable[[Settings, DatasetCache, Tick], RunResult],
        is_decided: Callable[[Mapping[int, RunResult]], bool] | None = None,
    ) -> dict[int, RunResult]:
        """Call `run` on every fold, and return the results by the folds' numbers.

        The remaining runs are left out once `is_decided(the results so far)`.
        """
        runs = [partial(run, settings, fold) for fold in self.folds]
        n_at_once = most_at_once(self.folds[0], settings, self.metrics) if len(runs) > 1 else 1
        return side_by_side(self.folds[0].dataset, runs, n_at_once, self._watch, is_decided)

    def _watch(self, n_trees: int) -> None:
        """Count finished trees on the bar, and raise on all workers together if time is up."""
        self.bar.update(n_trees)
        workers = self.folds[0].dataset.all_workers
        if any(workers.gather(time.perf_counter() >= self.deadline)):
            raise OutOfTime

    def _outcome(self, settings: Settings, found: list[_FoldScores]) -> Outcome:
        """Average the folds' scores, weighted by their held-out rows."""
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
        weighted = by_fold * (np.array(self._sizes) / sum(self._sizes))[:, None]
        return np.cumsum(weighted, axis=0)[-1]  # which adds in one order on every machine

    def held_out(self, settings: Settings) -> Examples:
        """Return the held-out rows of all folds, with the raw output of a run as their offset."""
        raw = self._side_by_side(settings, _held_out_raw)
        offset = np.concatenate([*raw.values()])
        sets = [fold.dataset.evals[0] for fold in self.folds]
        targets = [rows.targets for rows in sets]
        weights = [np.ones(len(rows)) if rows.weights is None else rows.weights for rows in sets]
        shard = Shard.of(sets[0].shard.workers, len(offset))
        return Examples(shard, np.concatenate(targets), np.concatenate(weights), offset=offset)

    def _run_fold(
        self, stops_early: bool, settings: Settings, fold: DatasetCache, tick: Tick
    ) -> _FoldScores:
        """Train on one fold, and return its held-out scores after each tree."""
        run = Run(fold, settings, self.metrics)
        scores, best = run.logbook.watched, 0
        sign = -1 if run.logbook.greater_is_better else 1
        for tree in _trees(run, tick):
            if sign * scores[tree] < sign * scores[best]:
                best = tree
            if stops_early and tree >= 1.5 * best + 15:
                run.logbook.truncate(tree + 1)
                break
        return _FoldScores(run.logbook.history["validation_0"], sign)


def _held_out_raw(settings: Settings, fold: DatasetCache, tick: Tick) -> np.ndarray:
    """Train on one fold, and return the (rows, outputs) raw output for its held-out rows."""
    run = Run(fold, settings)
    for trees in run.batches():
        tick(len(trees))
    return run.evaluation_raw()


def _trees(run: Run, tick: Tick) -> Iterator[int]:
    """Grow a run batch by batch, and yield the number of each finished tree."""
    for trees in run.batches():
        tick(len(trees))
        yield from trees


def standard_error(by_fold: np.ndarray) -> float:
    """Return the standard error of the folds' mean; 0 for one fold."""
    n, mean = len(by_fold), math.fsum(by_fold) / len(by_fold)
    return math.hypot(*(by_fold - mean)) / math.sqrt(n * max(1, n - 1))


def _padded(logs: list[list[float]]) -> np.ndarray:
    """Return (folds, trees), in which a fold that stopped early repeats its last score."""
    longest = max(map(len, logs))
    return np.array([log + log[-1:] * (longest - len(log)) for log in logs])
