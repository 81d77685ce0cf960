"""The bin matrix holds the bins of every feature of a run, on the device."""

from collections.abc import Sequence

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.backends.structs import Bins, FeatureBatch, Tiles
from gpuboost.dataset.dataset import Dataset
from gpuboost.features.bundles import CODES
from gpuboost.features.layout import FeatureLayout
from gpuboost.runtime.declarations import Array


class BinMatrix:
    """Stores the bins twice: `bins` by column to apply splits, and `tiles` by row for histograms.

    Families write to the columns, and `fill_tiles` then copies those into the tiles.
    """

    def __init__(
        self, dataset: Dataset, layout: FeatureLayout, feature_batches: Sequence[FeatureBatch]
    ) -> None:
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
            bundles=self.backend.put(layout.bundle_table(feature_batches)),
            encoding=self.backend.put(encoding),
            decoding=self.backend.put(decoding),
            n_rows=n_rows,
            n_bundles=len(layout.bundles),
            n_tiles=len(widths),
            last_width=min(widths, default=4),
        )
        self._bundle_starts = layout.bundle_starts

    def column(self, feature: int) -> Array:
        """Return a derived feature's (stride,) bins in the first permutation, for writing."""
        return self.bins.derived[feature - self.bins.n_numeric]

    def fill_tiles(self, first_feature: int) -> None:
        """Copy the columns into the tiles, from the bundle that holds `first_feature` on."""
        if first_feature < self.bins.n_features:
            first_bundle = int(np.searchsorted(self._bundle_starts, first_feature, "right")) - 1
            self.backend.fill_tiles(self.bins, self.tiles, first_bundle)


def _code_tables(layout: FeatureLayout) -> np.ndarray:
    """Return `Tiles.encoding` and `Tiles.decoding`."""
    is_shared = len(layout.bundles) < layout.n_dense
    tables = np.zeros((2, layout.n_dense if is_shared else 0, CODES), np.uint8)
    for first, bundle in zip(layout.bundle_starts, layout.bundles, strict=False):
        if bundle.n_features > 1:
            tables[:, first : first + bundle.n_features] = bundle.tables()
    return tables
