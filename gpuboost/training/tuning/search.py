"""The trials that choose a fit's settings, its length and the constant of its loss."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

from gpuboost.dataset.dataset import Dataset
from gpuboost.engine.cache import DatasetCache
from gpuboost.engine.settings import Settings
from gpuboost.metrics.requested import logged_metrics
from gpuboost.problem.losses import Loss
from gpuboost.problem.problem import Problem
from gpuboost.runtime.notices import warn
from gpuboost.training.callbacks import TimeLimit
from gpuboost.training.curves import Curve, curve_of
from gpuboost.training.display import Audience, Bar
from gpuboost.training.parameters import Parameters, SomeSettings
from gpuboost.training.tuning import defaults, trees
from gpuboost.training.tuning.defaults import MOST_TREES, likely_step, tree_budget
from gpuboost.training.tuning.trials import Outcome, OutOfTime, Trials, standard_error
from gpuboost.validation.folds import Folds
from gpuboost.validation.holdout import Holdout
from gpuboost.validation.report import SplitReport, disagreement
from gpuboost.validation.split import ValidationSplit
from gpuboost.validation.structure import FEWEST

MOST_ROWS = 500_000  # in the sample that trials use
COMPARED_ROWS = 100_000  # with more, neither a chance split nor prediction shift does much harm
_LARGE_TREE_ROWS = 10_000
_TRIAL_RATE = 0.3
_CONSTANT_RATE = 0.15  # at a higher one, held-out rows fare worse than under the final model
_TREES_A_TRIAL_TREE = 6  # the final model may have so many times the trees of a trial
_CLEAN_STEP = 30.0  # a trial that goes further has met little noise
_FINAL_STEP = 1.4  # over a trial's total step: more rows and a lower rate both go further
_TOLERANCE = 10.0  # per cent of loss, beyond which two hold-outs disagree


class Choice(NamedTuple):
    settings: Settings
    patience: int | None  # stop after so many trees without a better score, and keep the best
    constant: list[float] | None  # of the loss, if trials have fitted one
    report: SplitReport  # with the scores that trials expect of the whole fit
    curves: dict[str, Curve]  # of the trial that chose the length, if one did


def runs_trials(parameters: Parameters, loss: Loss) -> bool:
    return parameters.seeks_length or loss.lacks_constant


def choose(search: "Search", audience: Audience) -> Choice:
    """Run the trials that a fit needs, and return what they have chosen."""
    parameters, patience = search.parameters, search.parameters.early_stopping_rounds
    wants_trials = runs_trials(parameters, search.problem.loss) or search.split.cautious
    if wants_trials and search.n_rows >= FEWEST:
        limits = [one.seconds for one in parameters.callbacks if isinstance(one, TimeLimit)]
        deadline = audience.began + min(limits, default=math.inf) / 2
        with audience.bar("Choosing settings", None) as bar, suppress(OutOfTime):
            search.try_out(bar, deadline)
    if search.report["disagreeing"]:
        warn(disagreement(search.report))
    budget = math.ceil(search.budget / trees.tree_worth(search.chosen))
    length = defaults.trees_and_rate(parameters.pinned, search.total_step, budget, search.n_rows)
    if not parameters.seeks_length:
        length = search.pinned_length
    elif search.judged and not search.report["disagreeing"]:  # the last set will cut it short
        patience = patience or max(50, length["n_estimators"] // 4)
        longest = MOST_TREES if parameters.early_stopping_rounds else length["n_estimators"]
        length["n_estimators"] = min(MOST_TREES, longest + 2 * patience)
    settings = replace(defaults.USUAL, **search.chosen | length | parameters.pinned)
    curves = {}
    if search.curves:
        scores, step = search.curves
        curves["trials"] = curve_of(scores, parameters.n_models * step / settings.learning_rate)
    return Choice(settings, patience, search.constant, search.report, curves)


class Search:
    """What has been chosen so far, which stays whole if the trials run out of time.

    If `judged`, the dataset's last evaluation set is held out in place of training rows.
    """

    def __init__(
        self,
        parameters: Parameters,
        problem: Problem,
        dataset: Dataset,
        split: ValidationSplit,
        judged: bool,
    ) -> None:
        self.parameters, self.problem = parameters, problem
        self.dataset, self.split = dataset, split
        self.judged = judged and parameters.seeks_length  # or else the set has no say in the trees
        self.n_rows, holdout = dataset.train.shard.total, split.holdout
        is_forecast = holdout.times is not None
        self.chosen = defaults.before_trials(parameters.pinned, problem, dataset, is_forecast)
        self.total_step, self.budget = likely_step(self.n_rows), tree_budget(self.n_rows)
        self.pinned_length = defaults.untried_length(parameters.pinned, self.n_rows)
        self.constant: list[float] | None = None
        self.report = SplitReport(
            held_out=holdout.name, reason=holdout.reason, cautious={}, scores={}, disagreeing=None
        )
        # The best trial's metrics by tree, and the total step that one of its trees stands for.
        self.curves: tuple[Mapping[str, Iterable[float]], float] | None = None
        self._tried: set[Settings] = set()
        self._rate = max(_TRIAL_RATE, parameters.pinned.get("learning_rate", 0.0))

    def try_out(self, bar: Bar, deadline: float) -> None:
        self._bar, self._deadline = bar, deadline
        # Planning the whole fit first makes one that is too large fail at once.
        DatasetCache(self.problem, self.dataset).plan(self._settings())
        self._folds = Folds(self.dataset, self.split.stratified, self.problem.seed, MOST_ROWS)
        folds = self._usual_folds()
        if not folds:
            return
        while self.problem.loss.lacks_constant and self.problem.loss.constant_shapes_trees:
            trials = self._trials(folds[:1])
            self._fit_constant(trials, self._rate * trials.run(self._settings()).n_trees)
        trials = self._trials(folds)
        if self.parameters.seeks_length:
            self._choose_settings(trials)
        else:
            self._follow_pinned_length(trials)
        if self.problem.loss.lacks_constant:
            self._fit_constant(trials, self.total_step)

    def _choose_settings(self, trials: Trials) -> None:
        """Each change is tried only on data where it has a chance, and must clearly win."""
        cautious = self.split.cautious
        peer_step = defaults.peer_step(self.n_rows, self.problem.loss)
        if cautious and cautious[0].times is not None and self._later_dates_disagree(peer_step):
            self.budget //= 2  # as many trees as a peer has
            return
        # A raw instant follows a trend, but lets trees carry the last weeks into the future.
        forecasts_dates = self.split.holdout.times is not None and self.dataset.schema.date_columns
        if forecasts_dates:
            self.chosen["date_instants"] = False
        self._take(trials.run(self._settings()))
        if forecasts_dates:
            self._attempt(trials, {"date_instants": True}, 0.0)
        if self.n_rows <= COMPARED_ROWS and self._best.n_trees * self._rate > _CLEAN_STEP:
            # Derived features do better at the final rate than here, hence the wider margin.
            self._attempt(trials, {"max_ctr_complexity": 1, "rotated_splits": False}, 1.0)
        memorises = self._check(cautious, peer_step)
        may_enlarge = defaults.affords_large_trees(self.dataset) and not forecasts_dates
        if may_enlarge and not memorises and self.n_rows >= _LARGE_TREE_ROWS:
            usual = self.chosen, self.total_step, deepcopy(self.report), self.curves
            # No length makes large trees memorise as little as a peer's.
            if self._enlarge_trees(trials) and self._check(cautious, peer_step):
                self.chosen, self.total_step, self.report, self.curves = usual
            elif self.chosen.get("max_leaves") != usual[0].get("max_leaves"):
                self.chosen |= trees.for_whole_table(self.chosen, self._folds.fraction)

    def _enlarge_trees(self, trials: Trials) -> bool:
        """Try larger trees for as long as the best ones run out, and say whether any won."""
        fraction, pinned = self._folds.fraction, self.parameters.pinned
        margin = 0.2 - trees.allowance(fraction)
        lighter, wins = defaults.for_clean_table(self.chosen), False
        for n_leaves in trees.sizes_to_try(round(fraction * self.n_rows)):
            shape = trees.grown_by_node(n_leaves, pinned)
            if not (shape and self._runs_out and self._attempt(trials, shape | lighter, margin)):
                break
            wins = True
        is_symmetric = self._settings().grow_policy == "symmetric"
        if is_symmetric and self._runs_out and self.n_rows >= trees.DEEP_ROWS:
            return self._attempt(trials, {"max_depth": 8}, margin)
        return wins

    @property
    def _runs_out(self) -> bool:
        """Whether the best trial was still improving at its end, or would be with all the rows."""
        needed = self._best.n_trees * defaults.step_growth(1 / self._folds.fraction)
        return self._best.improving or needed > self._settings().n_estimators

    def _later_dates_disagree(self, peer_step: float) -> bool:
        """Check the last dates with short trials on a small sample, before anything is chosen.

        Random rows of a series reward long and deep trials, which cost most and forecast worst.
        """
        usual_sample = self._folds
        self._folds = Folds(self.dataset, self.split.stratified, self.problem.seed, COMPARED_ROWS)
        last_dates = self.split.cautious[0]
        windows = self._cut(last_dates)
        if folds := self._usual_folds()[: len(windows)]:
            settings = self._settings(n_trees=min(peer_step / self._step, self._most_trial_trees))
            self._take(self._trials(folds).run(settings), at_most=peer_step)
            self._check_folds([(last_dates, windows)], peer_step)
        self._folds = usual_sample
        return bool(self.report["disagreeing"])

    def _follow_pinned_length(self, trials: Trials) -> None:
        """Nothing is chosen, but a constant or a cautious score must suit the final length."""
        length, stops_early = self.pinned_length, bool(self.parameters.early_stopping_rounds)
        self.total_step = step = length["n_estimators"] * length["learning_rate"]
        if self.split.cautious or (stops_early and self.problem.loss.lacks_constant):
            self._best = trials.run(self._settings(n_trees=self._n_trees), stops_early)
            if stops_early:
                self._take(self._best, at_most=step)
            self._check(self.split.cautious, shortest=step)

    def _attempt(self, trials: Trials, change: SomeSettings, percents: float) -> bool:
        """Adopt a change if it beats the best trial by so many per cent, and say whether it did."""
        settings = self._settings(change)
        if settings == self._settings() or settings in self._tried:  # as the user has set them
            return False
        self._tried.add(settings)
        outcome = trials.challenge(settings, self._best) if percents >= 0 else trials.run(settings)
        if outcome is None or not outcome.beats(self._best, percents):
            return False
        self.chosen = self.chosen | change
        self._take(outcome)
        return True

    def _take(self, outcome: Outcome, at_most: float = math.inf) -> None:
        """Take the total step and the scores from the best trial so far."""
        step = self._step * outcome.n_trees
        if outcome.improving:
            likely = likely_step(self.n_rows) / trees.tree_worth(self.chosen)
            step = max(likely, 2 * self._rate * len(outcome.curve))
        reachable = MOST_TREES * self.parameters.pinned.get("learning_rate", 1.0)
        self.total_step = min(step, reachable, at_most)
        self._best, self.curves = outcome, (outcome.curves, self._step)
        self.report["scores"] = {self.split.holdout.name: outcome.scores(self._n_trees)}
        self.report["disagreeing"] = None

    def _check(self, holdouts: Sequence[Holdout], shortest: float) -> bool:
        return self._check_folds(((one, self._cut(one)) for one in holdouts), shortest)

    def _check_folds(self, cuts: Iterable[tuple[Holdout, list[Dataset]]], shortest: float) -> bool:
        """Repeat the best trial on cautious hold-outs, and say whether it memorises their groups.

        If it does, the total step is cut to where such a hold-out is still within tolerance of its
        own best, but to no less than `shortest`.
        """
        usual, memorises = self._best, False
        outcomes, worse = {self.split.holdout.name: usual}, {}
        for holdout, folds in cuts:
            if not folds:
                continue
            settings = self._settings(n_trees=min(self._n_trees, len(usual.curve)))
            outcome = outcomes[holdout.name] = self._trials(folds).run(settings, stops_early=False)
            self.report["cautious"][holdout.name] = holdout.reason
            excess = outcome.loss_at(self._n_trees) - usual.loss_at(self._n_trees)
            if excess > _TOLERANCE * usual.percent + standard_error(usual.losses):
                worse[holdout.name] = outcome
                harmless = outcome.lengths_within(_TOLERANCE)[-1]
                if harmless < len(outcome.curve):
                    memorises = True
                    self.total_step = min(self.total_step, max(shortest, self._step * harmless))
        n_trees = self._n_trees
        self.report["scores"] = {name: one.scores(n_trees) for name, one in outcomes.items()}
        self.report["disagreeing"] = max(
            worse, key=lambda n: worse[n].loss_at(n_trees), default=None
        )
        return memorises

    def _fit_constant(self, trials: Trials, total_step: float) -> None:
        rate = max(_CONSTANT_RATE, self.parameters.pinned.get("learning_rate", 0.0))
        settings = replace(self._settings(n_trees=total_step / rate), learning_rate=rate)
        held_out = trials.held_out(settings)
        self.constant, scores = self.problem.loss.fit_constant(held_out)
        self.problem = self.problem.with_constant(self.constant)
        if scores:
            self.report["scores"][self.split.holdout.name] = scores

    @property
    def _step(self) -> float:
        """The total step of the final model that one tree of a trial stands for."""
        return _FINAL_STEP * self._rate * defaults.step_growth(1 / self._folds.fraction)

    @property
    def _n_trees(self) -> float:
        """The length of a trial that stands for the final model."""
        return self.total_step / self._step

    @property
    def _most_trial_trees(self) -> int:
        return math.ceil(self.budget / _TREES_A_TRIAL_TREE)

    def _settings(self, change: SomeSettings | None = None, n_trees: float = 0.0) -> Settings:
        """Return one trial's settings, with `change` applied."""
        chosen = self.chosen | (change or {})
        n_estimators = math.ceil(n_trees or self._most_trial_trees / trees.tree_worth(chosen))
        settings = replace(defaults.USUAL, **chosen | self.parameters.pinned)
        return replace(settings, n_estimators=n_estimators, learning_rate=self._rate)

    def _usual_folds(self) -> list[Dataset]:
        return self._folds.against_last_set() if self.judged else self._cut(self.split.holdout)

    def _cut(self, holdout: Holdout) -> list[Dataset]:
        train = self.dataset.train
        return self._folds.of(holdout, train.n_groups if self.split.for_new_groups else self.n_rows)

    def _trials(self, folds: list[Dataset]) -> Trials:
        is_scored = self.judged or (self.split.cautious and self.dataset.evals)
        wanted = self.parameters.eval_metric if is_scored else ()
        metrics = logged_metrics(wanted, self.problem, self.dataset.backend, deciding=True)
        return Trials(self.problem, folds, metrics, self._bar, self._deadline)
