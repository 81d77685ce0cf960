"""The bins of every feature of a run, on the device."""

from collections.abc import Sequence

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.backends.structs import Band, Bins, Tiles
from gpuboost.dataset.dataset import Dataset
from gpuboost.features.lanes import CODES
from gpuboost.features.layout import Layout
from gpuboost.runtime.declarations import Array


class BinMatrix:
    """By column to apply a split, and again in tiles of a row to build histograms."""

    def __init__(self, dataset: Dataset, layout: Layout, bands: Sequence[Band]) -> None:
        n_rows, stride = len(dataset.train), aligned(dataset.n_all_rows)
        self.backend = dataset.backend
        row_starts, features, entry_bins = np.zeros(0), np.zeros(0), np.zeros(0)
        if (sparse := dataset.sparse_bins) is not None:
            row_starts, features, entry_bins = sparse.indptr, sparse.indices, sparse.data
        self.n_features = len(layout.features)
        self.bins = Bins(
            numeric=dataset.bins,
            derived=self.backend.zeros((layout.n_columns - layout.n_numeric, stride), np.uint8),
            column_of=self.backend.put(layout.column_of),
            row_starts=self.backend.put(np.asarray(row_starts, np.int64)),
            entry_features=self.backend.put(np.asarray(features, np.int32)),
            entry_bins=self.backend.put(np.asarray(entry_bins, np.uint8)),
            zero_bins=self.backend.put(dataset.sparse_binning.zero_bins),
            n_numeric=layout.n_numeric,
            n_features=layout.n_dense,
            stride=stride,
        )
        widths = layout.tile_widths
        encoding, decoding = _code_tables(layout)
        self.tiles = Tiles(
            bins=self.backend.zeros((sum(widths) * n_rows,), np.uint8),
            lanes=self.backend.put(layout.lane_table(bands)),
            encoding=self.backend.put(encoding),
            decoding=self.backend.put(decoding),
            n_rows=n_rows,
            n_lanes=len(layout.lanes),
            n_tiles=len(widths),
            last_width=min(widths, default=4),
        )
        self._lane_starts = layout.lane_starts

    def column(self, feature: int) -> Array:
        """Of a feature that is not one of the dataset's own, in the stored order."""
        return self.bins.derived[feature - self.bins.n_numeric]

    def fill_tiles(self, first_feature: int) -> None:
        if first_feature < self.bins.n_features:
            first_lane = int(np.searchsorted(self._lane_starts, first_feature, "right")) - 1
            self.backend.fill_tiles(self.bins, self.tiles, first_lane)


def _code_tables(layout: Layout) -> np.ndarray:
    """Return `Tiles.encoding` and `Tiles.decoding`."""
    is_shared = len(layout.lanes) < layout.n_dense
    tables = np.zeros((2, layout.n_dense if is_shared else 0, CODES), np.uint8)
    for first, lane in zip(layout.lane_starts, layout.lanes, strict=False):
        if lane.n_features > 1:
            tables[:, first : first + lane.n_features] = lane.tables()
    return tables
