"""Quick fits on parts of the training rows, which show how long boosting keeps helping."""

from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from gpuboost.training import permutations
from gpuboost.training.display import progress_bar
from gpuboost.training.examples import Selection
from gpuboost.training.parameters import Settings
from gpuboost.training.problem import Problem
from gpuboost.training.run import Run

FOLDS = 5
_ENOUGH_HELD_OUT = 6_000  # rows, over all the folds that are run


class Outcome(NamedTuple):
    n_trees: int  # at which the mean score of the folds was best
    score: float


def run_trials(problem: Problem, settings: Settings, train: Selection, verbose: bool | None) -> Outcome:
    share = permutations.holdout_share(train, problem.seed, problem.has_time, problem.loss.link)
    n_folds = 1 if problem.has_time else min(FOLDS, -(-_ENOUGH_HELD_OUT * FOLDS // len(train)))
    curves, sign = [], 1
    with progress_bar(verbose, "Choosing settings", None) as bar:
        for fold in range(n_folds):
            held = (share * FOLDS).astype(int) == fold
            if held.any() and not held.all():
                kept, held_out = permutations.split(train, held)
                run = Run(problem, settings, kept, [held_out], [problem.loss.metric])
                sign = -1 if run.evaluation.greater_is_better else 1
                curves.append(_losses(run, sign, bar))
                del run  # before the next one takes its memory
    longest = max(map(len, curves))
    mean = sum(np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves) / len(curves)
    best = int(np.argmin(mean))
    return Outcome(best + 1, sign * float(mean[best]))


def _losses(run: Run, sign: int, bar: tqdm) -> np.ndarray:
    """The held-out loss after each tree, until the best is a third of the trees behind."""
    scores, best = run.evaluation.watched, 0
    for trees in run.batches():
        bar.update(len(trees))
        for tree in trees:
            best = tree if sign * scores[tree] < sign * scores[best] else best
            if tree >= 1.5 * best + 30:
                return sign * np.array(scores[: tree + 1])
    return sign * np.array(scores)
