"""This plan decides how a run spends its memory for histograms. It never changes a tree."""

from dataclasses import dataclass

from gpuboost.backends.structs import FeatureBatch
from gpuboost.features.layout import FeatureLayout
from gpuboost.runtime.threads import lazy

_BUFFERS_A_SPLIT = 4  # histograms: each child's by bin, and by candidate
# Summing a small node's rows again costs less than keeping its sums in memory.
_ALWAYS_KEPT, _ROWS_A_KEPT_LEAF = 64, 512


@dataclass(frozen=True, kw_only=True)
class HistogramPlan:
    """Says which features and nodes are searched together, and whose sums are kept."""

    room: int  # the candidate splits whose sums fit in memory, over all nodes
    layout: FeatureLayout
    n_total_rows: int
    n_leaves: int
    wave_sizes: tuple[int, ...]
    symmetric: bool
    in_one_call: bool  # whether a lone worker's back end can grow a whole tree in one call
    n_threads: int

    @lazy
    def feature_batches(self) -> tuple[FeatureBatch, ...]:
        """The ranges of features whose histograms are in memory together."""
        n_buffers = self.n_leaves if self.symmetric else _BUFFERS_A_SPLIT
        return self.layout.feature_batches(self.room // n_buffers)

    @property
    def subtracts(self) -> bool:
        """Whether a node's histogram is its parent's minus its sibling's, which needs a single
        batch.
        """
        return len(self.feature_batches) == 1

    @property
    def grows_in_one_call(self) -> bool:
        """Whether the back end grows each tree in one call, and not stage by stage."""
        return self.in_one_call and not self.symmetric and self.subtracts

    @lazy
    def splits_a_batch(self) -> int:
        """The splits whose children are searched together. In one call, each thread has one."""
        n_buffers = self.room // self.layout.n_places
        if self.grows_in_one_call:
            return max(1, min(self.n_threads, n_buffers // _BUFFERS_A_SPLIT))
        largest_wave = max(self.wave_sizes[:-1], default=1)
        return max(1, min(largest_wave, n_buffers // (2 * _BUFFERS_A_SPLIT)))

    @lazy
    def n_kept(self) -> int:
        """How many leaves keep their sums, so that one child can come from a subtraction."""
        if not self.subtracts:
            return 0
        spare = self.room // self.layout.n_places - _BUFFERS_A_SPLIT * self.splits_a_batch
        worthwhile = max(_ALWAYS_KEPT, self.n_total_rows // _ROWS_A_KEPT_LEAF)
        return max(0, min(spare, self._most_searched, worthwhile))

    @property
    def _most_searched(self) -> int:
        """The leaves before the last wave, whose children are not searched."""
        return min(self.n_leaves, 1 + sum(self.wave_sizes[:-1]))

    @property
    def least_kept_rows(self) -> int:
        """The rows that the smaller child of a split needs to get a kept buffer of its own.

        The larger child inherits its parent's. When a node without one is split, both children are
        built from their rows. Fewer than `n_kept` splits can leave so many rows on both sides, so
        the buffers never run out.
        """
        if self.n_kept == self._most_searched:
            return 1
        return self.n_total_rows // max(1, self.n_kept) + 1
