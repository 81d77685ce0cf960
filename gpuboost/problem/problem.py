"""What every run within one fit has in common, apart from the dataset."""

from dataclasses import dataclass, replace

import numpy as np

from gpuboost.backends.protocol import Backend
from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.problem.constraints import Constraints
from gpuboost.problem.losses import Loss, Units


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """The constants of one fit, which the engine and the feature families read.

    Trials, folds and the final model differ only in their `Dataset` and their `Settings`. On a
    cluster, either the `workers` divide the rows of every run, or the `peers` each hold all rows
    and divide the runs. The other of the two is then `ALONE`.
    """

    backend: Backend
    workers: Workers  # that divide the rows of every run
    peers: Workers = ALONE  # that each hold all the rows, and divide the runs instead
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

    @property
    def all_workers(self) -> Workers:
        """The workers of the fit, whether they divide the rows or the runs."""
        return self.peers if self.peers.count > 1 else self.workers

    def on_whole_rows(self) -> "Problem":
        """Return the problem for datasets of which every worker holds all the rows."""
        return replace(self, workers=ALONE, peers=self.all_workers)

    def with_constant(self, constant: list[float] | None) -> "Problem":
        """Return the problem with the constant that held-out rows gave its loss, if they did."""
        if constant is None:
            return self
        loss, units = self.loss.with_constant(self.units, constant)
        return replace(self, loss=loss, units=units)
