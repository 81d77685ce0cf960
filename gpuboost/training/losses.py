"""The losses: their units, start values and links. Their derivatives are in the back ends."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.backends.structs import Gradient
from gpuboost.model.links import Link, apply_link
from gpuboost.runtime.arithmetic import log, mean
from gpuboost.runtime.hashing import spread_sample

Weights = np.ndarray | None
_SAMPLE = 1 << 20  # rows from which quantiles of the target are taken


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


class Loss:
    """`y` has shape (rows, targets); for softmax its one column holds class numbers."""

    name: str
    metric: str
    gradient: Gradient
    link = Link.IDENTITY
    max_step = math.inf  # the bound on a Newton step, for losses whose hessian can vanish
    bounded = False  # whether gradients are, so that 16 bits always hold them
    newton = True  # whether further Newton steps make sense

    def __init__(self, n_outputs: int) -> None:
        self.n_outputs = n_outputs

    def check(self, y: np.ndarray) -> None:
        """Refuse targets outside the loss's domain."""

    def units(self, y: np.ndarray, weights: Weights) -> Units:
        zeros, ones = np.zeros(self.n_outputs), np.ones(self.n_outputs)
        return Units(zeros, ones, np.zeros(y.shape[1]), np.ones(y.shape[1]))

    def start(self, y: np.ndarray, weights: Weights, offset: np.ndarray | None) -> np.ndarray:
        """The best constant to add to `offset`, or one near it."""
        return np.zeros(self.n_outputs)

    def parameters(self, units: Units) -> np.ndarray:
        """The one number that the derivatives take, for each output."""
        return np.zeros(self.n_outputs)

    def options(self) -> dict[str, Any]:
        """What a saved model notes about the loss besides its name."""
        return {}


def quantile_of(values: np.ndarray, weights: Weights, level: float) -> float:
    rows = spread_sample(0, len(values), _SAMPLE)
    if weights is None:
        return float(np.sort(values[rows])[max(0, math.ceil(level * len(rows)) - 1)]) + 0.0
    rows = rows[np.argsort(values[rows], kind="stable")]
    running = np.cumsum(weights[rows])
    return float(values[rows[np.searchsorted(running, level * running[-1])]]) + 0.0


def _deviation(values: np.ndarray, weights: Weights) -> float:
    centred = values - mean(values, weights)
    size = max(centred.max(), -centred.min())
    if not size:
        return 1.0
    centred /= size
    return size * math.sqrt(mean(np.square(centred, out=centred), weights))


class Squared(Loss):
    name, metric, gradient = "squared_error", "rmse", Gradient.SQUARED
    newton = False  # one step is exact

    def units(self, y: np.ndarray, weights: Weights) -> Units:
        shift = np.array([quantile_of(column, weights, 0.5) for column in y.T])
        scale = np.array([_deviation(column, weights) for column in y.T])
        gain = 1.0
        if y.shape[1] == 1:  # a power of two changes no digit; several targets must weigh alike
            scale[0] = math.ldexp(1.0, math.frexp(scale[0])[1])
            gain = (
                1.0 if self.bounded else min(1e300, max(1e-300, float(scale[0]) * float(scale[0])))
            )
        return Units(
            np.resize(shift, self.n_outputs), np.resize(scale, self.n_outputs), shift, scale, gain
        )

    def start(self, y: np.ndarray, weights: Weights, offset: np.ndarray | None) -> np.ndarray:
        return np.array(
            [mean(column, weights) for column in (y if offset is None else y - offset).T]
        )


class Quantile(Squared):
    name, metric, gradient, bounded = "quantile", "pinball", Gradient.PINBALL, True

    def __init__(self, n_targets: int, levels: Sequence[float]) -> None:
        if len(levels) > 1 and n_targets > 1:
            raise ValueError("Several quantiles need a single target; y has several columns.")
        super().__init__(n_targets * len(levels))
        self.levels = np.resize(np.array(levels, np.float64), self.n_outputs)
        self.link = Link.SORTED if len(levels) > 1 else Link.IDENTITY

    def start(self, y: np.ndarray, weights: Weights, offset: np.ndarray | None) -> np.ndarray:
        rest = np.broadcast_to(y if offset is None else y - offset, (len(y), self.n_outputs))
        return np.array([quantile_of(rest[:, k], weights, q) for k, q in enumerate(self.levels)])

    def parameters(self, units: Units) -> np.ndarray:
        return self.levels

    def options(self) -> dict[str, Any]:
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

    def units(self, y: np.ndarray, weights: Weights) -> Units:
        units = super().units(y, weights)
        distances = np.abs(y - units.shift).T
        typical = [quantile_of(d, weights, 0.5) or mean(d, weights) or 1.0 for d in distances]
        self.deltas = np.array([self.delta or one for one in typical])
        return units

    def start(self, y: np.ndarray, weights: Weights, offset: np.ndarray | None) -> np.ndarray:
        return Absolute(self.n_outputs).start(y, weights, offset)

    def parameters(self, units: Units) -> np.ndarray:
        return self.deltas / units.scale

    def options(self) -> dict[str, Any]:
        return {"huber_delta": self.deltas.tolist()}


