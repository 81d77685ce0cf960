"""The metrics that are functions, and not sums that a kernel takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

WEIGHTED = "weighted_"  # before a metric's name: with the class weights too


class OwnMetric(Protocol):
    """Any metric that is a function of `(y, raw, weights)`, such as a user's `CustomMetric`."""

    @property
    def name(self) -> str: ...
    @property
    def function(self) -> Callable[..., object]: ...
    @property
    def greater_is_better(self) -> bool: ...


@dataclass(frozen=True)
class HostMetric:
    """A metric that only the host can compute. It is computed for a batch of trees at a time."""

    name: str
    function: Callable[[np.ndarray, np.ndarray, np.ndarray | None], float]
    greater_is_better: bool
