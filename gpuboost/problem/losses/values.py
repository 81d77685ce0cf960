"""Losses of regression."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from gpuboost.backends.structs import Gradient
from gpuboost.dataset.examples import Examples
from gpuboost.model.links import Link, apply_link
from gpuboost.problem.losses.base import Loss, Units
from gpuboost.runtime.arithmetic import average, log

# An outer quantile has at most this fraction of the rows beyond it, and at most so many.
_OUTER_FRACTION, _OUTER_ROWS = 0.04, 150
_RESIDUAL_BOUND = 4.0  # in the units of training


def _deviation(rows: Examples, values: np.ndarray) -> float:
    """Return the weighted standard deviation without overflow, or 1 if the values are constant."""
    centred = values - rows.mean(values)
    size = rows.shard.reach(rows.without_missing(centred))
    if not size:
        return 1.0
    centred /= size
    return size * math.sqrt(rows.mean(np.square(centred, out=centred)))


def _beyond_offset(rows: Examples) -> np.ndarray:
    return rows.targets if rows.offset is None else rows.targets - rows.offset


class Squared(Loss):
    """The squared error, of one target or several."""

    name, metric, gradient = "squared_error", "rmse", Gradient.SQUARED
    newton = False  # one step is exact

    def units(self, rows: Examples) -> Units:
        shift = np.array([rows.quantile(column, 0.5) for column in rows.targets.T])
        scale = np.array([_deviation(rows, column) for column in rows.targets.T])
        gain = 1.0
        if len(scale) == 1:  # a power of two changes no digit; several targets must weigh alike
            scale[0] = math.ldexp(1.0, math.frexp(scale[0])[1])
            if not self.bounded:
                gain = min(1e300, max(1e-300, float(scale[0]) * float(scale[0])))
        return Units(
            np.resize(shift, self.n_outputs), np.resize(scale, self.n_outputs), shift, scale, gain
        )

    def start(self, rows: Examples) -> np.ndarray:
        return np.array([rows.mean(column) for column in _beyond_offset(rows).T])


class _Pinball(Squared):
    gradient, bounded = Gradient.PINBALL, True

    def __init__(self, n_targets: int, levels: Sequence[float]) -> None:
        if len(levels) > 1 and n_targets > 1:
            raise ValueError("Several quantiles need a single target; y has several columns.")
        super().__init__(n_targets * len(levels))
        self.levels = np.resize(np.array(levels, np.float64), self.n_outputs)
        self.link = Link.SORTED if len(levels) > 1 else Link.IDENTITY

    def start(self, rows: Examples) -> np.ndarray:
        rest = np.broadcast_to(_beyond_offset(rows), (len(rows), self.n_outputs))
        return np.array([rows.quantile(rest[:, k], q) for k, q in enumerate(self.levels)])

    def parameters(self, units: Units) -> np.ndarray:
        return self.levels

    def turns(self, units: Units, n_rows: int) -> np.ndarray:
        """Return the quantiles, and for an extreme one a turn with the gradients of clipped
        residuals.

        Nearly all residuals of an extreme quantile have one sign, which shows no shape. So every
        other tree seeks its splits in their sizes. Its leaves are quantiles all the same.
        """
        beyond = np.minimum(self.levels, 1 - self.levels).min()
        if beyond > min(_OUTER_FRACTION, _OUTER_ROWS / n_rows):
            return self.levels[None]
        return np.stack([np.full(self.n_outputs, -_RESIDUAL_BOUND), self.levels])

    def options(self) -> dict[str, object]:
        return {"quantile": self.levels.tolist()}


class Quantile(_Pinball):
    """The pinball loss, with a shift that is fitted to held-out rows.

    Fitted quantiles cling to the training rows, and without the shift would cover too few new ones.
    """

    name, metric = "quantile", "pinball"

    def __init__(
        self, n_targets: int, levels: Sequence[float], shift: Sequence[float] | None = None
    ) -> None:
        super().__init__(n_targets, levels)
        if shift is not None and len(shift) not in (1, self.n_outputs):
            raise ValueError(f"quantile_shift needs 1 or {self.n_outputs} number(s).")
        self.lacks_constant = shift is None
        self.output_shift = np.zeros(self.n_outputs) + (0.0 if shift is None else np.array(shift))

    def fit_constant(self, held_out: Examples) -> tuple[list[float], dict[str, float]]:
        shift = self.start(held_out)
        errors = _beyond_offset(held_out) - shift
        pinball = np.maximum(self.levels * errors, (self.levels - 1) * errors)
        means = [held_out.mean(column) for column in pinball.T]
        return shift.tolist(), {self.metric: average(means)}

    def with_constant(self, units: Units, constant: list[float]) -> tuple[Self, Units]:
        loss = copy(self)
        loss.output_shift, loss.lacks_constant = np.array(constant), False
        return loss, units

    def constant_parameters(self) -> dict[str, object]:
        return {"quantile_shift": np.asarray(self.output_shift).tolist()}


class Absolute(_Pinball):
    """The absolute error, which predicts the median."""

    name, metric = "absolute_error", "mae"

    def __init__(self, n_targets: int) -> None:
        super().__init__(n_targets, [0.5])


class Huber(Squared):
    """Huber's loss. Without a `delta`, it takes each target's median absolute deviation."""

    name, metric, gradient, newton = "huber", "huber", Gradient.HUBER, True

    def __init__(self, n_targets: int, delta: float | None) -> None:
        super().__init__(n_targets)
        self.delta = delta

    def units(self, rows: Examples) -> Units:
        units = super().units(rows)
        distances = np.abs(rows.targets - units.shift).T
        typical = [rows.quantile(d, 0.5) or rows.mean(d) or 1.0 for d in distances]
        self.deltas = np.array([self.delta or one for one in typical])
        return units

    def start(self, rows: Examples) -> np.ndarray:
        return Absolute(self.n_outputs).start(rows)

    def parameters(self, units: Units) -> np.ndarray:
        return self.deltas / units.scale

    def options(self) -> dict[str, object]:
        return {"huber_delta": self.deltas.tolist()}


class Gaussian(Loss):
    """The normal likelihood, whose two outputs are the mean and the log of the standard
    deviation."""

    name, metric, gradient, link = "gaussian", "gaussian_nll", Gradient.GAUSSIAN, Link.GAUSSIAN
    max_step, is_density = 2.0, True

    def __init__(self, n_targets: int) -> None:
        if n_targets > 1:
            raise ValueError('loss="gaussian" needs a single target; y has several columns.')
        super().__init__(2)

    def units(self, rows: Examples) -> Units:
        centre, spread = rows.mean(rows.targets[:, 0]), _deviation(rows, rows.targets[:, 0])
        shift, scale = np.array([centre, log(spread)]), np.array([spread, 1.0])
        return Units(shift, scale, shift[:1], scale[:1])

    def start(self, rows: Examples) -> np.ndarray:
        rest = rows.targets[:, 0] if rows.offset is None else rows.targets[:, 0] - rows.offset[:, 0]
        given = 0.0 if rows.offset is None else rows.mean(rows.offset[:, 1])
        return np.array([rows.mean(rest), log(_deviation(rows, rest)) - given])


class Tweedie(Loss):
    """The Tweedie deviance with a log link. Power 1 is Poisson's, and power 2 the gamma's."""

    gradient, link, max_step = Gradient.TWEEDIE, Link.EXP, 2.0

    def __init__(self, n_targets: int, power: float) -> None:
        super().__init__(n_targets)
        self.power = power
        self.name = {1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie")
        self.metric = f"{self.name}_deviance"

    def check(self, rows: Examples) -> None:
        least = rows.shard.least(rows.without_missing(rows.targets))
        if least < 0 or (self.power == 2 and least == 0):
            wanted = "positive" if self.power == 2 else "non-negative"
            raise ValueError(f"loss={self.name!r} needs {wanted} targets; y holds {least}.")

    def units(self, rows: Examples) -> Units:
        scale = np.array([rows.mean(column) for column in rows.targets.T])
        if not scale.all():
            raise ValueError(f"loss={self.name!r} needs a positive target; y is 0 throughout.")
        shift = np.array([log(one) for one in scale])
        return Units(shift, np.ones(len(scale)), np.zeros(len(scale)), scale)

    def start(self, rows: Examples) -> np.ndarray:
        start = self.units(rows).shift
        if rows.offset is not None:
            start = start - [log(rows.mean(c)) for c in apply_link(Link.EXP, rows.offset).T]
        return start

    def parameters(self, units: Units) -> np.ndarray:
        return np.full(self.n_outputs, self.power)

    def options(self) -> dict[str, object]:
        return {"tweedie_power": self.power}
