"""The regressor."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from gpuboost import limits
from gpuboost.backends.structs import Distribution
from gpuboost.cluster.workers import Workers
from gpuboost.estimators.arguments import OpenedTable
from gpuboost.estimators.base import Auto, Booster
from gpuboost.estimators.keywords import with_keyword_advice
from gpuboost.estimators.targets import targets_with_missing, time_bounds
from gpuboost.estimators.typed_bases import RegressorMixin
from gpuboost.metrics.concordance import concordance
from gpuboost.model.links import Link
from gpuboost.model.model import Model
from gpuboost.parameter_docs import (
    ATTRIBUTES,
    PARAMETERS,
    described_as,
    with_arguments,
    with_parameters,
)
from gpuboost.problem import losses
from gpuboost.runtime.declarations import Array
from gpuboost.tables.by_row import off_device, sample_weights
from gpuboost.tables.opening import ByRow, TableLike
from gpuboost.training.parameters import lowercased, one_of, real, require
from gpuboost.training.task import Task

_OPTIONS = {  # and the loss that each is for
    "quantile": "quantile",
    "huber_delta": "huber",
    "tweedie_power": "tweedie",
    "aft_loss_distribution": "aft",
    "aft_loss_distribution_scale": "aft",
}
LOSSES = (
    *("squared_error", "absolute_error", "quantile", "huber", "poisson", "gamma", "tweedie"),
    *("gaussian", "aft", "log_loss"),
)
_POSITIVE = real("above 0", lambda v: v > 0)
_AFT_SCALE = real("from 1e-6 to 1e6", lambda v: 1e-6 <= v <= 1e6)


@with_keyword_advice
@with_parameters(PARAMETERS, ATTRIBUTES)
@dataclass(kw_only=True, eq=False, repr=False)
class GPUBoostRegressor(RegressorMixin, Booster):
    """Gradient boosting for one or several numeric targets, probabilities, or censored times.

    Parameters that are "auto" are chosen from the data, and `params_` shows their values.
    """

    loss: str | Callable[[Array, Array], tuple] = "squared_error"
    quantile: float | Sequence[float] | None = None
    quantile_shift: float | Sequence[float] | Auto = "auto"
    huber_delta: float | None = None
    tweedie_power: float | None = None
    aft_loss_distribution: str | None = None
    aft_loss_distribution_scale: float | None = None

    @described_as(Model.predict)
    def predict(
        self,
        X: TableLike,
        *,
        return_std: bool = False,
        offset: ByRow | None = None,
        n_trees: int | None = None,
    ) -> Any:
        return self._fitted.predict(X, return_std=return_std, offset=offset, n_trees=n_trees)

    def _task(self, tables: list[OpenedTable], workers: Workers, init_model: Model | None) -> Task:
        self._check_loss()
        read = time_bounds if lowercased(self.loss) == "aft" else targets_with_missing
        targets = [read(*table.y_to_read) for table in tables]
        if len({y.shape[1] for y in targets}) > 1:
            raise ValueError("y of each eval_set must have the columns of the training y.")
        loss = self._loss(targets[0].shape[1], init_model)
        limits.check("outputs", loss.n_outputs, limits.OUTPUTS)
        pairs = zip(tables, targets, strict=True)
        first, *rest = (table.with_targets(y, loss.n_outputs) for table, y in pairs)
        return Task(first, rest, loss, init_model=init_model)

    def _check_loss(self) -> None:
        if not callable(self.loss):
            require("loss", lowercased(self.loss), one_of(*LOSSES))
        for option, owner in _OPTIONS.items():
            if getattr(self, option) is not None and lowercased(self.loss) != owner:
                raise ValueError(
                    f"{option} applies only to loss={owner!r}; got loss={self.loss!r}."
                )
        if self._shift() is not None and lowercased(self.loss) != "quantile":
            raise ValueError(
                f"quantile_shift applies only to loss='quantile'; got loss={self.loss!r}."
            )

    def _loss(self, n: int, init_model: Model | None) -> losses.Loss:
        """Return the loss for `n` targets."""
        if callable(self.loss):
            return losses.Custom(n, Link.IDENTITY, self.loss)
        if self.huber_delta is not None:
            require("huber_delta", self.huber_delta, _POSITIVE)
        power = 1.5 if self.tweedie_power is None else self.tweedie_power
        require("tweedie_power", power, real("from 1 to 2", lambda v: 1 <= v <= 2))
        makers: dict[str, Callable[[], losses.Loss]] = {
            "squared_error": lambda: losses.Squared(n),
            "absolute_error": lambda: losses.Absolute(n),
            "quantile": lambda: losses.Quantile(n, self._levels(), self._shift()),
            "huber": lambda: losses.Huber(n, self.huber_delta),
            "poisson": lambda: losses.Tweedie(n, 1.0),
            "gamma": lambda: losses.Tweedie(n, 2.0),
            "tweedie": lambda: losses.Tweedie(n, float(power)),
            "gaussian": lambda: losses.Gaussian(n),
            "aft": lambda: self._failure_time(
                {} if init_model is None else init_model.ensemble.info
            ),
            "log_loss": lambda: losses.Probabilities(n),
        }
        return makers[self.loss.lower()]()

    def _failure_time(self, earlier: dict[str, Any]) -> losses.FailureTime:
        """Return the AFT loss. Options that are not set follow the `earlier` model's info."""
        name = self.aft_loss_distribution or earlier.get("aft_loss_distribution", "normal")
        name = lowercased(name)
        require("aft_loss_distribution", name, one_of(*(one.name.lower() for one in Distribution)))
        scale = self.aft_loss_distribution_scale
        if scale is None:
            scale = earlier.get("aft_loss_distribution_scale")
        else:
            require("aft_loss_distribution_scale", scale, _AFT_SCALE)
            scale = float(scale)
        return losses.FailureTime(Distribution[name.upper()], scale)

    def _shift(self) -> list[float] | None:
        if isinstance(self.quantile_shift, str) and self.quantile_shift.lower() == "auto":
            return None
        shift = np.ravel(np.array(self.quantile_shift, object)).tolist()
        for one in shift:
            require("quantile_shift", one, real("for each level, or 'auto'", lambda v: True))
        return shift

    def _levels(self) -> list[float]:
        levels = np.ravel(np.array(self.quantile, object)).tolist()
        for level in levels:
            require("quantile", level, real("between 0 and 1", lambda v: 0 < v < 1))
        if not levels or np.any(np.diff(levels) <= 0):
            raise ValueError(f"quantile must list its levels in ascending order; got {levels}.")
        return levels

    @with_arguments
    def score(
        self,
        X: TableLike,
        y: ByRow,
        sample_weight: ByRow | None = None,
        *,
        offset: ByRow | None = None,
    ) -> float:
        """Return R², averaged over the targets. For censored times, return the concordance."""
        predicted = off_device(self.predict(X, offset=offset))
        y, sample_weight = self._scored(X, y, sample_weight)
        n_rows = len(predicted)
        weights = sample_weights(sample_weight, "sample_weight", n_rows)
        if self.model_.ensemble.info.get("loss") == "aft":
            return concordance(time_bounds(y, "y", n_rows), predicted, weights)
        targets = targets_with_missing(y, "y", n_rows)
        if not np.isnan(targets).any():
            return r2_score(targets, predicted, sample_weight=weights)
        weights = np.ones(n_rows) if weights is None else weights
        scores = []
        for truth, guess in zip(targets.T, predicted.T, strict=True):
            known = ~np.isnan(truth)
            if known.any():
                scores.append(r2_score(truth[known], guess[known], sample_weight=weights[known]))
        return statistics.fmean(scores)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
