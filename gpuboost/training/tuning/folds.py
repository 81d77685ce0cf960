"""The datasets of trials: training rows, and held-out rows like those that the model will meet."""

import math

import numpy as np

from gpuboost.boosting.problem import Problem
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.model.links import Link
from gpuboost.runtime import hashing

FOLDS = 5
# A larger table is tried on a sample of so many rows or cells, but of no fewer than LEAST_ROWS.
MOST_ROWS, MOST_CELLS, LEAST_ROWS = 500_000, 50_000_000, 50_000
# The sample grows up to _RARE_FACTOR times, to hold _RARE_ROWS outside the commonest class.
_RARE_ROWS, _RARE_FACTOR = 5_000, 8
_ENOUGH_HELD_OUT = 6_000  # rows, groups or queries, over all the folds that are run
WINDOWS, WINDOW = 3, 0.12  # the last parts of a forecast: how many, and each one's share


def make_folds(problem: Problem, dataset: Dataset, sampled: float, judged: bool) -> list[Dataset]:
    """Of the `sampled` share of the rows. If `judged`, the last evaluation set is held out."""
    train, shares = dataset.train, dataset.train.shares
    assert shares is not None
    if problem.forecasts:  # thinned, so that the sample has every season
        in_sample = _bundle_draws(problem, train) < sampled
        count, width = WINDOWS, WINDOW
    else:
        in_sample, shares = shares <= sampled, shares / np.float32(sampled)
        n_independent = train.n_bundles if problem.grouped else train.shard.total
        count, width = math.ceil(_ENOUGH_HELD_OUT * FOLDS / n_independent), 1 / FOLDS
    if judged:
        return [dataset.against_last_set(in_sample)]
    part_of, folds = (shares / np.float32(width)).astype(np.int32), list[Dataset]()
    for part in range(FOLDS):
        held_out = in_sample & (part_of == part)
        kept = in_sample & (part_of > part if problem.forecasts else part_of != part)
        if len(folds) < count and train.shard.tally(held_out) and train.shard.tally(kept):
            folds.append(dataset.split(kept, held_out))
    return folds


def _bundle_draws(problem: Problem, train: Examples) -> np.ndarray:
    """For each row a number in [0, 1), the same within a bundle."""
    starts = train.shard.positions
    if train.bundles is not None:
        starts = starts[np.searchsorted(train.bundles, train.bundles)]
    return (
        hashing.draws(problem.seed, hashing.Purpose.HOLDOUT, 2, starts) >> np.uint64(32)
    ) / 2**32


def sampled_share(problem: Problem, dataset: Dataset) -> float:
    """The share of the training rows that trials use."""
    train, n_rows = dataset.train, dataset.train.shard.total
    n_listed = sum(train.shard.workers.gather(sum(one.nnz for one in dataset.listed)))
    n_inputs = max(1, len(dataset.bins) + len(dataset.codes) + n_listed // n_rows)
    wanted: float = min(MOST_ROWS, max(LEAST_ROWS, MOST_CELLS // n_inputs))
    if n_rows > wanted and problem.loss.link in (Link.BINARY, Link.SOFTMAX):
        n_classes = max(2, problem.loss.n_outputs)
        counts = train.shard.sums_by_class(train.targets[:, 0], n_classes, None)
        minority = max(1.0, n_rows - counts.max())
        wanted = min(_RARE_FACTOR * wanted, max(wanted, n_rows * _RARE_ROWS / minority))
    if problem.forecasts:
        return min(1.0, max(wanted / WINDOWS, LEAST_ROWS) / n_rows)
    # A few huge bundles must still fill every fold.
    return min(1.0, max(wanted / n_rows, 4 * FOLDS / train.n_bundles))
