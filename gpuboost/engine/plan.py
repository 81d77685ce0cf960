"""Everything about a run that is fixed before its first tree."""

from dataclasses import dataclass

from gpuboost.backends.layout import aligned
from gpuboost.backends.structs import Band, Gradient, Part, SupportingModel
from gpuboost.features.layout import Layout
from gpuboost.runtime.threads import lazy

_SLOTS_A_SPLIT = 4  # histograms: each child's by bin, and by candidate
# Summing a small node's rows again costs less than keeping its sums in memory.
_ALWAYS_KEPT, _ROWS_A_KEPT_LEAF = 64, 512


@dataclass(frozen=True, kw_only=True)
class Plan:
    n_rows: int  # of this worker
    n_total_rows: int  # of all workers
    n_eval_rows: int  # stored after the training rows
    sharded: bool
    n_outputs: int
    n_searched: int  # outputs in the histograms; if fewer than n_outputs, a hashed sketch
    weighted: bool
    has_missing_targets: bool  # in the targets
    layout: Layout
    constraint_words: int  # 64-bit words of interaction groups for each feature
    models: tuple[SupportingModel, ...]
    n_prefixes: int  # the first models, which choose the structure
    ordered: bool  # whether those have tails
    n_trees: int
    depth: int
    n_leaves: int  # the most that a tree can have
    wave_sizes: tuple[int, ...]  # the most splits of each wave
    symmetric: bool
    in_one_call: bool  # whether the back end can grow any other tree without calls for its stages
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
    level_column_threshold: int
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
            constant
            and not (self.weighted or self.has_missing_targets)
            and self.n_searched == self.n_outputs
        )

    @property
    def least_mass(self) -> float:
        """A symmetric tree cannot refuse a light leaf, so it gives it no value instead."""
        return self.min_child_weight if self.symmetric else 0.0

    @lazy
    def leaf_bits(self) -> int:
        """The precision of leaf sums: n * 2**leaf_bits stays under 2**62."""
        return min(44, 62 - self.n_total_rows.bit_length())

    @property
    def _room(self) -> int:
        """The candidates for which there is memory, over all nodes."""
        return self.histogram_bytes // (len(self.parts) * self.n_searched * 16)

    @lazy
    def bands(self) -> tuple[Band, ...]:
        return self.layout.bands(
            self._room // (self.n_leaves if self.symmetric else _SLOTS_A_SPLIT)
        )

    @property
    def subtracts(self) -> bool:
        """A sibling comes from its parent's histogram, so all its features must be in memory."""
        return len(self.bands) == 1

    @property
    def grows_in_one_call(self) -> bool:
        return self.in_one_call and not self.symmetric and not self.sharded and self.subtracts

    @lazy
    def splits_a_batch(self) -> int:
        """The splits whose children are searched together. In one call, each thread has one."""
        n_slots = self._room // self.layout.n_places
        if self.grows_in_one_call:
            return max(1, min(self.n_threads, n_slots // _SLOTS_A_SPLIT))
        largest_wave = max(self.wave_sizes[:-1], default=1)
        return max(1, min(largest_wave, n_slots // (2 * _SLOTS_A_SPLIT)))

    @lazy
    def n_kept(self) -> int:
        """The leaves whose sums are kept, so that one of their children can be a subtraction."""
        if not self.subtracts:
            return 0
        spare = self._room // self.layout.n_places - _SLOTS_A_SPLIT * self.splits_a_batch
        worthwhile = max(_ALWAYS_KEPT, self.n_total_rows // _ROWS_A_KEPT_LEAF)
        return max(0, min(spare, self._most_searched, worthwhile))

    @property
    def _most_searched(self) -> int:
        """The leaves before the last wave, whose children are not searched."""
        return min(self.n_leaves, 1 + sum(self.wave_sizes[:-1]))

    @property
    def least_kept_rows(self) -> int:
        """The rows of a smaller child whose sums are kept. Fewer than `n_kept` splits can leave so
        many on both sides."""
        if self.n_kept == self._most_searched:
            return 1
        return self.n_total_rows // max(1, self.n_kept) + 1
