"""Quick fits on parts of the training rows, which show what helps and for how long."""

import math
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from gpuboost.model.links import Link
from gpuboost.training import permutations
from gpuboost.training.examples import Selection
from gpuboost.training.parameters import Settings
from gpuboost.training.problem import Problem
from gpuboost.training.run import Run

FOLDS = 5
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
    def __init__(self, problem: Problem, train: Selection, bar: tqdm) -> None:
        self.problem, self.bar = problem, bar
        share = permutations.holdout_share(train, problem.seed, problem.has_time, problem.loss.link)
        if share.min() == share.max():  # every class has one row
            share = permutations.holdout_share(train, problem.seed, False, Link.IDENTITY)
        n_folds = 1 if problem.has_time else -(-_ENOUGH_HELD_OUT * FOLDS // len(train))
        fold = (share * FOLDS).astype(np.int8)
        self.folds = [permutations.split(train, fold == one) for one in np.unique(fold)[:n_folds]]
        self.outcomes: dict[Settings, Outcome] = {}

    def run(self, settings: Settings) -> Outcome:
        if settings not in self.outcomes:
            curves, signs = zip(*(self._losses(settings, *f) for f in self.folds), strict=True)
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
        for kept, held in self.folds:
            run = Run(problem, settings, kept, [held])
            for trees in run.batches():
                self.bar.update(len(trees))
            outputs.append(run.backend.get(run.ws.models.eval_raw).T)
            targets.append(held.targets)
            weights.append(np.ones(len(held)) if held.weights is None else held.weights)
            del run  # before the next one takes its memory
        raw = np.concatenate(outputs) * problem.units.scale + problem.units.shift
        return problem.loss.start(np.concatenate(targets), np.concatenate(weights), raw)

    def _losses(
        self, settings: Settings, kept: Selection, held: Selection
    ) -> tuple[np.ndarray, int]:
        """The held-out loss after each tree, until the best is a third of the trees behind."""
        run = Run(self.problem, settings, kept, [held], [self.problem.loss.metric])
        scores, best = run.evaluation.watched, 0
        sign = -1 if run.evaluation.greater_is_better else 1
        for trees in run.batches():
            self.bar.update(len(trees))
            for tree in trees:
                best = tree if sign * scores[tree] < sign * scores[best] else best
                if tree >= 1.5 * best + 30:
                    return sign * np.array(scores[: tree + 1]), sign
        return sign * np.array(scores), sign
