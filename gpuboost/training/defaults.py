"""What "auto" means. `docs/parameters.md` states these rules and `docs/benchmarks.md` the evidence.

A model's *travel* is its number of trees times its rate. The best travel depends on how much
signal the data holds, and little on the rate, so quick trials at a high rate can measure it.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost.boosting.losses import Custom
from gpuboost.boosting.problem import Problem
from gpuboost.dataset.dataset import Dataset
from gpuboost.runtime.arithmetic import raised
from gpuboost.training.callbacks import TimeLimit
from gpuboost.training.display import progress_bar
from gpuboost.training.parameters import Parameters, Settings, SomeSettings
from gpuboost.training.run import Ground
from gpuboost.training.trials import Outcome, Trials

_USUAL = Settings(
    n_estimators=1_000,
    learning_rate=0.05,
    max_depth=6,
    grow_policy="symmetric",
    boosting_type="plain",
    score_function="gain",
    reg_lambda=5.0,
    min_split_gain=0.0,
    min_child_weight=0.0,
    subsample=1.0,
    colsample_bylevel=0.5,
    random_strength=2.0,
    newton_steps=1,
    max_bin=255,
    max_ctr_complexity=4,
    rotated_splits=True,
)
_UNDERIVED = {"max_ctr_complexity": 1, "rotated_splits": False}
_DEEP = {"max_depth": 8, "reg_lambda": 1.0}
FEW_INPUTS = 5  # half of so few would often leave a level nothing useful to split on
SMALL_ROWS = 4_096
DEEP_ROWS = 10_000
COMPARED_ROWS = 100_000  # with more, neither a chance split nor prediction shift does much harm
TRIAL_ROWS = 20  # with fewer, a held-out part says nothing
TRIAL_RATE = 0.2
NOISY_TRAVEL = 10.0  # a trial that is at its best by then has met more noise than signal
LEAST_RATE = 0.015
_TRAVEL_POWER = 0.37  # how the best travel grows with the rows
STOPPED_TREES = 10_000  # the most trees of a fit that something else is to stop


def runs_trials(parameters: Parameters) -> bool:
    """Whether the number of trees is ours to find, and nothing else will end the fit."""
    return "n_estimators" not in parameters.pinned and not _is_stopped(parameters)


class Choice(NamedTuple):
    settings: Settings
    scores: dict[str, float]  # held out, if trials were run
    margin: np.ndarray  # added to each output after training; see `Trials.margin`


def choose(parameters: Parameters, problem: Problem, dataset: Dataset) -> Choice:
    pinned, n_rows, loss = parameters.pinned, dataset.train.shard.total, problem.loss
    chosen, margin = _by_size(dataset, n_rows), np.zeros(loss.n_outputs)
    travel, budget = _likely_travel(n_rows), _tree_budget(n_rows)
    # The metric of a user's own loss is unknown, so a trial could not be judged.
    if (
        not runs_trials(parameters)
        or dataset.train.n_bundles < TRIAL_ROWS
        or isinstance(loss, Custom)
    ):
        chosen |= _without_trials(pinned, n_rows) | _trees_and_rate(parameters, travel, budget)
        return Choice(replace(_USUAL, **chosen | pinned), {}, margin)
    Ground(problem, dataset).plan(
        replace(_USUAL, **chosen | pinned)
    )  # no trial is wasted on a fit too large
    rate = max(TRIAL_RATE, pinned.get("learning_rate", 0.0))
    quick: SomeSettings = pinned | {"n_estimators": budget // 4, "learning_rate": rate}
    with progress_bar(parameters.verbose, "Choosing settings", None) as bar:
        trials = Trials(problem, dataset, bar)
        chosen, outcome = _best_trial(trials, chosen, quick, n_rows)
        if outcome.improving:
            travel = max(travel, 2 * rate * quick["n_estimators"])
        else:  # more rows and a lower rate both go further
            travel = 1.4 * rate * outcome.n_trees * raised(1 / trials.sampled, _TRAVEL_POWER)
        if loss.name == "quantile":
            quick["n_estimators"] = math.ceil(travel / rate)
            margin = trials.margin(replace(_USUAL, **chosen | quick))
    chosen |= _trees_and_rate(parameters, travel, budget)
    return Choice(replace(_USUAL, **chosen | pinned), {loss.metric: outcome.score}, margin)


def _by_size(dataset: Dataset, n_rows: int) -> SomeSettings:
    chosen: SomeSettings = {}
    if n_rows < SMALL_ROWS:
        depth = 4 if n_rows < SMALL_ROWS // 2 else 5
        chosen = {"max_depth": depth, "reg_lambda": 2.0, "random_strength": 1.0}
    if len(dataset.bins) + len(dataset.codes) <= FEW_INPUTS:
        chosen["colsample_bylevel"] = 1.0
    return chosen


def _without_trials(pinned: SomeSettings, n_rows: int) -> SomeSettings:
    """Where the user sets the length, a fit is more often too short than too long.

    But the cosine score on a small table signals a fear of over-training, so it keeps the noise.
    """
    cautious = n_rows < SMALL_ROWS and pinned.get("score_function") == "cosine"
    noise = _USUAL.random_strength if cautious else 0.5
    return {"colsample_bylevel": 1.0, "random_strength": noise, "reg_lambda": 2.0}


def _best_trial(
    trials: Trials, chosen: SomeSettings, fixed: SomeSettings, n_rows: int
) -> tuple[SomeSettings, Outcome]:
    """Each change is tried only on data where it has a chance."""

    def outcome(change: SomeSettings) -> Outcome:
        return trials.run(replace(_USUAL, **chosen | change | fixed))

    def best(*changes: SomeSettings) -> SomeSettings:
        return min(changes, key=lambda change: outcome(change).loss)

    if n_rows <= COMPARED_ROWS:
        # Derived features do better at the final rate than at a trial's, hence the margin.
        if outcome(_UNDERIVED).loss < outcome({}).loss - outcome({}).percent:
            chosen = chosen | _UNDERIVED
        noisy = outcome({}).n_trees * fixed["learning_rate"] <= NOISY_TRAVEL
        if noisy and (trials.problem.has_time or trials.folds[0].dataset.permuted):
            chosen = chosen | best({"boosting_type": "ordered"}, {})
    if n_rows >= DEEP_ROWS and outcome({}).improving:
        chosen = chosen | best({}, _DEEP, _DEEP | {"grow_policy": "depthwise"})
    return chosen, outcome({})


def _is_stopped(parameters: Parameters) -> bool:
    timed = any(isinstance(callback, TimeLimit) for callback in parameters.callbacks)
    return timed or parameters.early_stopping_rounds is not None


def _likely_travel(n_rows: int) -> float:
    """Without a measurement: about 15 for a thousand rows, and 200 for a million."""
    return min(500.0, 1.2 * raised(n_rows, _TRAVEL_POWER))


def _tree_budget(n_rows: int) -> int:
    return min(2_000, 100 + 25 * math.isqrt(n_rows))


def _trees_and_rate(parameters: Parameters, travel: float, budget: int) -> SomeSettings:
    pinned = parameters.pinned
    if "n_estimators" in pinned or _is_stopped(parameters):
        rate = travel / 1_000 * raised(1_000 / pinned.get("n_estimators", 1_000), 0.75)
        return {"n_estimators": STOPPED_TREES, "learning_rate": _rounded(min(0.5, rate))}
    rate = pinned.get("learning_rate") or _rounded(max(LEAST_RATE, travel / budget))
    return {"n_estimators": math.ceil(min(STOPPED_TREES, travel / rate)), "learning_rate": rate}


def _rounded(rate: float) -> float:
    return float(f"{rate:.2g}")
