"""The layout says where a run's features are: in columns, in tiles and in histograms.

Each split that a feature offers takes one place in a histogram. `n_candidates` counts those splits,
and has nothing to do with the candidate features of the pool.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuboost.backends.structs import TILE_WIDTH, Bundle, FeatureBatch, SplitKind
from gpuboost.features.bundles import BundleCode, BundledFeature, pack_bundles
from gpuboost.runtime.threads import lazy


class FeatureShape(NamedTuple):
    """Describes a feature's bins and splits, which is all that planning needs to know of it."""

    n_bins: int  # counting the missing bin
    split_kind: SplitKind
    direction: int = 0  # of a monotone constraint
    per_permutation: bool = False  # whether its bins depend on the order of the rows

    @property
    def n_candidates(self) -> int:
        """The number of its candidate splits. Missing values double it, by going either way."""
        return 2 * self.n_bins if self.split_kind == SplitKind.WITH_MISSING else self.n_bins


@dataclass(frozen=True, kw_only=True)
class FeatureLayout:
    """Orders a run's features: dense numeric ones, then derived ones, then sparse ones."""

    features: tuple[FeatureShape, ...]
    n_numeric: int  # the first features, whose bins are the dataset's own
    n_sparse: int  # the last features, which have entries in place of columns and tiles
    n_permutations: int
    # The numeric features as `pack_bundles` takes them, or None to give each feature its own
    # bundle.
    numeric_bundled: tuple[BundledFeature, ...] | None

    @property
    def n_dense(self) -> int:
        return len(self.features) - self.n_sparse

    @lazy
    def bundles(self) -> list[BundleCode]:
        """The dense features' bundles.

        Decoding a shared bundle costs time, so features share only if that saves a fifth of the
        bundles.
        """
        bundled = [BundledFeature(feature.n_bins) for feature in self.features[: self.n_dense]]
        if self.numeric_bundled is not None:
            shared = pack_bundles([*self.numeric_bundled, *bundled[self.n_numeric :]])
            if 5 * len(shared) <= 4 * len(bundled):
                return shared
        return [BundleCode([[one]]) for one in bundled]

    @lazy
    def bundle_starts(self) -> np.ndarray:
        """The first feature of each bundle, and then the number of dense features."""
        return np.cumsum([0, *(bundle.n_features for bundle in self.bundles)])

    @lazy
    def code_starts(self) -> np.ndarray:
        """The number of codes in the shared bundles before each bundle, and then in all."""
        return np.cumsum([0, *(one.n_codes if one.n_features > 1 else 0 for one in self.bundles)])

    def feature_batches(self, room: int) -> tuple[FeatureBatch, ...]:
        """Cut the features between bundles, into batches of up to `room` candidates and codes."""
        sparse_ends = np.arange(self.n_dense + 1, len(self.features) + 1)
        cuts = np.append(self.bundle_starts, sparse_ends)
        bundles = np.minimum(np.arange(len(cuts)), len(self.bundles))
        candidates, codes = self.candidate_starts[cuts], self.code_starts[bundles]
        places = candidates + codes
        feature_batches, first = [], 0
        while first < len(cuts) - 1:
            last = max(first + 1, int(np.searchsorted(places, places[first] + room, "right")) - 1)
            begin, end = int(cuts[first]), int(cuts[last])
            batch = FeatureBatch(
                begin=begin,
                end=end,
                n_candidates=int(candidates[last] - candidates[first]),
                most_bins=max(feature.n_bins for feature in self.features[begin:end]),
                first_bundle=int(bundles[first]),
                end_bundle=int(bundles[last]),
                n_codes=int(codes[last] - codes[first]),
            )
            feature_batches.append(batch)
            first = last
        return tuple(feature_batches)

    def bundle_table(self, feature_batches: Sequence[FeatureBatch]) -> np.ndarray:
        """Return `Tiles.bundles`. In a histogram, sums by code follow the candidates and the
        totals.
        """
        rows = []
        for batch in feature_batches:
            for number in range(batch.first_bundle, batch.end_bundle):
                bundle, first = self.bundles[number], self.bundle_starts[number]
                place = self.candidate_starts[first] - self.candidate_starts[batch.begin]
                if bundle.n_features > 1:
                    earlier_codes = self.code_starts[number] - self.code_starts[batch.first_bundle]
                    place = batch.n_candidates + 1 + earlier_codes
                rows.append(Bundle(first, place, bundle.n_codes))
        return np.array([*rows, Bundle(self.n_dense, 0, 0)], np.int32)

    @property
    def n_places(self) -> int:
        """The size of one histogram of all features: their candidates, and the shared bundles'
        codes.
        """
        return int(self.candidate_starts[-1] + self.code_starts[-1])

    @lazy
    def tile_widths(self) -> list[int]:
        """The bytes that a row has in each tile. The last is as narrow as its bundles allow."""
        if not self.bundles:
            return []
        n_full, rest = divmod(len(self.bundles) - 1, TILE_WIDTH)
        last = next(width for width in (4, 8, 16, TILE_WIDTH) if rest < width)
        return [*[TILE_WIDTH] * n_full, last]

    @lazy
    def candidate_starts(self) -> np.ndarray:
        """The first candidate of each feature, and then the number of all candidates."""
        return np.cumsum([0, *(feature.n_candidates for feature in self.features)])

    @lazy
    def column_of(self) -> np.ndarray:
        """The (permutations, dense features) table of the column of `Bins` that holds a feature.

        Only ordered target statistics have a different column in each permutation.
        """
        n_features, n_others = self.n_dense, self.n_permutations - 1
        table = np.tile(np.arange(n_features, dtype=np.int32), (self.n_permutations, 1))
        varying = [f for f, feature in enumerate(self.features) if feature.per_permutation]
        extra = n_features + np.arange(n_others * len(varying))
        table[1:, varying] = extra.reshape(n_others, len(varying))
        return table

    @property
    def n_columns(self) -> int:
        """The number of columns of `Bins`, over all permutations."""
        return int(self.column_of.max(initial=-1)) + 1
