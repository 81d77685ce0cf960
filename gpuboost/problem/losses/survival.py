"""Accelerated failure time: the logarithm of a time is the raw output plus noise."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from itertools import product
from typing import Self

import numpy as np

from gpuboost.backends.cpu.censored import mean_censored_loss
from gpuboost.backends.structs import Distribution, Gradient
from gpuboost.dataset.examples import Examples
from gpuboost.model.links import Link, apply_link
from gpuboost.problem.losses.base import Loss, Units
from gpuboost.runtime.arithmetic import exp, log, mean

_NO_BOUND = 1e30  # stands for the logarithm of 0, negated, and of infinity
_SAMPLE = 20_000  # rows, to which a constant and a scale are fitted
_LEAST_SCALE = 1e-3
_MOST_SHRINKING = 20  # of the scale, from that about a constant
_SETTLED_SCALE = 0.8  # of the scale before
_SEARCH_STEPS, _PRECISION = 60, 2e-3


class FailureTime(Loss):
    """The AFT loss. Its two targets bound a time, whose logarithm is trained in units of the
    noise."""

    name, metric, gradient, link = "aft", "aft_nll", Gradient.CENSORED, Link.EXP
    is_density = True
    only_metrics = ("aft_nll", "concordance")
    constant_shapes_trees = True  # a censored row's pull depends on the scale of the noise

    def __init__(self, distribution: Distribution, scale: float | None) -> None:
        super().__init__(1)
        self.distribution, self.given_scale = distribution, scale
        self.lacks_constant = scale is None

    def units(self, rows: Examples) -> Units:
        if not rows.shard.tally(rows.targets[:, 1] < np.inf):
            raise ValueError("loss='aft' needs an event, but every training row is censored.")
        self._start, self._spread = self._fit(rows)
        self._take_scale(self.given_scale or self._spread)
        centre = self._start + (0.0 if rows.offset is None else rows.mean(rows.offset[:, 0]))
        shift, scale = np.array([centre]), np.array([self.scale])
        return Units(shift, scale, shift, scale)

    def _take_scale(self, scale: float) -> None:
        self.scale = scale
        self.max_step = 2 * max(1.0, self._spread / scale)

    def fit_constant(self, held_out: Examples) -> tuple[list[float], dict[str, float]]:
        least = _rounded(self._spread / _MOST_SHRINKING)
        return [min(max(self._fit(held_out)[1], least), self._spread)], {}

    def with_constant(self, units: Units, constant: list[float]) -> tuple[Self, Units]:
        loss, scale = copy(self), np.array(constant)
        loss._take_scale(constant[0])
        # Trees fit better with a much smaller scale, so the noise about them is measured again.
        loss.lacks_constant = loss.scale <= _SETTLED_SCALE * self.scale
        return loss, replace(units, scale=scale, target_scale=scale)

    def constant_parameters(self) -> dict[str, object]:
        return {"aft_loss_distribution_scale": self.scale}

    def start(self, rows: Examples) -> np.ndarray:
        return np.array([self._start])

    def scaled(self, units: Units, targets: np.ndarray) -> np.ndarray:
        return super().scaled(units, log_bounds(targets))

    def stand_ins(self, units: Units, rows: Examples) -> np.ndarray:
        """Return (rows, 1) of where each row's bounds lie among all times, from -1 to 1."""
        bounds = (log_bounds(rows.targets) - units.shift) / self._spread
        probabilities = apply_link(Link.SIGMOID, bounds)
        return probabilities[:, :1] + probabilities[:, 1:] - 1

    def parameters(self, units: Units) -> np.ndarray:
        return np.array([float(self.distribution)])

    def options(self) -> dict[str, object]:
        return {
            "aft_loss_distribution": self.distribution.name.lower(),
            "aft_loss_distribution_scale": self.scale,
        }

    def _fit(self, rows: Examples) -> tuple[float, float]:
        """Return the likeliest constant to add to the offsets, and the scale of the noise about
        it."""
        lower, upper, weights = _sample(rows)
        weights = weights / mean(weights)
        exact_fraction = mean(weights * (lower == upper))
        bounds = np.concatenate([lower, upper])
        ends = np.sort(bounds[np.abs(bounds) < _NO_BOUND / 2])
        middle = float(ends[len(ends) // 2]) if len(ends) else 0.0

        def loss(constant: float, log_scale: float) -> float:
            scale = max(float(exp(log_scale)), _LEAST_SCALE)
            arrays = (lower - constant) / scale, (upper - constant) / scale, weights
            return mean_censored_loss(int(self.distribution), *arrays) + exact_fraction * log(scale)

        constant, log_scale = _descend(loss, middle, 0.0)
        return constant, _rounded(max(exp(log_scale), _LEAST_SCALE))


def log_bounds(targets: np.ndarray) -> np.ndarray:
    """Return the logarithms of (rows, 2) bounds, with finite stand-ins for those of 0 and
    infinity."""
    bounded = log(np.ascontiguousarray(targets.clip(1e-300, 1e300)))
    return np.select([targets == 0, targets == np.inf], [-_NO_BOUND, _NO_BOUND], bounded)


def _sample(rows: Examples) -> np.ndarray:
    """Return (3, sampled rows): the two bounds' logarithms less the offset, and the weights."""
    chosen = rows.shard.sample(0, _SAMPLE)
    bounds = log_bounds(rows.targets[chosen])
    if rows.offset is not None:
        bounds = bounds - rows.offset[chosen]
    weights = np.ones(len(chosen)) if rows.weights is None else rows.weights[chosen]
    return rows.shard.collect(np.vstack([bounds.T, weights]))


def _descend(loss: Callable[[float, float], float], x: float, y: float) -> tuple[float, float]:
    """Minimise a function of two numbers: go to the best of eight neighbours, or halve the step.

    SciPy's searches would round differently on another machine.
    """
    lowest, step = loss(x, y), 0.5
    for _ in range(_SEARCH_STEPS):
        around = [(x + i * step, y + j * step) for i, j in product((-1, 0, 1), repeat=2) if i or j]
        best, place = min((loss(*place), place) for place in around)
        if best < lowest:
            lowest, (x, y) = best, place
        elif step > _PRECISION:
            step /= 2
        else:
            break
    return x, y


def _rounded(scale: float) -> float:
    return float(f"{scale:.3g}")
