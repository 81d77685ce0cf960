"""Losses whose gradients a separate stage computes before each tree: ranking, and a user's own."""

from collections.abc import Callable

import numpy as np

from gpuboost.backends.structs import Gradient
from gpuboost.dataset.examples import Examples
from gpuboost.model.links import Link
from gpuboost.problem.losses.base import Loss, Units
from gpuboost.problem.losses.classes import LogLoss


class LambdaMart(Loss):
    """Ranks the rows of each query, by pairwise gradients that are weighted for NDCG."""

    name, metric, gradient = "lambdamart", "ndcg@10", Gradient.GIVEN
    bounded, newton, max_step = True, False, 10.0
    ranks = True
    only_metrics = ("ndcg", "ndcg@K", "map", "map@K")

    def check(self, rows: Examples) -> None:
        least, most = rows.shard.least(rows.targets), rows.shard.most(rows.targets)
        if rows.targets.shape[1] > 1 or least < 0 or most > 1e9:
            raise ValueError("Ranking needs one relevance for each row in y, from 0 to 1e9.")


class Custom(Loss):
    """A user's `function(y, raw) -> (gradient, hessian)`, which sees y as it was given."""

    name, gradient, newton = "custom", Gradient.GIVEN, False

    def __init__(self, n_outputs: int, link: Link, function: Callable[..., object]) -> None:
        super().__init__(n_outputs)
        self.link, self.function = link, function
        self.metric = "rmse" if link == Link.IDENTITY else "log_loss"

    def units_about(self, units: Units, start: np.ndarray, rows: Examples) -> Units:
        """Centre a regressor on its start, so that float32 holds only what the trees add."""
        if self.link != Link.IDENTITY:
            return units
        centre = start if rows.offset is None else start + [rows.mean(c) for c in rows.offset.T]
        ones = np.ones(self.n_outputs)
        return Units(centre, ones, centre, ones)

    def start(self, rows: Examples) -> np.ndarray:
        """Return a classifier's log-odds. `user_functions.search_start` finds a regressor's
        start."""
        if self.link == Link.IDENTITY:
            return np.zeros(self.n_outputs)
        return LogLoss(self.n_outputs, self.link).start(rows)
