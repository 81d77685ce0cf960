"""The losses: their units, start values and links. Their derivatives are in the back ends."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gpuboost.backends.structs import Gradient
from gpuboost.dataset.examples import Examples
from gpuboost.model.links import Link, apply_link
from gpuboost.runtime.arithmetic import log

# An outer quantile has at most this share of the rows beyond it, and at most so many.
_OUTER_SHARE, _OUTER_ROWS = 0.04, 150
_RESIDUAL_BOUND = 4.0  # in the units of training


@dataclass(frozen=True)
class Units:
    """Training works near unit scale, so that float32 and fixed point lose nothing.

    A raw output is `shift + scale * z`, and a target `target_shift + target_scale * y`.
    """

    shift: np.ndarray
    scale: np.ndarray
    target_shift: np.ndarray
    target_scale: np.ndarray
    gain: float = 1.0  # what a gain of 1 is in the user's units

    def scaled(self, targets: np.ndarray) -> np.ndarray:
        return (targets - self.target_shift) / self.target_scale


class Loss:
    """Targets have the shape (rows, targets); for softmax their one column holds class numbers."""

    name: str
    metric: str
    gradient: Gradient
    link = Link.IDENTITY
    max_step = math.inf  # the bound on a Newton step, for losses whose hessian can vanish
    bounded = False  # whether gradients are, so that 16 bits always hold them
    newton = True  # whether further Newton steps make sense

    def __init__(self, n_outputs: int) -> None:
        self.n_outputs = n_outputs

    def check(self, rows: Examples) -> None:
        """Refuse targets outside the loss's domain."""

    def units(self, rows: Examples) -> Units:
        zeros, ones = np.zeros(self.n_outputs), np.ones(self.n_outputs)
        return Units(zeros, ones, np.zeros(rows.targets.shape[1]), np.ones(rows.targets.shape[1]))

    def start(self, rows: Examples) -> np.ndarray:
        """The best constant to add to the offset, or one near it."""
        return np.zeros(self.n_outputs)

    def parameters(self, units: Units) -> np.ndarray:
        """The one number that the derivatives take, for each output."""
        return np.zeros(self.n_outputs)

    def turns(self, units: Units, n_rows: int) -> np.ndarray:
        """Rows of parameters, which the trees' gradients take in turn."""
        return self.parameters(units)[None]

    def options(self) -> dict[str, object]:
        """What a saved model notes about the loss besides its name."""
        return {}


def _deviation(rows: Examples, values: np.ndarray) -> float:
    centred = values - rows.mean(values)
    size = rows.shard.reach(centred)
    if not size:
        return 1.0
    centred /= size
    return size * math.sqrt(rows.mean(np.square(centred, out=centred)))


def _beyond_offset(rows: Examples) -> np.ndarray:
    return rows.targets if rows.offset is None else rows.targets - rows.offset


class Squared(Loss):
    name, metric, gradient = "squared_error", "rmse", Gradient.SQUARED
    newton = False  # one step is exact

    def units(self, rows: Examples) -> Units:
        shift = np.array([rows.quantile(column, 0.5) for column in rows.targets.T])
        scale = np.array([_deviation(rows, column) for column in rows.targets.T])
        gain = 1.0
        if (
            rows.targets.shape[1] == 1
        ):  # a power of two changes no digit; several targets must weigh alike
            scale[0] = math.ldexp(1.0, math.frexp(scale[0])[1])
            if not self.bounded:
                gain = min(1e300, max(1e-300, float(scale[0]) * float(scale[0])))
        return Units(
            np.resize(shift, self.n_outputs), np.resize(scale, self.n_outputs), shift, scale, gain
        )

    def start(self, rows: Examples) -> np.ndarray:
        return np.array([rows.mean(column) for column in _beyond_offset(rows).T])


class Quantile(Squared):
    name, metric, gradient, bounded = "quantile", "pinball", Gradient.PINBALL, True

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
        """Nearly all residuals of an outer quantile have one sign, which shows no shape. So every
        other tree seeks its splits in their sizes. Its leaves are quantiles all the same."""
        beyond = np.minimum(self.levels, 1 - self.levels).min()
        if beyond > min(_OUTER_SHARE, _OUTER_ROWS / n_rows):
            return self.levels[None]
        return np.stack([np.full(self.n_outputs, -_RESIDUAL_BOUND), self.levels])

    def options(self) -> dict[str, object]:
        return {"quantile": self.levels.tolist()}


