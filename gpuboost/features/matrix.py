"""The bins of every feature of a run, on the device."""

import numpy as np

from gpuboost.backends.structs import Bins, Tiles
from gpuboost.boosting.plan import Plan
from gpuboost.dataset.dataset import Dataset
from gpuboost.runtime.declarations import Array


class BinMatrix:
    """By column to apply a split, and again in tiles of a row to build histograms."""

    def __init__(self, dataset: Dataset, plan: Plan) -> None:
        self.backend = dataset.backend
        row_starts, features, entry_bins = np.zeros(0), np.zeros(0), np.zeros(0)
        if (sparse := dataset.sparse_bins) is not None:
            row_starts, features, entry_bins = sparse.indptr, sparse.indices, sparse.data
        self.n_features = len(plan.features)
        self.bins = Bins(
            numeric=dataset.bins,
            derived=self.backend.zeros((plan.n_columns - plan.n_numeric, plan.stride), np.uint8),
            column_of=self.backend.put(plan.column_of),
            row_starts=self.backend.put(np.asarray(row_starts, np.int64)),
            entry_features=self.backend.put(np.asarray(features, np.int32)),
            entry_bins=self.backend.put(np.asarray(entry_bins, np.uint8)),
            zero_bins=self.backend.put(dataset.sparse_binning.zero_bins),
            n_numeric=plan.n_numeric,
            n_features=plan.n_dense,
            stride=plan.stride,
        )
        widths = plan.tile_widths
        tiled = self.backend.zeros((sum(widths) * plan.n_rows,), np.uint8)
        self.tiles = Tiles(tiled, plan.n_rows, len(widths), min(widths, default=4))

    def column(self, feature: int) -> Array:
        """Of a feature that is not one of the dataset's own, in the stored order."""
        return self.bins.derived[feature - self.bins.n_numeric]

    def fill_tiles(self, first_feature: int) -> None:
        if first_feature < self.bins.n_features:
            self.backend.fill_tiles(self.bins, self.tiles, first_feature)