class Gaussian(Loss):
    name, metric, gradient, link = "gaussian", "gaussian_nll", Gradient.GAUSSIAN, Link.GAUSSIAN
    max_step = 2.0

    def __init__(self, n_targets: int) -> None:
        if n_targets > 1:
            raise ValueError('loss="gaussian" needs a single target; y has several columns.')
        super().__init__(2)

    def units(self, y: np.ndarray, weights: Weights) -> Units:
        centre, spread = mean(y[:, 0], weights), _deviation(y[:, 0], weights)
        shift, scale = np.array([centre, log(spread)]), np.array([spread, 1.0])
        return Units(shift, scale, shift[:1], scale[:1])

    def start(self, y: np.ndarray, weights: Weights, offset: np.ndarray | None) -> np.ndarray:
        rest = y[:, 0] if offset is None else y[:, 0] - offset[:, 0]
        given = 0.0 if offset is None else mean(offset[:, 1], weights)
        return np.array([mean(rest, weights), log(_deviation(rest, weights)) - given])


class Tweedie(Loss):
    gradient, link, max_step = Gradient.TWEEDIE, Link.EXP, 2.0

    def __init__(self, n_targets: int, power: float) -> None:
        super().__init__(n_targets)
        self.power = power
        self.name = {1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie")
        self.metric = f"{self.name}_deviance"

    def check(self, y: np.ndarray) -> None:
        if y.min() < 0 or (self.power == 2 and y.min() == 0):
            wanted = "positive" if self.power == 2 else "non-negative"
            raise ValueError(f"loss={self.name!r} needs {wanted} targets; y holds {y.min()}.")

    def units(self, y: np.ndarray, weights: Weights) -> Units:
        scale = np.array([mean(column, weights) for column in y.T])
        if not scale.all():
            raise ValueError(f"loss={self.name!r} needs a positive target; y is 0 throughout.")
        shift = np.array([log(one) for one in scale])
        return Units(shift, np.ones(len(scale)), np.zeros(len(scale)), scale)

    def start(self, y: np.ndarray, weights: Weights, offset: np.ndarray | None) -> np.ndarray:
        start = self.units(y, weights).shift
        if offset is not None:
            start = start - [log(mean(c, weights)) for c in apply_link(Link.EXP, offset).T]
        return start

    def parameters(self, units: Units) -> np.ndarray:
        return np.full(self.n_outputs, self.power)

    def options(self) -> dict[str, Any]:
        return {"tweedie_power": self.power}


class LogLoss(Loss):
    name, metric, gradient, bounded, max_step = (
        "log_loss",
        "log_loss",
        Gradient.LOGISTIC,
        True,
        10.0,
    )

    def __init__(self, n_outputs: int, link: Link) -> None:
        super().__init__(n_outputs)
        self.link = link
        if link == Link.SOFTMAX:
            if self.gradient != Gradient.LOGISTIC:
                raise ValueError(f"loss={self.name!r} is for two classes; y has {n_outputs}.")
            self.gradient = Gradient.SOFTMAX

    def start(self, y: np.ndarray, weights: Weights, offset: np.ndarray | None) -> np.ndarray:
        if self.link == Link.SOFTMAX:
            totals = np.bincount(y[:, 0].astype(np.intp), weights, self.n_outputs)
            start = [log(max(total / totals.max(), 1e-9)) for total in totals]
        else:
            shares = [min(max(mean(column, weights), 1e-9), 1 - 1e-9) for column in y.T]
            start = [log(share / (1 - share)) for share in shares]
        return np.array(start) - (0 if offset is None else [mean(c, weights) for c in offset.T])


class Exponential(LogLoss):
    """exp(-margin / 2), whose best raw output is the log-odds."""

    name, metric, gradient, bounded = "exponential", "exponential", Gradient.EXPONENTIAL, False


class Savage(LogLoss):
    """2 / (1 + exp(margin))**2: bounded, so a row far on the wrong side stops pulling."""

    name, metric, gradient, max_step = "savage", "savage", Gradient.SAVAGE, 2.0


class LambdaMart(Loss):
    name, metric, gradient = "lambdamart", "ndcg@10", Gradient.GIVEN
    bounded, newton, max_step = True, False, 10.0

    def check(self, y: np.ndarray) -> None:
        if y.shape[1] > 1 or y.min() < 0 or y.max() > 1e9:
            raise ValueError("Ranking needs one relevance for each row in y, from 0 to 1e9.")


class Custom(Loss):
    """A user's `function(y, raw) -> (gradient, hessian)`, which sees y as it was given."""

    name, gradient, newton = "custom", Gradient.GIVEN, False

    def __init__(self, n_outputs: int, link: Link, function: Callable[[Any, Any], Any]) -> None:
        super().__init__(n_outputs)
        self.link, self.function = link, function
        self.metric = "rmse" if link == Link.IDENTITY else "log_loss"

    def start(self, y: np.ndarray, weights: Weights, offset: np.ndarray | None) -> np.ndarray:
        """A regressor's start is searched for on the device, by `custom.search_start`."""
        if self.link == Link.IDENTITY:
            return np.zeros(self.n_outputs)
        return LogLoss(self.n_outputs, self.link).start(y, weights, offset)
