"""The datasets on which trials run: some training rows, with others held out."""

import math

import numpy as np

from gpuboost.dataset.dataset import Dataset
from gpuboost.runtime import hashing
from gpuboost.validation.holdout import Holdout
from gpuboost.validation.structure import FEWEST

FOLDS = 5
_MOST_CELLS = 50_000_000  # in the trials' sample
_ENOUGH = 6_000  # held-out rows or groups, or rows outside the commonest class, for a steady score
_FEW = 4_096  # rows or groups, under which trials need four folds and not two
_RARE_FACTOR = 8  # the most by which a rare class enlarges the sample


class Folds:
    """Cuts folds from a sample of the training rows, which is all of them unless they are many."""

    def __init__(self, dataset: Dataset, stratified: bool, seed: int, most_rows: int) -> None:
        self.dataset, self.stratified, self.seed = dataset, stratified, seed
        train = dataset.train
        self.fraction = _sampled_fraction(dataset, stratified, most_rows)
        if train.group_numbers is None:
            self.rows = train.shard.sample(seed, round(self.fraction * train.shard.total))
        else:
            starts = train.shard.first + np.searchsorted(train.group_numbers, train.group_numbers)
            drawn = hashing.draws(seed, hashing.Purpose.HOLDOUT, 2, starts)
            self.rows = np.flatnonzero(drawn / 2**64 <= self.fraction)

    def against_last_set(self) -> list[Dataset]:
        """Return one dataset, in which the user's last evaluation set judges the sample."""
        return [self.dataset.against_last_set(self.rows)]

    def of(self, holdout: Holdout, n_independent: int) -> list[Dataset]:
        """Return a dataset for each fold of a hold-out, and only as many as a steady score needs.

        `n_independent` counts the rows, or the groups if rows are held out together. A forecast's
        folds train only on the rows before those that they hold out.
        """
        rows = self.rows
        sample = self.dataset.train.rearranged(lambda by_row: by_row[rows])
        sampled = holdout.rearranged(lambda by_row: by_row[rows])
        fold_of = (FOLDS * sampled.keys(sample, self.stratified, self.seed)).astype(np.int8)
        wanted = math.ceil(_ENOUGH * FOLDS / n_independent)
        is_forecast, folds = holdout.times is not None, list[Dataset]()
        if not is_forecast:  # more folds seldom change a choice, and an even count suits threads
            wanted = min(wanted, 4 if n_independent < _FEW else 2)
        # A forecast does not test on its two earliest folds, which have too little past to learn.
        for fold in range(FOLDS - 2 if is_forecast else FOLDS):
            held_out = fold_of == fold
            kept = fold_of > fold if is_forecast else ~held_out
            if len(folds) < wanted and sample.shard.tally(held_out) and sample.shard.tally(kept):
                folds.append(self.dataset.divided(rows[kept], rows[held_out]))
        return folds


def _sampled_fraction(dataset: Dataset, stratified: bool, most_rows: int) -> float:
    """Return the fraction of the training rows that trials use. Wide tables get fewer rows, and a
    rare class gets more."""
    train, n_rows = dataset.train, dataset.train.shard.total
    n_entries = sum(train.shard.workers.gather(sum(one.nnz for one in dataset.csr_matrices)))
    n_inputs = max(1, len(dataset.bins) + len(dataset.codes) + n_entries // n_rows)
    wanted: float = min(most_rows, max(_ENOUGH * FOLDS, _MOST_CELLS // n_inputs))
    if n_rows > wanted and stratified:
        classes = train.targets[:, 0]
        counts = train.shard.sums_by_class(classes, int(train.shard.most(classes)) + 1, None)
        minority = max(1.0, n_rows - counts.max())
        wanted = min(_RARE_FACTOR * wanted, max(wanted, n_rows * _ENOUGH / minority))
    return min(1.0, max(wanted / n_rows, FEWEST / train.n_groups))  # huge groups fill every fold
