"""What training asks of a loss."""

import math
from dataclasses import dataclass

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
    """Targets have the shape (rows, targets); for softmax their one column holds class numbers.
    Among several targets, NaN marks a gap.
    """

    name: str
    metric: str
    gradient: Gradient
    link = Link.IDENTITY
    max_step = math.inf  # the bound on a Newton step, for losses whose hessian can vanish
    bounded = False  # whether gradients are, so that 16 bits always hold them
    newton = True  # whether further Newton steps make sense
    is_density = False  # whether a change of units adds to the loss, and does not multiply it

    def __init__(self, n_outputs: int) -> None:
        self.n_outputs = n_outputs

    def check(self, rows: Examples) -> None:
        """Refuse targets outside the loss's domain."""

    def units(self, rows: Examples) -> Units:
        zeros, ones = np.zeros(self.n_outputs), np.ones(self.n_outputs)
        return Units(zeros, ones, np.zeros(rows.targets.shape[1]), np.ones(rows.targets.shape[1]))

    def scaled(self, units: Units, targets: np.ndarray) -> np.ndarray:
        """The targets as the derivatives take them."""
        return (targets - units.target_shift) / units.target_scale

    def stand_ins(self, units: Units, rows: Examples) -> np.ndarray:
        """Finite targets, which statistics and projections can average. A gap takes the mean."""
        targets = self.scaled(units, rows.targets)
        if not rows.has_gaps:
            return targets
        means = np.nan_to_num([rows.mean(column) for column in targets.T])
        return np.where(np.isnan(targets), means, targets)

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
