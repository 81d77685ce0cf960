"""Where the features of a run are in its bin matrix."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuboost.backends.structs import TILE_WIDTH, Candidates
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

    @property
    def n_dense(self) -> int:
        return len(self.features) - self.n_sparse

    @lazy
    def tile_widths(self) -> list[int]:
        """The last tile is as narrow as its features allow."""
        if not self.n_dense:
            return []
        n_full, rest = divmod(self.n_dense - 1, TILE_WIDTH)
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
