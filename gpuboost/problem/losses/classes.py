"""Losses of classes, and of their probabilities."""

import numpy as np

from gpuboost.backends.structs import Gradient
from gpuboost.dataset.examples import Examples
from gpuboost.model.links import Link
from gpuboost.problem.losses.base import Loss
from gpuboost.runtime.arithmetic import log


class LogLoss(Loss):
    """The cross-entropy of two classes, many classes or several labels, as the link says."""

    name, metric, gradient = "log_loss", "log_loss", Gradient.LOGISTIC
    bounded, max_step = True, 10.0
    peer_step_factor = 1.4  # Newton steps grow as rows are learnt, so it memorises sooner

    def __init__(self, n_outputs: int, link: Link) -> None:
        super().__init__(n_outputs)
        self.link = link
        if link == Link.SOFTMAX:
            if self.gradient != Gradient.LOGISTIC:
                raise ValueError(f"loss={self.name!r} is for two classes; y has {n_outputs}.")
            self.gradient = Gradient.SOFTMAX

    def start(self, rows: Examples) -> np.ndarray:
        if self.link == Link.SOFTMAX:
            totals = rows.shard.sums_by_class(rows.targets[:, 0], self.n_outputs, rows.weights)
            start = [log(max(total / totals.max(), 1e-9)) for total in totals]
        else:
            means = [min(max(rows.mean(column), 1e-9), 1 - 1e-9) for column in rows.targets.T]
            start = [log(mean / (1 - mean)) for mean in means]
        if rows.offset is None:
            return np.array(start)
        return np.array(start) - [rows.mean(column) for column in rows.offset.T]


class Probabilities(LogLoss):
    """The cross-entropy with targets from 0 to 1."""

    def __init__(self, n_targets: int) -> None:
        super().__init__(n_targets, Link.SIGMOID)

    def check(self, rows: Examples) -> None:
        known = rows.without_missing(rows.targets)
        least, most = rows.shard.least(known), rows.shard.most(known)
        if least < 0 or most > 1:
            raise ValueError(
                f"loss='log_loss' needs probabilities, from 0 to 1; y holds "
                f"{least if least < 0 else most}. For classes, use GPUBoostClassifier."
            )

    def lambda_factor(self, rows: Examples) -> float:
        """Scale lambda down, since probabilities vary less than the labels of 0 and 1 that it
        suits.

        The variance of such labels equals their hessian. Lambda never falls below the weight of the
        usual number of rows.
        """
        factors = []
        for column in rows.targets.T:
            probability = rows.mean(column)
            if hessian := probability * (1 - probability):
                factors.append(max(hessian, rows.mean(np.square(column - probability)) / hessian))
        return min(factors, default=1.0)


class Exponential(LogLoss):
    """AdaBoost's loss, exp(-margin / 2), whose best raw output is the log-odds."""

    name, metric, gradient, bounded = "exponential", "exponential", Gradient.EXPONENTIAL, False


class Savage(LogLoss):
    """The loss 2 / (1 + exp(margin))**2. It is bounded, so a mislabelled row stops pulling."""

    name, metric, gradient, max_step = "savage", "savage", Gradient.SAVAGE, 2.0
