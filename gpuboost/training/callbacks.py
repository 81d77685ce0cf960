"""What a callback is told after each tree. One that returns True stops the fit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """The state of a fit after one more tree, which each callback is called with."""

    iteration: int  # of the tree just added, from 0
    n_estimators: int
    elapsed: float  # seconds since `fit` was called
    metrics: dict[str, dict[str, float]]  # by evaluation set, then by metric


@dataclass(frozen=True)
class TimeLimit:
    """Stop once `seconds` have passed since `fit` was called, and keep the trees so far.

    Trials get up to half of the time.
    """

    seconds: float

    def __call__(self, progress: Progress) -> bool:
        return progress.elapsed >= self.seconds
