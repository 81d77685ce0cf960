"""What "auto" means. `docs/parameters.md` states these rules and `docs/benchmarks.md` the evidence.

A model's *travel* is its number of trees times its rate. The best travel depends on how much
signal the data holds, and little on the rate, so quick trials at a high rate can measure it.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost.boosting.losses import FailureTime, Loss, Quantile
from gpuboost.boosting.problem import Problem
from gpuboost.dataset.dataset import Dataset
from gpuboost.model.links import Link
from gpuboost.runtime.arithmetic import raised
from gpuboost.training.callbacks import TimeLimit
from gpuboost.training.display import Audience, Bar
from gpuboost.training.metrics import logged_metrics
from gpuboost.training.parameters import Parameters, Settings, SomeSettings
from gpuboost.training.run import Ground
from gpuboost.training.tuning.folds import make_folds, sampled_share
from gpuboost.training.tuning.trials import Outcome, OutOfTime, Trials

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
    date_instants=True,
)
_UNDERIVED = {"max_ctr_complexity": 1, "rotated_splits": False}
_DEEP = {"max_depth": 8}
FEW_INPUTS = 5  # half of so few would often leave a level nothing useful to split on
MANY_INPUTS = 500
SMALL_ROWS = 4_096
DEEP_ROWS = 10_000
COMPARED_ROWS = 100_000  # with more, neither a chance split nor prediction shift does much harm
MANY_SPARSE = 5_000  # with more, ordered or deep trees would take most of a fit's time and memory
TRIAL_ROWS = 20  # with fewer, a held-out part says nothing
TRIAL_RATE = 0.2
NOISY_TRAVEL = 10.0  # a trial that is at its best by then has met more noise than signal
LEAST_RATE = 0.015
_TRAVEL_POWER = 0.37  # how the best travel grows with the rows
_FINAL_TRAVEL = 1.4  # over a trial's: more rows and a lower rate both go further
MOST_TREES = 10_000
_TRIALS_SHARE = 0.5  # of a time limit
_SCALE_ROUNDS, _SETTLED_SCALE = 4, 0.8  # a scale is sought again if it fell below that share


class Choice(NamedTuple):
    settings: Settings
    scores: dict[str, float]  # what trials expect of the whole fit
    quantile_shift: np.ndarray
    patience: int | None  # stop after so many trees without a better score, and keep the best
    noise_scale: float | None = None  # of a failure time, if trials have found it

    def applied_to(self, problem: Problem) -> Problem:
        return replace(_rescaled(problem, self.noise_scale), quantile_shift=self.quantile_shift)


def runs_trials(parameters: Parameters, loss: Loss) -> bool:
    return parameters.seeks_length or _seeks_noise_scale(loss)


def _seeks_noise_scale(loss: Loss) -> bool:
    return isinstance(loss, FailureTime) and loss.given_scale is None


def choose(
    parameters: Parameters, problem: Problem, dataset: Dataset, judged: bool, audience: Audience
) -> Choice:
    """If `judged`, the last evaluation set chooses; else held-out training rows do."""
    pinned, n_rows = parameters.pinned, dataset.train.shard.total
    search = _Search(parameters, problem, dataset)
    if runs_trials(parameters, problem.loss) and n_rows >= TRIAL_ROWS:
        # With the length set, an evaluation set has no say in the trees.
        search.try_out(judged and parameters.seeks_length, audience)
    length = _trees_and_rate(pinned, search.travel, _tree_budget(n_rows))
    patience = parameters.early_stopping_rounds
    if patience and judged:
        length["n_estimators"] = MOST_TREES
    elif parameters.seeks_length and judged:
        patience = max(50, length["n_estimators"] // 4)
        length["n_estimators"] = min(MOST_TREES, length["n_estimators"] + 2 * patience)
    settings = replace(_USUAL, **search.chosen | length | pinned)
    return Choice(settings, search.scores, search.quantile_shift, patience, search.noise_scale)


def _rescaled(problem: Problem, noise_scale: float | None) -> Problem:
    if noise_scale is None or not isinstance(problem.loss, FailureTime):
        return problem
    loss, units = problem.loss.rescaled(problem.units, noise_scale)
    return replace(problem, loss=loss, units=units)


class _Search:
    """What has been chosen so far. It stays whole if the trials run out of time."""

    def __init__(self, parameters: Parameters, problem: Problem, dataset: Dataset) -> None:
        self.parameters, self.problem, self.dataset = parameters, problem, dataset
        self.n_rows = dataset.train.shard.total
        self.chosen, self.travel = _by_shape(problem, dataset), _likely_travel(self.n_rows)
        self.scores: dict[str, float] = {}
        self.noise_scale: float | None = None
        self.quantile_shift = np.zeros(problem.loss.n_outputs)
        if parameters.quantile_shift is not None:
            self.quantile_shift += parameters.quantile_shift
        self.rate = max(TRIAL_RATE, parameters.pinned.get("learning_rate", 0.0))
        self.n_trees = _tree_budget(self.n_rows) // 4

    def settings(self, change: SomeSettings) -> Settings:
        """Of a trial."""
        quick: SomeSettings = {"n_estimators": self.n_trees, "learning_rate": self.rate}
        return replace(_USUAL, **self.chosen | change | self.parameters.pinned | quick)

    def try_out(self, judged: bool, audience: Audience) -> None:
        parameters, problem, dataset = self.parameters, self.problem, self.dataset
        Ground(problem, dataset).plan(self.settings({}))  # wastes no trial on a fit too large
        limits = [one.seconds for one in parameters.callbacks if isinstance(one, TimeLimit)]
        deadline = audience.began + _TRIALS_SHARE * min(limits, default=math.inf)
        with audience.bar("Choosing settings", None) as bar, suppress(OutOfTime):
            sampled = sampled_share(problem, dataset)
            folds = make_folds(problem, dataset, sampled, judged)
            if folds and _seeks_noise_scale(problem.loss):
                self._find_noise_scale(folds[0], bar, deadline)
            if folds and parameters.seeks_length:
                problem = _rescaled(problem, self.noise_scale)
                wanted = parameters.eval_metric if judged else ()
                metrics = logged_metrics(wanted, problem, deciding=True)
                self._compare(Trials(problem, folds, metrics, bar, deadline), sampled)

    def _find_noise_scale(self, fold: Dataset, bar: Bar, deadline: float) -> None:
        """A censored row's pull depends on the noise about the model, which held-out rows show."""
        loss, settings = self.problem.loss, self.settings({})
        assert isinstance(loss, FailureTime)
        for _ in range(_SCALE_ROUNDS):
            before = self.noise_scale or loss.scale
            problem = _rescaled(self.problem, self.noise_scale)
            trials = Trials(problem, [fold], [loss.metric], bar, deadline)
            n_trees = round(trials.run(settings).n_trees)
            (held_out,) = trials.held_out(replace(settings, n_estimators=n_trees))
            self.noise_scale = loss.best_scale(held_out)
            if self.noise_scale > _SETTLED_SCALE * before:
                break

    def _compare(self, trials: Trials, sampled: float) -> None:
        """Each change is tried only on data where it has a chance, and must clearly win."""
        dated = self.problem.forecasts and bool(self.dataset.schema.date_columns)
        if dated:
            self.chosen["date_instants"] = False
        loss, best = self.problem.loss, trials.run(self.settings({}))
        self._measure(best, sampled)
        tried = {self.settings({})}

        def attempt(change: SomeSettings, percents: float) -> None:
            nonlocal best
            if self.settings(change) in tried:  # since the user has set what it would change
                return
            tried.add(self.settings(change))
            outcome = trials.challenge(self.settings(change), best)
            if outcome and outcome.beats(best, percents):
                self.chosen, best = self.chosen | change, outcome
                self._measure(best, sampled)

        affordable = len(self.dataset.sparse_binning.inputs) <= MANY_SPARSE
        if dated:
            attempt({"date_instants": True}, 0.0)
        if self.n_rows <= COMPARED_ROWS:
            attempt(_UNDERIVED, 1.0)  # derived features do better at the final rate than here
            noisy = best.n_trees * self.rate <= NOISY_TRAVEL
            if noisy and affordable and (self.problem.has_time or self.dataset.permuted):
                attempt({"boosting_type": "ordered"}, 0.2)
        if self.n_rows >= DEEP_ROWS and affordable and best.improving:
            attempt(_DEEP, 0.2)
            attempt(_DEEP | {"grow_policy": "depthwise"}, 0.2)
        if isinstance(loss, Quantile) and loss.name == "quantile":
            whole = replace(self.settings({}), n_estimators=math.ceil(self.travel / self.rate))
            shift, pinball = trials.quantile_shift(whole, loss.levels)
            if self.parameters.quantile_shift is None:
                self.quantile_shift, self.scores = shift, {loss.metric: pinball}
            elif self.quantile_shift.any():
                self.scores = {}

    def _measure(self, outcome: Outcome, sampled: float) -> None:
        """Take the travel and the scores from the best trial so far."""
        scale = _FINAL_TRAVEL * self.rate * raised(1 / sampled, _TRAVEL_POWER)
        if outcome.improving:
            self.travel = max(_likely_travel(self.n_rows), 2 * self.rate * self.n_trees)
        else:
            self.travel = scale * outcome.n_trees
        reachable = MOST_TREES * self.parameters.pinned.get("learning_rate", 1.0)
        self.scores = outcome.scores(min(self.travel, reachable) / scale)


