"""The problem is what a fit must learn, whichever rows and settings a run is given."""

from dataclasses import dataclass, replace

import numpy as np

from gpuboost.problem.constraints import Constraints
from gpuboost.problem.losses import Loss, Units


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """Says which loss is minimised, under which constraints, and what is assumed of the rows.

    Trials, folds and the final model differ only in their `Dataset` and their `Settings`.
    """

    constraints: Constraints
    loss: Loss
    units: Units
    bias: np.ndarray  # the raw output before any tree or offset, in the user's units
    seed: int
    has_time: bool  # whether the stored order is that of time
    for_new_groups: bool = False  # whether the model is for groups that training has not met
    oversampled: bool = False  # whether the groups are the copies of some classes' rows
    classes: np.ndarray | None = None  # the labels of a classifier
    class_factors: np.ndarray | None = None  # the weight of each class

    def with_constant(self, constant: list[float] | None) -> "Problem":
        """Return the problem with the constant that held-out rows gave its loss, if they did."""
        if constant is None:
            return self
        loss, units = self.loss.with_constant(self.units, constant)
        return replace(self, loss=loss, units=units)
