"""Where the features of a run are in its bin matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuboost.backends.structs import TILE_WIDTH, Band, Candidates, Lane
from gpuboost.features.lanes import LaneCode, Sharer, pack_lanes
from gpuboost.runtime.threads import lazy


class FeatureShape(NamedTuple):
    n_bins: int  # counting the missing bin
    candidates: Candidates
    direction: int = 0  # of a monotone constraint
    per_permutation: bool = False  # its bins depend on the order of the rows

    @property
    def n_candidates(self) -> int:
        return 2 * self.n_bins if self.candidates == Candidates.WITH_MISSING else self.n_bins


@dataclass(frozen=True, kw_only=True)
class Layout:
    features: tuple[FeatureShape, ...]
    n_numeric: int  # the first features, whose bins are the dataset's own
    n_sparse: int  # the last features, which have entries in place of columns and tiles
    n_permutations: int
    numeric_sharers: tuple[Sharer, ...] | None  # None if every feature gets a lane of its own

    @property
    def n_dense(self) -> int:
        return len(self.features) - self.n_sparse

    @lazy
    def lanes(self) -> list[LaneCode]:
        """Decoding a shared lane costs time too, so lanes are shared only if a fifth are saved."""
        sharers = [Sharer(feature.n_bins) for feature in self.features[: self.n_dense]]
        if self.numeric_sharers is not None:
            shared = pack_lanes([*self.numeric_sharers, *sharers[self.n_numeric :]])
            if 5 * len(shared) <= 4 * len(sharers):
                return shared
        return [LaneCode([[sharer]]) for sharer in sharers]

    @lazy
    def lane_starts(self) -> np.ndarray:
        """The first feature of each lane, and then the number of dense features."""
        return np.cumsum([0, *(lane.n_features for lane in self.lanes)])

    @lazy
    def code_starts(self) -> np.ndarray:
        """By lane, and for one more: the codes of all shared lanes before it."""
        return np.cumsum([0, *(lane.n_codes if lane.n_features > 1 else 0 for lane in self.lanes)])

    def bands(self, room: int) -> tuple[Band, ...]:
        """Cut the features into bands with up to `room` candidates and codes, between lanes."""
        sparse_ends = np.arange(self.n_dense + 1, len(self.features) + 1)
        cuts = np.append(self.lane_starts, sparse_ends)
        lanes = np.minimum(np.arange(len(cuts)), len(self.lanes))
        candidates, codes = self.candidate_starts[cuts], self.code_starts[lanes]
        places = candidates + codes
        bands, first = [], 0
        while first < len(cuts) - 1:
            last = max(first + 1, int(np.searchsorted(places, places[first] + room, "right")) - 1)
            begin, end = int(cuts[first]), int(cuts[last])
            band = Band(
                begin=begin,
                end=end,
                n_candidates=int(candidates[last] - candidates[first]),
                most_bins=max(feature.n_bins for feature in self.features[begin:end]),
                first_lane=int(lanes[first]),
                end_lane=int(lanes[last]),
                n_codes=int(codes[last] - codes[first]),
            )
            bands.append(band)
            first = last
        return tuple(bands)

    def lane_table(self, bands: Sequence[Band]) -> np.ndarray:
        """Return `Tiles.lanes`. A shared lane's sums follow its band's candidates and totals."""
        rows = []
        for band in bands:
            for number in range(band.first_lane, band.end_lane):
                lane, first = self.lanes[number], self.lane_starts[number]
                place = self.candidate_starts[first] - self.candidate_starts[band.begin]
                if lane.n_features > 1:
                    earlier_codes = self.code_starts[number] - self.code_starts[band.first_lane]
                    place = band.n_candidates + 1 + earlier_codes
                rows.append(Lane(first, place, lane.n_codes))
        return np.array([*rows, Lane(self.n_dense, 0, 0)], np.int32)

    @property
    def n_places(self) -> int:
        """The candidates and codes of all features."""
        return int(self.candidate_starts[-1] + self.code_starts[-1])

    @lazy
    def tile_widths(self) -> list[int]:
        """The last tile is as narrow as its lanes allow."""
        if not self.lanes:
            return []
        n_full, rest = divmod(len(self.lanes) - 1, TILE_WIDTH)
        last = next(width for width in (4, 8, 16, TILE_WIDTH) if rest < width)
        return [*[TILE_WIDTH] * n_full, last]

    @lazy
    def candidate_starts(self) -> np.ndarray:
        return np.cumsum([0, *(feature.n_candidates for feature in self.features)])

    @lazy
    def column_of(self) -> np.ndarray:
        """(permutations, dense features): the column of `Bins` that holds a feature."""
        n_features, n_others = self.n_dense, self.n_permutations - 1
        table = np.tile(np.arange(n_features, dtype=np.int32), (self.n_permutations, 1))
        varying = [f for f, feature in enumerate(self.features) if feature.per_permutation]
        extra = n_features + np.arange(n_others * len(varying))
        table[1:, varying] = extra.reshape(n_others, len(varying))
        return table

    @property
    def n_columns(self) -> int:
        return int(self.column_of.max(initial=-1)) + 1