class Absolute(Quantile):
    name, metric = "absolute_error", "mae"

    def __init__(self, n_targets: int) -> None:
        super().__init__(n_targets, [0.5])


class Huber(Squared):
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
    name, metric, gradient, link = "gaussian", "gaussian_nll", Gradient.GAUSSIAN, Link.GAUSSIAN
    max_step = 2.0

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
    gradient, link, max_step = Gradient.TWEEDIE, Link.EXP, 2.0

    def __init__(self, n_targets: int, power: float) -> None:
        super().__init__(n_targets)
        self.power = power
        self.name = {1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie")
        self.metric = f"{self.name}_deviance"

    def check(self, rows: Examples) -> None:
        least = rows.shard.least(rows.targets)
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


class LogLoss(Loss):
    name, metric, gradient = "log_loss", "log_loss", Gradient.LOGISTIC
    bounded, max_step = True, 10.0

    def __init__(self, n_outputs: int, link: Link) -> None:
        super().__init__(n_outputs)
        self.link = link
        if link == Link.SOFTMAX:
            if self.gradient != Gradient.LOGISTIC:
                raise ValueError(f"loss={self.name!r} is for two classes; y has {n_outputs}.")
            self.gradient = Gradient.SOFTMAX

    def start(self, rows: Examples) -> np.ndarray:
        if self.link == Link.SOFTMAX:
            totals = rows.shard.sums_by_class(rows.targets[:, 0], self.n_outputs, rows.weights)
            start = [log(max(total / totals.max(), 1e-9)) for total in totals]
        else:
            shares = [min(max(rows.mean(column), 1e-9), 1 - 1e-9) for column in rows.targets.T]
            start = [log(share / (1 - share)) for share in shares]
        return np.array(start) - (
            0 if rows.offset is None else [rows.mean(c) for c in rows.offset.T]
        )


class Exponential(LogLoss):
    """exp(-margin / 2), whose best raw output is the log-odds."""

    name, metric, gradient, bounded = "exponential", "exponential", Gradient.EXPONENTIAL, False


class Savage(LogLoss):
    """2 / (1 + exp(margin))**2: bounded, so a row far on the wrong side stops pulling."""

    name, metric, gradient, max_step = "savage", "savage", Gradient.SAVAGE, 2.0


class LambdaMart(Loss):
    name, metric, gradient = "lambdamart", "ndcg@10", Gradient.GIVEN
    bounded, newton, max_step = True, False, 10.0

    def check(self, rows: Examples) -> None:
        if (
            rows.targets.shape[1] > 1
            or rows.shard.least(rows.targets) < 0
            or rows.shard.most(rows.targets) > 1e9
        ):
            raise ValueError("Ranking needs one relevance for each row in y, from 0 to 1e9.")


class Custom(Loss):
    """A user's `function(y, raw) -> (gradient, hessian)`, which sees y as it was given."""

    name, gradient, newton = "custom", Gradient.GIVEN, False

    def __init__(self, n_outputs: int, link: Link, function: Callable[..., object]) -> None:
        super().__init__(n_outputs)
        self.link, self.function = link, function
        self.metric = "rmse" if link == Link.IDENTITY else "log_loss"

    def units_about(self, start: np.ndarray, rows: Examples) -> Units:
        """For a regressor: so that float32 holds only what the trees add to the start."""
        centre = start if rows.offset is None else start + [rows.mean(c) for c in rows.offset.T]
        ones = np.ones(self.n_outputs)
        return Units(centre, ones, centre, ones)

    def start(self, rows: Examples) -> np.ndarray:
        """A regressor's start is searched for on the device, by `custom.search_start`."""
        if self.link == Link.IDENTITY:
            return np.zeros(self.n_outputs)
        return LogLoss(self.n_outputs, self.link).start(rows)
