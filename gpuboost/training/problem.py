"""What every run of the boosting loop within one fit has in common."""

from dataclasses import dataclass

import numpy as np

from gpuboost.backends.protocol import Backend
from gpuboost.data.schema import Schema
from gpuboost.training.binning import Binning
from gpuboost.training.constraints import Constraints
from gpuboost.training.losses import Loss, Units


@dataclass(frozen=True, eq=False)
class Problem:
    backend: Backend
    schema: Schema
    binning: Binning
    constraints: Constraints
    loss: Loss
    units: Units
    bias: np.ndarray  # the raw output before any tree or offset, in the user's units
    seed: int
    has_time: bool
    margin: np.ndarray | float = 0.0  # in the model and its metrics, but not in its gradients
