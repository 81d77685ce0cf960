"""A plan holds everything about a run that is fixed before its first tree."""

from dataclasses import dataclass

from gpuboost.backends.layout import aligned
from gpuboost.backends.structs import Gradient, Segment, SupportingModel
from gpuboost.engine.histogram_plan import HistogramPlan
from gpuboost.features.layout import FeatureLayout
from gpuboost.runtime.threads import lazy


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Gives the sizes of a run's arrays, and the rules that its stages follow."""

    n_rows: int  # of this worker
    n_total_rows: int  # of all workers
    n_eval_rows: int  # stored after the training rows
    sharded: bool
    n_outputs: int
    n_searched: int  # outputs in the histograms; if fewer than n_outputs, a hashed sketch
    weighted: bool
    has_missing_targets: bool
    layout: FeatureLayout
    constraint_words: int  # 64-bit words of interaction groups for each feature
    models: tuple[SupportingModel, ...]  # whose predictions training keeps; see prefixes.py
    n_prefixes: int  # how many of those choose the splits: one, unless boosting is ordered
    ordered: bool  # whether splits are judged on other rows than their leaves are fitted on
    n_trees: int
    depth: int
    n_leaves: int  # the most that a tree can have
    wave_sizes: tuple[int, ...]  # the most splits of each wave
    symmetric: bool
    in_one_call: bool  # whether the back end can grow a non-symmetric tree in one call
    cosine: bool
    newton_steps: int
    rate: float
    l1: float
    l2: float
    to_parent: bool  # whether leaves are shrunk toward their parents
    min_split_gain: float
    min_child_weight: float
    min_samples_leaf: int
    random_strength: float
    row_threshold: int  # a row is in a tree's bag if its draw is under this
    tree_column_threshold: int
    depth_column_threshold: int
    gradient: Gradient
    max_step: float
    may_need_30_bits: bool  # whether the loss or the weights allow outliers among the gradients
    constrained_outputs: int  # how many of the first outputs monotone constraints bind
    n_metric_sums: int
    n_threads: int  # of the CPU back end
    histogram_bytes: int  # the bound on histogram space; the trees do not depend on it
    batch_size: int  # columns or combinations whose statistics are taken together; likewise

    @property
    def n_all_rows(self) -> int:
        return self.n_rows + self.n_eval_rows

    @property
    def stride(self) -> int:
        return aligned(self.n_all_rows)

    @property
    def first_final(self) -> int:
        """The first of the supporting models whose mean leaf values go into the finished tree."""
        return min(self.n_prefixes, len(self.models) - 1)

    @lazy
    def segments(self) -> tuple[Segment, ...]:
        """The ranges of rows that have histograms of their own: each prefix's body and tail."""
        if not self.ordered:
            return (Segment(0, 0, self.n_rows),)
        segments = []
        for start, length, body, _ in self.models[: self.n_prefixes]:
            segments += [Segment(start, 0, body), Segment(start, body, length)]
        return tuple(segments)

    def n_positions(self, n_models: int) -> int:
        """Return the length of an array that holds the rows of the first `n_models` models."""
        last = self.models[n_models - 1]
        return last.start + aligned(last.length)

    @property
    def signed_sketch(self) -> bool:
        """Whether mixed outputs get random signs. That avoids bias, but would flip monotone
        directions.
        """
        return self.n_searched < self.n_outputs and not self.constrained_outputs

    @property
    def unit_hessians(self) -> bool:
        """Whether every hessian is 1, so that a count can stand in for their sum."""
        constant = self.gradient in (Gradient.SQUARED, Gradient.PINBALL)
        is_uneven = self.weighted or self.has_missing_targets
        return constant and not is_uneven and self.n_searched == self.n_outputs

    @property
    def least_mass(self) -> float:
        """The least sum of hessians in a leaf that gets a value.

        A symmetric tree cannot refuse to make a lighter leaf. Other trees never make one.
        """
        return self.min_child_weight if self.symmetric else 0.0

    @lazy
    def leaf_bits(self) -> int:
        """The precision of leaf sums: n * 2**leaf_bits stays under 2**62."""
        return min(44, 62 - self.n_total_rows.bit_length())

    @lazy
    def histograms(self) -> HistogramPlan:
        """The way in which the run spends `histogram_bytes`."""
        return HistogramPlan(
            room=self.histogram_bytes // (len(self.segments) * self.n_searched * 16),
            layout=self.layout,
            n_total_rows=self.n_total_rows,
            n_leaves=self.n_leaves,
            wave_sizes=self.wave_sizes,
            symmetric=self.symmetric,
            in_one_call=self.in_one_call and not self.sharded,
            n_threads=self.n_threads,
        )