def _by_shape(problem: Problem, dataset: Dataset) -> SomeSettings:
    n_rows, chosen = dataset.train.shard.total, SomeSettings()
    if n_rows < SMALL_ROWS:
        depth = 4 if n_rows < SMALL_ROWS // 2 else 5
        chosen = {"max_depth": depth, "reg_lambda": 2.0, "random_strength": 1.0}
    elif problem.loss.link == Link.SOFTMAX:  # each class has only a part of a leaf's hessian
        chosen["reg_lambda"] = 1.0
    n_sparse = len(dataset.sparse_binning.inputs)
    if len(dataset.bins) + len(dataset.codes) + n_sparse <= FEW_INPUTS:
        chosen["colsample_bylevel"] = 1.0
    if n_sparse or len(dataset.bins) >= MANY_INPUTS:
        # Among so many features, noise alone would choose the winner.
        chosen["random_strength"] = 0.0
    if problem.forecasts:  # chance splits lean on stand-ins for a cause, which drift apart later
        chosen |= {"colsample_bylevel": 1.0, "random_strength": 0.0}
    return chosen


def _likely_travel(n_rows: int) -> float:
    """Without a measurement: about 15 for a thousand rows, and 200 for a million."""
    return min(500.0, 1.2 * raised(n_rows, _TRAVEL_POWER))


def _tree_budget(n_rows: int) -> int:
    return min(2_000, 100 + 25 * math.isqrt(n_rows))


def _trees_and_rate(pinned: SomeSettings, travel: float, budget: int) -> SomeSettings:
    if "n_estimators" in pinned:
        rate = travel / 1_000 * raised(1_000 / pinned["n_estimators"], 0.75)
        return {"learning_rate": _rounded(min(0.5, rate))}
    rate = pinned.get("learning_rate") or _rounded(max(LEAST_RATE, travel / budget))
    return {"n_estimators": math.ceil(min(MOST_TREES, travel / rate)), "learning_rate": rate}


def _rounded(rate: float) -> float:
    return float(f"{rate:.2g}")
