"""What "auto" means before any trial. `docs/parameters.md` says it to users.

A model's *total step* is its number of trees times its learning rate. The best total step depends
on how much signal the data holds, and little on the rate, so trials at a high rate can measure it.
"""

import math

from gpuboost.dataset.dataset import Dataset
from gpuboost.engine.settings import Settings
from gpuboost.problem.losses import Loss
from gpuboost.runtime.arithmetic import raised
from gpuboost.training.parameters import SomeSettings

USUAL = Settings(
    n_estimators=1_000,
    learning_rate=0.05,
    max_depth=6,
    max_leaves=None,
    grow_policy="symmetric",
    boosting_type="plain",
    score_function="gain",
    reg_lambda=5.0,
    reg_alpha=0.0,
    shrink_to_parent=False,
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
_LEAST_RATE = 0.03  # twice the trees at half of it would lower the loss by about 0.1%
_STEP_POWER = 0.37  # how the best total step grows with the rows


def by_shape(dataset: Dataset, is_multiclass: bool, is_forecast: bool) -> SomeSettings:
    """Return the settings in which the shape of a task departs from the usual ones."""
    n_rows, chosen = dataset.train.shard.total, SomeSettings()
    if n_rows < _SMALL_ROWS:
        depth = 4 if n_rows < _SMALL_ROWS // 2 else 5
        chosen = {"max_depth": depth, "reg_lambda": 2.0, "random_strength": 1.0}
    elif is_multiclass:  # each class has only a part of a leaf's hessian
        chosen["reg_lambda"] = 1.0
    n_sparse = len(dataset.sparse_binning.inputs)
    if len(dataset.bins) + len(dataset.codes) + n_sparse <= _FEW_INPUTS:
        chosen["colsample_bylevel"] = 1.0
    if n_sparse or len(dataset.bins) >= MANY_INPUTS:
        # Among so many features, noise alone would choose the winner.
        chosen["random_strength"] = 0.0
    if is_forecast or dataset.schema.date_columns:
        # Chance splits lean on stand-ins for a cause, which drift apart at later dates.
        chosen |= {"colsample_bylevel": 1.0, "random_strength": 0.0}
    return chosen


def in_proportion(chosen: SomeSettings, lambda_factor: float) -> SomeSettings:
    """Return the settings with their `reg_lambda` multiplied."""
    return chosen | {
        "reg_lambda": _rounded(lambda_factor * chosen.get("reg_lambda", USUAL.reg_lambda))
    }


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


def trees_and_rate(pinned: SomeSettings, total_step: float, budget: int) -> SomeSettings:
    """Spread a total step over the trees that the user has set, or over about `budget` of them."""
    if "n_estimators" in pinned:
        rate = total_step / 1_000 * raised(1_000 / pinned["n_estimators"], 0.75)
        return {"learning_rate": _rounded(min(0.5, rate))} | pinned
    rate = pinned.get("learning_rate") or _rounded(max(_LEAST_RATE, total_step / budget))
    return {"n_estimators": math.ceil(min(MOST_TREES, total_step / rate)), "learning_rate": rate}


def _rounded(rate: float) -> float:
    return float(f"{rate:.2g}")
