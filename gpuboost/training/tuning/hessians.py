"""The size of a loss's hessians, which the automatic `reg_lambda` follows.

Weights have a mean of 1, and most losses train in units that make their hessians about 1.
"""

import numpy as np

from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.model.links import Link, apply_link
from gpuboost.problem.problem import Problem
from gpuboost.problem.user_functions import UserFunction, as_users_see, derivatives
from gpuboost.runtime.arithmetic import mean

_SAMPLE = 2_000  # rows, on which a user's loss is called
_ALIKE = 4.0  # hessians are alike if the largest is at most so many times their mean


def lambda_factor(problem: Problem, dataset: Dataset) -> float:
    """Return the multiplier on the usual `reg_lambda` that suits the loss and these rows."""
    if problem.loss.function is None:
        return problem.loss.lambda_factor(dataset.train)
    loss = UserFunction(problem.loss.function, dataset.backend)
    sizes = _over_built_in(loss, problem, dataset.train)
    largest = float(sizes.max(initial=0.0))
    # A robust loss has hessians near 0 at most rows, and only lambda then bounds its steps.
    return largest if 0 < largest <= _ALIKE * mean(sizes) else 1.0


def _over_built_in(loss: UserFunction, problem: Problem, train: Examples) -> np.ndarray:
    """Return a user's hessians before any tree, over those of squared error or of log loss."""
    backend, shard = loss.backend, train.shard
    rows = shard.sample(problem.seed, _SAMPLE)
    offset = np.zeros((len(rows), len(problem.bias)))
    if train.offset is not None:
        offset = train.offset[rows]
    y, raw = shard.collect(train.targets[rows].T), shard.collect((problem.bias + offset).T)
    found = derivatives(loss, as_users_see(backend.put(y)), as_users_see(backend.put(raw)))[1]
    sizes = np.ones(raw.shape) * backend.get(found).T
    if problem.loss.link != Link.IDENTITY:
        probabilities = apply_link(problem.loss.link, raw.T).T[-len(raw) :]
        sizes /= np.maximum(probabilities * (1 - probabilities), 1e-30)
    return sizes[np.isfinite(sizes)]
