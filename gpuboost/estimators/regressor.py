from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from gpuboost import limits
from gpuboost.boosting import losses
from gpuboost.cluster.workers import Workers
from gpuboost.data.by_row import off_device, real_array
from gpuboost.data.opening import ByRow, TableLike
from gpuboost.estimators.arguments import Given
from gpuboost.estimators.base import Auto, Booster
from gpuboost.model.links import Link
from gpuboost.model.model import Model
from gpuboost.runtime.declarations import Array
from gpuboost.training.parameters import one_of, real, require
from gpuboost.training.task import Task

_OPTIONS = {"quantile": "quantile", "huber_delta": "huber", "tweedie_power": "tweedie"}


@dataclass(kw_only=True, eq=False, repr=False)
class GPUBoostRegressor(RegressorMixin, Booster):
    """Gradient boosting for one or several numeric targets.

    `loss` is "squared_error", "absolute_error", "quantile" (with `quantile`: one level, or several
    ascending), "huber" (`huber_delta`), "poisson", "gamma", "tweedie" (`tweedie_power`),
    "gaussian", or a function `(y, raw) -> (gradient, hessian)`. `docs/parameters.md` describes
    the rest.
    """

    loss: str | Callable[[Array, Array], tuple] = "squared_error"
    quantile: Any = None
    quantile_shift: float | Sequence[float] | Auto = "auto"
    huber_delta: float | None = None
    tweedie_power: float | None = None

    def predict(
        self, X: TableLike, *, return_std: bool = False, offset: ByRow | None = None
    ) -> Any:
        return self._fitted.predict(X, return_std=return_std, offset=offset)

    def _task(
        self, train: Given, evals: list[Given], init_model: Model | None, workers: Workers
    ) -> Task:
        targets = [real_targets(table) for table in (train, *evals)]
        if len({y.shape[1] for y in targets}) > 1:
            raise ValueError("y of each eval_set must have the columns of the training y.")
        loss = self._loss(targets[0].shape[1])
        limits.check("outputs", loss.n_outputs, limits.OUTPUTS)
        first, *rest = (
            one.table(y, loss.n_outputs) for one, y in zip((train, *evals), targets, strict=True)
        )
        return Task(first, rest, loss, init_model=init_model)

    def _loss(self, n: int) -> losses.Loss:
        for option, owner in _OPTIONS.items():
            if getattr(self, option) is not None and self.loss != owner:
                raise ValueError(
                    f"{option} applies only to loss={owner!r}; got loss={self.loss!r}."
                )
        if callable(self.loss):
            return losses.Custom(n, Link.IDENTITY, self.loss)
        if self.huber_delta is not None:
            require("huber_delta", self.huber_delta, real("above 0", lambda v: v > 0))
        power = 1.5 if self.tweedie_power is None else self.tweedie_power
        require("tweedie_power", power, real("from 1 to 2", lambda v: 1 <= v <= 2))
        makers = {
            "squared_error": lambda: losses.Squared(n),
            "absolute_error": lambda: losses.Absolute(n),
            "quantile": lambda: losses.Quantile(n, self._levels()),
            "huber": lambda: losses.Huber(n, self.huber_delta),
            "poisson": lambda: losses.Tweedie(n, 1.0),
            "gamma": lambda: losses.Tweedie(n, 2.0),
            "tweedie": lambda: losses.Tweedie(n, float(power)),
            "gaussian": lambda: losses.Gaussian(n),
        }
        require("loss", self.loss, one_of(*makers))
        return makers[self.loss]()

    def _levels(self) -> list[float]:
        levels = list(self.quantile) if np.ndim(self.quantile) else [self.quantile]
        for level in levels:
            require("quantile", level, real("between 0 and 1", lambda v: 0 < v < 1))
        if not levels or np.any(np.diff(levels) <= 0):
            raise ValueError(f"quantile must list its levels in ascending order; got {levels}.")
        return levels

    def score(
        self,
        X: TableLike,
        y: ByRow,
        sample_weight: ByRow | None = None,
        *,
        offset: ByRow | None = None,
    ) -> float:
        """The coefficient of determination, R²."""
        predicted = off_device(self.predict(X, offset=offset))
        return r2_score(off_device(y), predicted, sample_weight=off_device(sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def real_targets(table: Given) -> np.ndarray:
    y = real_array(table.y, f"y{table.label}", table.source.n_rows)
    return y[:, None] if y.ndim == 1 else y
