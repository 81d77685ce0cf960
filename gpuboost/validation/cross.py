"""The folds of the cross-validation that a user asks for with `cv`."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gpuboost.dataset.examples import Examples
from gpuboost.validation.split import ValidationSplit

IndexPairs = Sequence[tuple[np.ndarray, np.ndarray]]  # a splitter's rows to train on and to test


class FoldRows(NamedTuple):
    """One worker's rows to train on and to test, as ascending places in the stored order."""

    kept: np.ndarray
    held_out: np.ndarray


class CrossFolds(Protocol):
    """Gives the rows of one fold at a time, so that many folds take no more memory than one."""

    count: int

    def rows(self, fold: int) -> FoldRows:
        """Return the rows of a fold, from 0 to `count - 1`."""


class DrawnFolds:
    """The folds for `cv=N`. They follow the split's hold-out, so classes stay even and groups
    whole.

    The rows are cut into pieces by their split keys, and each fold tests one piece. A forecast has
    one more piece than folds, since each of its folds trains only on the earlier pieces.
    """

    def __init__(self, train: Examples, split: ValidationSplit, count: int, seed: int) -> None:
        self.count, self._is_forecast = count, split.holdout.times is not None
        n_pieces = count + self._is_forecast
        # With the trials' own seed, these would be the very folds that chose the settings.
        keys = split.holdout.keys(train, split.stratified, seed ^ 1)
        self._pieces = np.minimum(n_pieces * keys, n_pieces - 1).astype(np.int16)
        if not train.shard.sums_by_class(self._pieces, n_pieces, None).all():  # few, uneven groups
            distinct = np.unique(train.shard.collect(np.unique(keys)))
            if len(distinct) < n_pieces:
                raise ValueError(
                    f"cv={count} needs {n_pieces} parts, but the rows, groups or dates make only "
                    f"{len(distinct)}. Choose fewer folds."
                )
            self._pieces = np.searchsorted(distinct, keys) * n_pieces // len(distinct)

    def rows(self, fold: int) -> FoldRows:
        piece = self.count - 1 - fold  # the latest rows are in piece 0
        is_kept = self._pieces > piece if self._is_forecast else self._pieces != piece
        return FoldRows(np.flatnonzero(is_kept), np.flatnonzero(self._pieces == piece))


class GivenFolds:
    """The folds of a user's splitter, whose row numbers are those of the user's table."""

    def __init__(self, train: Examples, pairs: IndexPairs, are_queries: bool) -> None:
        assert train.origins is not None
        self.count, self._pairs, self._origins = len(pairs), pairs, train.origins
        for fold in range(self.count):
            rows = self.rows(fold)
            if not all(train.shard.tally(np.ones(len(side), bool)) for side in rows):
                raise ValueError(
                    f"Fold {fold} of cv has no row with a weight to train on, or none to test."
                )
            if are_queries and train.shard.tally(_is_cut(train, rows.held_out)):
                raise ValueError(
                    f"Fold {fold} of cv holds out a part of a query. Give cv a number, or a "
                    "splitter by groups, such as GroupKFold, which gets group_id."
                )

    def rows(self, fold: int) -> FoldRows:
        sides = (np.isin(self._origins, side, kind="table") for side in self._pairs[fold])
        return FoldRows(*map(np.flatnonzero, sides))


def _is_cut(train: Examples, rows: np.ndarray) -> np.ndarray:
    """Mark the groups of which some rows are among `rows`, but not all."""
    assert train.group_numbers is not None
    counts = np.bincount(train.group_numbers[rows], minlength=len(train.group_sizes))
    return (counts > 0) & (counts < train.group_sizes)
