"""Quick fits on folds of the training rows, which show what helps and for how long."""

import math
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from gpuboost.boosting.problem import Problem
from gpuboost.cluster.shard import Shard
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.model.links import Link
from gpuboost.training.parameters import Settings
from gpuboost.training.run import Ground, Run

FOLDS = 5
# A larger table is tried on a sample of so many rows or cells, but of no fewer than LEAST_ROWS.
MOST_ROWS, MOST_CELLS, LEAST_ROWS = 500_000, 50_000_000, 50_000
_RARE_ROWS, _RARE_FACTOR = (
    5_000,
    8,
)  # it grows up to that many times, to hold so many of a rare class
_NEAR = 0.5  # per cent
_ENOUGH_HELD_OUT = 6_000  # rows, over all the folds that are run


class Outcome(NamedTuple):
    """Of the mean curve of the folds."""

    loss: float  # the lowest; a score's negative, if greater is better
    percent: float  # a change of the loss that counts as 1%
    n_trees: float  # the middle of those near the lowest loss, which varies less than the best
    improving: bool  # still, when the trees ran out
    score: float


class Trials:
    def __init__(self, problem: Problem, dataset: Dataset, bar: tqdm) -> None:
        self.problem, self.bar, train = problem, bar, dataset.train
        assert train.shares is not None
        self.sampled = _sampled_share(problem, dataset)
        fold_of = np.minimum(train.shares * np.float32(FOLDS / self.sampled), FOLDS).astype(np.int8)
        sizes = train.shard.sums_by_class(fold_of, FOLDS + 1, None)[:FOLDS]
        n_folds = 1 if problem.has_time else math.ceil(_ENOUGH_HELD_OUT * FOLDS / train.shard.total)
        self.folds = [
            Ground(problem, dataset.split((fold_of != fold) & (fold_of < FOLDS), fold_of == fold))
            for fold in np.flatnonzero(sizes)[:n_folds]
        ]
        self.outcomes: dict[Settings, Outcome] = {}

    def run(self, settings: Settings) -> Outcome:
        if settings not in self.outcomes:
            curves, signs = zip(*(self._losses(settings, fold) for fold in self.folds), strict=True)
            longest = max(map(len, curves))
            mean = sum(np.pad(one, (0, longest - len(one)), "edge") for one in curves) / len(curves)
            loss = float(np.min(mean))
            # A change of units adds to a log density, and multiplies any other loss.
            percent = 0.01 * (1.0 if self.problem.loss.link == Link.GAUSSIAN else abs(loss))
            near = np.flatnonzero(mean <= loss + _NEAR * percent) + 1
            improving = bool(np.argmin(mean) >= 0.8 * settings.n_estimators)
            middle = math.sqrt(near[0] * near[-1])
            self.outcomes[settings] = Outcome(loss, percent, middle, improving, signs[0] * loss)
        return self.outcomes[settings]

    def margin(self, settings: Settings) -> np.ndarray:
        """The constants that held-out rows would add to the outputs.

        Fitted quantiles cling to the training rows, and without them cover too few new ones.
        """
        problem, targets, weights, outputs = self.problem, [], [], []
        for fold in self.folds:
            run, held = Run(fold, settings), fold.dataset.evals[0]
            for trees in run.batches():
                self.bar.update(len(trees))
            outputs.append(problem.backend.get(run.state.models.eval_raw).T)
            targets.append(held.targets)
            weights.append(np.ones(len(held)) if held.weights is None else held.weights)
            del run  # before the next one takes its memory
        raw = np.concatenate(outputs) * problem.units.scale + problem.units.shift
        shard = Shard.of(problem.workers, len(raw))
        return problem.loss.start(
            Examples(shard, np.concatenate(targets), np.concatenate(weights), offset=raw)
        )

    def _losses(self, settings: Settings, fold: Ground) -> tuple[np.ndarray, int]:
        """The held-out loss after each tree, until the best is a third of the trees behind."""
        run = Run(fold, settings, [self.problem.loss.metric])
        scores, best = run.logbook.watched, 0
        sign = -1 if run.logbook.greater_is_better else 1
        for trees in run.batches():
            self.bar.update(len(trees))
            for tree in trees:
                best = tree if sign * scores[tree] < sign * scores[best] else best
                if tree >= 1.5 * best + 30:
                    return sign * np.array(scores[: tree + 1]), sign
        return sign * np.array(scores), sign


def _sampled_share(problem: Problem, dataset: Dataset) -> float:
    """The share of the training rows that trials use."""
    train, n_rows = dataset.train, dataset.train.shard.total
    n_inputs = max(1, len(dataset.bins) + len(dataset.codes))
    wanted: float = min(MOST_ROWS, max(LEAST_ROWS, MOST_CELLS // n_inputs))
    if n_rows > wanted and problem.loss.link in (Link.BINARY, Link.SOFTMAX):
        counts = train.shard.sums_by_class(
            train.targets[:, 0], max(2, problem.loss.n_outputs), None
        )
        minority = max(1.0, n_rows - counts.max())
        wanted = min(_RARE_FACTOR * wanted, max(wanted, n_rows * _RARE_ROWS / minority))
    # A few huge bundles must still fill every fold.
    return min(1.0, max(wanted / n_rows, 4 * FOLDS / train.n_bundles))
