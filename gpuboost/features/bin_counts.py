"""This module counts the training rows in each bin, which SHAP needs for rotated features."""

from collections.abc import Iterable

import numpy as np

from gpuboost.backends.batches import joined
from gpuboost.dataset.dataset import Dataset
from gpuboost.tables.bins import PADDED

_MOST_ROWS = 1 << 16  # of a longer table, an even sample is counted


def bin_counts(dataset: Dataset, features: Iterable[int]) -> dict[int, np.ndarray]:
    """Return for each of some numeric features the training weight in each of its bins.

    All workers must call this together. It waits for the device once.
    """
    distinct = sorted(set(features))
    if not distinct:
        return {}
    backend, train = dataset.backend, dataset.train
    rows = train.shard.sample(0, _MOST_ROWS)
    places = backend.put(rows.astype(np.int32))
    columns = [backend.take(dataset.bins[feature], places) for feature in distinct]
    bins = backend.get(joined(backend, columns)).reshape(len(distinct), len(rows))
    weights = None if train.weights is None else train.weights[rows].astype(np.float64)
    found = {}
    for feature, its_bins in zip(distinct, bins, strict=True):
        n_bins = len(dataset.binning.borders[feature]) + 2
        found[feature] = train.shard.sums_by_class(its_bins, PADDED, weights)[:n_bins]
    return found
