"""What "auto" means before any trial. `docs/parameters.md` says it to users.

A model's *total step* is its number of trees times its learning rate. The best total step depends
on how much signal the data holds, and little on the rate, so trials at a high rate can measure it.
"""

import math

from gpuboost.dataset.dataset import Dataset
from gpuboost.engine.settings import Settings
from gpuboost.model.links import Link
from gpuboost.problem.losses import Loss
from gpuboost.problem.problem import Problem
from gpuboost.runtime.arithmetic import raised
from gpuboost.training.parameters import SomeSettings
from gpuboost.training.tuning import trees
from gpuboost.training.tuning.hessians import lambda_factor

USUAL = Settings(
    n_estimators=1_000,
    learning_rate=0.05,
    max_depth=6,
    max_leaves=None,
    grow_policy="symmetric",
    boosting_type="plain",
    score_function="gain",
    reg_lambda=10.0,
    reg_alpha=0.0,
    shrink_to_parent=True,
    min_split_gain=0.0,
    min_child_weight=0.0,
    min_samples_leaf=1,
    subsample=1.0,
    colsample_bytree=1.0,
    colsample_bylevel=0.5,
    random_strength=2.0,
    newton_steps=1,
    max_bin=255,
    max_ctr_complexity=4,
    rotated_splits=True,
    date_instants=True,
)
MOST_TREES = 10_000
MANY_INPUTS = 500
_FEW_INPUTS = 5  # half of so few would often leave a level nothing useful to split on
_SMALL_ROWS = 4_096
_LIGHT_LAMBDA = 4.0  # for a small table or a short fit
_LEAST_RATE = 0.03  # half of it buys about 0.1% of loss; on a small table 0.6%, so that gets it
_STEP_POWER = 0.37  # how the best total step grows with the rows


def before_trials(
    pinned: SomeSettings, problem: Problem, dataset: Dataset, is_forecast: bool
) -> SomeSettings:
    """Return the settings in which a task departs from the usual ones."""
    n_rows = dataset.train.shard.total
    n_classes = problem.loss.n_outputs if problem.loss.link == Link.SOFTMAX else 2
    chosen = _by_shape(dataset, is_forecast) | trees.for_least_leaf(pinned)
    shortfall = _shortfall(pinned, n_rows)
    if trees.is_short(shortfall, n_rows) and not dataset.inherited:
        # Sampling, noise and lambda guard a long fit against overtraining, and slow a short one.
        noise = min(chosen.get("random_strength", 1.0), _rounded(1 / shortfall))
        chosen |= {"colsample_bylevel": 1.0, "random_strength": noise, "reg_lambda": _LIGHT_LAMBDA}
        # Ordered mode judges each leaf on a part of its rows, which suits only a whole level.
        if affords_large_trees(dataset) and pinned.get("boosting_type") != "ordered":
            chosen |= trees.for_short_fit(shortfall, n_rows, n_classes, pinned)
    if "reg_lambda" not in pinned:
        factor = lambda_factor(problem, dataset)
        factor *= 2 / n_classes  # each class has only a part of a leaf's hessian
        if not (chosen | pinned).get("shrink_to_parent", True):
            factor /= 2  # a pull toward 0 takes more from a leaf than one toward its parent
        chosen["reg_lambda"] = _rounded(factor * chosen.get("reg_lambda", USUAL.reg_lambda))
    return chosen


def _by_shape(dataset: Dataset, is_forecast: bool) -> SomeSettings:
    n_rows, chosen = dataset.train.shard.total, SomeSettings()
    if n_rows < _SMALL_ROWS:
        depth = 4 if n_rows < _SMALL_ROWS // 2 else 5
        chosen = {"max_depth": depth, "reg_lambda": _LIGHT_LAMBDA, "random_strength": 1.0}
    n_sparse = len(dataset.sparse_binning.inputs)
    if len(dataset.bins) + len(dataset.codes) + n_sparse <= _FEW_INPUTS:
        chosen["colsample_bylevel"] = 1.0
    if n_sparse or len(dataset.bins) >= MANY_INPUTS:
        # Among so many features, noise alone would choose the winner.
        chosen["random_strength"] = 0.0
    if is_forecast or dataset.schema.date_columns:
        # Chance splits lean on stand-ins for a cause, which drift apart at later dates.
        chosen |= {"colsample_bylevel": 1.0, "random_strength": 0.0}
        # Later dates reach leaves that had few rows or none, and are best left alone there.
        chosen["shrink_to_parent"] = False
    return chosen


def _shortfall(pinned: SomeSettings, n_rows: int) -> float:
    """Return the likely best total step over the one that the user has set; 1 if none is set."""
    if "n_estimators" not in pinned:
        return 1.0
    length = untried_length(pinned, n_rows)
    return likely_step(n_rows) / (length["n_estimators"] * length["learning_rate"])


def affords_large_trees(dataset: Dataset) -> bool:
    """With many sparse inputs, large trees would take most of the time and memory."""
    return len(dataset.sparse_binning.inputs) < MANY_INPUTS


def for_clean_table(chosen: SomeSettings) -> SomeSettings:
    """Return the noise and lambda of large leaf-wise trees, which win only on clean tables."""
    lighter = _rounded(chosen.get("reg_lambda", USUAL.reg_lambda) / 5)
    return {"random_strength": 0.0, "reg_lambda": lighter}


def step_growth(factor: float) -> float:
    """Return how much further the best model goes with so many times the rows."""
    return raised(factor, _STEP_POWER)


def likely_step(n_rows: int) -> float:
    """Guess the best total step: about 15 for a thousand rows, and 200 for a million."""
    return min(500.0, 1.2 * step_growth(n_rows))


def peer_step(n_rows: int, loss: Loss) -> float:
    """Return the total step that memorises about as much as other libraries' defaults do."""
    return min(100.0, loss.peer_step_factor * likely_step(n_rows))


def tree_budget(n_rows: int) -> int:
    return min(2_000, 100 + 25 * math.isqrt(n_rows))


def trees_and_rate(
    pinned: SomeSettings, total_step: float, budget: int, n_rows: int
) -> SomeSettings:
    """Spread a total step over the trees that the user has set, or over about `budget` of them."""
    if "n_estimators" in pinned:
        rate = total_step / 1_000 * raised(1_000 / pinned["n_estimators"], 0.75)
        return {"learning_rate": _rounded(min(0.5, rate))} | pinned
    least_rate = _LEAST_RATE / 2 if n_rows < _SMALL_ROWS else _LEAST_RATE
    rate = pinned.get("learning_rate") or _rounded(max(least_rate, total_step / budget))
    return {"n_estimators": math.ceil(min(MOST_TREES, total_step / rate)), "learning_rate": rate}


def untried_length(pinned: SomeSettings, n_rows: int) -> SomeSettings:
    """Return the trees and the rate of a fit whose length no trial chooses."""
    return trees_and_rate(pinned, likely_step(n_rows), tree_budget(n_rows), n_rows)


def _rounded(rate: float) -> float:
    return float(f"{rate:.2g}")
