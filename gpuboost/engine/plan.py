"""Everything about a run that is fixed before its first tree."""

from dataclasses import dataclass

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.backends.structs import Band, Gradient, Part, SupportingModel
from gpuboost.features.layout import Layout
from gpuboost.runtime.threads import lazy


@dataclass(frozen=True, kw_only=True)
class Plan:
    n_rows: int  # of this worker
    n_total_rows: int  # of all workers
    n_eval_rows: int  # stored after the training rows
    sharded: bool
    n_outputs: int
    n_searched: int  # outputs in the histograms; if fewer than n_outputs, a hashed sketch
    weighted: bool
    has_gaps: bool  # in the targets
    layout: Layout
    constraint_words: int  # 64-bit words of interaction groups for each feature
    models: tuple[SupportingModel, ...]
    n_prefixes: int  # the first models, which choose the structure
    ordered: bool  # whether those have tails
    n_trees: int
    depth: int
    symmetric: bool
    cosine: bool
    newton_steps: int
    rate: float
    l2: float
    min_split_gain: float
    min_child_weight: float
    random_strength: float
    row_threshold: int  # a row is in a tree's bag if its draw is under this
    column_threshold: int
    gradient: Gradient
    max_step: float
    may_widen: bool  # whether gradients can span more than 16 bits hold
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
    def n_leaves(self) -> int:
        return 1 << self.depth

    @property
    def first_final(self) -> int:
        """The ensemble's leaves are the mean over the models from here on."""
        return min(self.n_prefixes, len(self.models) - 1)

    @lazy
    def parts(self) -> tuple[Part, ...]:
        if not self.ordered:
            return (Part(0, 0, self.n_rows),)
        parts = []
        for model in self.models[: self.n_prefixes]:
            parts += [Part(model.start, 0, model.body), Part(model.start, model.body, model.length)]
        return tuple(parts)

    def slots(self, n_models: int) -> int:
        last = self.models[n_models - 1]
        return last.start + aligned(last.length)

    @property
    def signed_sketch(self) -> bool:
        """Random signs keep a sketch unbiased, but would turn a monotone direction round."""
        return self.n_searched < self.n_outputs and not self.constrained_outputs

    @property
    def unit_hessians(self) -> bool:
        constant = self.gradient in (Gradient.SQUARED, Gradient.PINBALL)
        return (
            constant and not (self.weighted or self.has_gaps) and self.n_searched == self.n_outputs
        )

    @property
    def least_mass(self) -> float:
        """A symmetric tree cannot refuse a light leaf, so it gives it no value instead."""
        return self.min_child_weight if self.symmetric else 0.0

    @lazy
    def leaf_bits(self) -> int:
        """The precision of leaf sums: n * 2**leaf_bits stays under 2**62."""
        return min(44, 62 - self.n_total_rows.bit_length())

    @lazy
    def bands(self) -> tuple[Band, ...]:
        bytes_a_candidate = len(self.parts) * self.n_leaves * self.n_searched * 16
        room, starts = self.histogram_bytes // bytes_a_candidate, self.layout.candidate_starts
        bands, begin = [], 0
        while begin < len(self.layout.features):
            fitting = int(np.searchsorted(starts, starts[begin] + room, "right")) - 1
            end = max(begin + 1, fitting)
            most_bins = max(feature.n_bins for feature in self.layout.features[begin:end])
            bands.append(Band(begin, end, int(starts[end] - starts[begin]), most_bins))
            begin = end
        return tuple(bands)

    @property
    def subtracts(self) -> bool:
        """A sibling comes from its parent's histogram, so all parents must be in memory."""
        return len(self.bands) == 1
