"""What training asks of a loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpuboost.backends.structs import Gradient
from gpuboost.dataset.examples import Examples
from gpuboost.model.links import Link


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
    """What the host needs to know of a loss. Its derivatives are in the back ends.

    Targets are (rows, targets), and for softmax their one column holds class numbers. Among several
    targets, NaN marks a missing one.
    """

    name: str
    metric: str
    gradient: Gradient
    link = Link.IDENTITY
    max_step = math.inf  # the bound on a Newton step, for losses whose hessian can vanish
    bounded = False  # whether gradients are, so that 16 bits always hold them
    newton = True  # whether further Newton steps make sense
    is_density = False  # whether a change of units adds to the loss, and does not multiply it
    peer_step_factor = 2.0  # times the likely total step, for memorising as much as the peers do
    ranks = False  # whether it compares the rows of a query with each other
    only_metrics: tuple[str, ...] = ()  # if the metrics that suit its link do not suit it
    function: Callable[..., object] | None = None  # a user's own, which gives the derivatives
    # Some losses have a constant that must be fitted to held-out predictions, unless it is given.
    lacks_constant = False
    constant_shapes_trees = False  # whether it changes the gradients, and so must be found first
    output_shift: np.ndarray | float = 0.0  # in the model and its metrics, not in its gradients

    def __init__(self, n_outputs: int) -> None:
        self.n_outputs = n_outputs

    def check(self, rows: Examples) -> None:
        """Refuse targets outside the loss's domain."""

    def units(self, rows: Examples) -> Units:
        """Return the shifts and scales that bring these rows' targets near unit scale."""
        zeros, ones = np.zeros(self.n_outputs), np.ones(self.n_outputs)
        return Units(zeros, ones, np.zeros(rows.targets.shape[1]), np.ones(rows.targets.shape[1]))

    def units_about(self, units: Units, start: np.ndarray, rows: Examples) -> Units:
        """Return the final units, for a loss whose units depend on its start."""
        return units

    def scaled(self, units: Units, targets: np.ndarray) -> np.ndarray:
        """Return the targets in the units of training, as the derivatives take them."""
        return (targets - units.target_shift) / units.target_scale

    def stand_ins(self, units: Units, rows: Examples) -> np.ndarray:
        """Return finite targets for statistics and projections to average, with means for NaNs."""
        targets = self.scaled(units, rows.targets)
        if not rows.has_missing_targets:
            return targets
        means = np.nan_to_num([rows.mean(column) for column in targets.T])
        return np.where(np.isnan(targets), means, targets)

    def start(self, rows: Examples) -> np.ndarray:
        """Return the (outputs,) constant that is best to add to the offset, or one near it."""
        return np.zeros(self.n_outputs)

    def lambda_factor(self, rows: Examples) -> float:
        """Return the multiplier on the usual `reg_lambda`, if the units cannot make that suit."""
        return 1.0

    def parameters(self, units: Units) -> np.ndarray:
        """Return (outputs,) of the one number that the derivatives take, such as Huber's delta."""
        return np.zeros(self.n_outputs)

    def turns(self, units: Units, n_rows: int) -> np.ndarray:
        """Return (turns, outputs) of parameters. Each tree's gradients take the next row, in a
        cycle."""
        return self.parameters(units)[None]

    def fit_constant(self, held_out: Examples) -> tuple[list[float], dict[str, float]]:
        """Return the constant that suits rows whose offset is a model's raw output.

        The second value holds the scores of those rows, if the constant changes them.
        """
        raise NotImplementedError

    def with_constant(self, units: Units, constant: list[float]) -> tuple[Self, Units]:
        """Return a copy of the loss that has the constant, and the units to train it in."""
        raise NotImplementedError

    def constant_parameters(self) -> dict[str, object]:
        """Return the estimator's parameters that would give the loss its constant."""
        return {}

    def options(self) -> dict[str, object]:
        """Return what a saved model notes about the loss besides its name."""
        return {}
