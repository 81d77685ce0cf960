"""The folds that a scikit-learn splitter, or a list of pairs of rows, gives to `cv`."""

from typing import Any

import numpy as np

from gpuboost import limits
from gpuboost.cluster.workers import Workers
from gpuboost.dataset.whole import all_rows
from gpuboost.estimators.arguments import OpenedTable
from gpuboost.validation.cross import IndexPairs


def index_pairs(cv: Any, train: OpenedTable, targets: np.ndarray, workers: Workers) -> IndexPairs:
    """Return each fold's rows to train on and to test, counted over all workers' rows."""
    n_rows = sum(workers.gather(train.source.n_rows))
    if hasattr(cv, "split"):
        y = all_rows(workers, targets[:, 0] if targets.shape[1] == 1 else targets)
        groups = None if train.group_ids is None else all_rows(workers, train.group_ids)
        X = np.empty((n_rows, 0)) if train.frame is None else train.frame
        cv = cv.split(X, y, groups)
    pairs = []
    if workers.rank == 0:  # alone, since a splitter without a seed would differ between workers
        for fold, pair in enumerate(cv):
            limits.check("folds or more from cv", fold + 1, limits.FOLDS)
            pairs.append(_checked(pair, fold, n_rows))
        if not pairs:
            raise ValueError("cv gives no fold. If it is a generator, it has been used up.")
    return workers.gather(pairs)[0]


def _checked(pair: Any, fold: int, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"Fold {fold} of cv must be a pair: the rows to train on, and to test.")
    kept, held_out = (_positions(np.asarray(side), fold, n_rows) for side in pair)
    if np.bincount(np.concatenate([kept, held_out])).max(initial=0) > 1:
        raise ValueError(
            f"Fold {fold} of cv lists a row twice, so that row would be judged on its own target."
        )
    return kept, held_out


def _positions(rows: np.ndarray, fold: int, n_rows: int) -> np.ndarray:
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    are_integers = rows.ndim == 1 and (rows.dtype.kind in "iu" or not len(rows))
    if not are_integers or np.any((rows < 0) | (rows >= n_rows)):
        raise ValueError(
            f"Fold {fold} of cv must give rows by their positions, from 0 to {n_rows - 1:,}."
        )
    return rows.astype(np.int32)
