"""This protocol lists what training asks of a device. Both back ends give the same bits for every
call.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from gpuboost.backends.feature_structs import Codes, Fits, LevelSums, Recipes, Terms
from gpuboost.backends.frontier import Frontier, NodeBatch
from gpuboost.backends.structs import (
    Bins,
    Buckets,
    Draws,
    FeatureBatch,
    FixedPointGradients,
    Gradients,
    Histograms,
    Leaves,
    Measurement,
    Models,
    Nodes,
    Objective,
    Quantiles,
    Queries,
    Ring,
    Rows,
    SplitSearch,
    Tiles,
    Unseen,
)
from gpuboost.runtime.declarations import Array


class Levels(NamedTuple):
    """Gives each row's category level in each of a batch of groupings (columns or combinations)."""

    ids: Array  # int32: each row's level, one grouping after another, with no id used by two
    capacity: int  # every id is below this
    n_groupings: int = 1
    keys: Array | None = None  # (capacity,) int64: each level's key
    n_keys: Array | None = None  # (1,): how many of those there are


class Growth(NamedTuple):
    """Holds everything that the growth of one tree reads and writes."""

    bins: Bins
    tiles: Tiles
    quantized: FixedPointGradients
    draws: Draws
    nodes: Nodes
    frontier: Frontier
    buckets: Buckets
    histograms: Histograms
    search: SplitSearch


class Backend(Protocol):
    """Is a device's memory and stages. A stage fills the structs that it is given."""

    name: str
    n_threads: int
    batch_rows: int  # the rows, over all groupings, that a batch of target statistics should have

    # Memory
    def session(self) -> AbstractContextManager[None]:
        """Return the context for all other calls. Leaving it gives the device's memory back."""

    def free_bytes(self) -> int:
        """Return how much memory the device can still allocate."""

    def zeros(self, shape: tuple[int, ...], dtype: type) -> Array:
        """Return a new array of zeros on the device."""

    def empty(self, shape: tuple[int, ...], dtype: type) -> Array:
        """Return a new, uninitialised array on the device."""

    def put(self, array: Array) -> Array:
        """Return an array on the device, in C order. It may share memory with the given one."""

    def get(self, array: Array) -> np.ndarray:
        """Return a copy of an array on the host. This waits for the device."""

    def overwrite(self, array: Array, values: np.ndarray) -> None:
        """Copy host values of the same shape and type into a contiguous array."""

    def take(self, table: Array, places: Array) -> Array:
        """Return `table[..., places]`, for a table of one or two axes."""

    def repeatable(self, work: Callable[[], None]) -> Callable[[], None]:
        """Return `work`, which only calls stages, in a form that may be cheaper to call again."""

    def between_stages(self, step: Callable[[], None]) -> None:
        """Call `step`. In repeatable work, it is called at this point every time."""

    # Binning
    def sample_rows(self, numbers: Array, rows: np.ndarray, sample: Array, at: int) -> None:
        """Write order-preserving keys of `numbers[rows]` to `sample[:, at:]`."""

    def find_borders(self, sample: Array, max_bin: int) -> tuple[np.ndarray, ...]:
        """Return each input's (256,) padded borders, whether it has a missing value, and whether it
        has any other. `sample` holds (inputs, rows) keys, and gets sorted.
        """

    def hash_rows(self, numbers: Array) -> np.ndarray:
        """Return a 64-bit hash of each row of `numbers`, on the host."""

    def bin_rows(
        self, numbers: Array, inputs: Array, borders: Array, first_place: int, columns: Array
    ) -> None:
        """Bin `numbers[:, inputs[f]]` into `columns[f, first_place:]`."""

    def bin_rotated(self, bins: Bins, pairs: Array, tables: Array) -> None:
        """Fill the feature of each `RotatedPair`. Its (3, 256) entry of `tables` holds two rows of
        coordinates, then the padded borders."""

    def bin_codes(self, codes: Codes, lookups: Array, tables: Array, bins: Bins) -> None:
        """Fill the feature of each `CodeLookup` from its entries in `tables`."""

    def find_clashes(self, bins: Array, features: Array, zero_bins: Array, n_rows: int) -> Array:
        """For each of some numeric features, return the place in `features` of the last one before
        it that is not 0 in a row in which it is not 0 either, or -1. All three are int32."""

    def fill_tiles(self, bins: Bins, tiles: Tiles, first_bundle: int) -> None:
        """Write the bundles from `first_bundle` on."""

    # Levels. A row of `combinations` lists a combination's factors, padded with -1
    def stack_codes(self, codes: Codes, inputs: Array, first_levels: Array) -> Array:
        """Return the `ids` of a batch of categorical inputs: each one's codes plus its first."""

    def count_levels(self, codes: Codes, combinations: Array) -> Array:
        """Return how many levels each combination has among the training rows, as int32."""

    def number_levels(
        self, codes: Codes, combinations: Array, n_rows: int, most_levels: Sequence[int]
    ) -> Levels:
        """Number the combinations' levels among the first rows, in any order. A level's key is a
        hash of its codes. `most_levels` bounds the levels of each grouping."""

    def pair_keys(self, codes: Codes, parents: Array, extensions: Array) -> Array:
        """Return `(parent's id + shift) << 32 | code` for each `Extension` and training row."""

    def number_keys(self, keys: Array, capacity: int) -> Levels:
        """Number the distinct keys in ascending order."""

    # Target statistics
    def level_totals(self, levels: Levels, amounts: Array) -> Array:
        """Return (levels, amounts + 1): the sums over the rows of `amounts`, then their count."""

    def scan_levels(self, sums: LevelSums, amounts: Array, group_numbers: Array | None) -> None:
        """Fill the arrays of `sums` from this worker's rows. Those by level must hold zeros."""

    def statistics(self, sums: LevelSums, recipes: Recipes, rows: Array) -> Array:
        """Return (groupings * recipes, rows) float64, in the stored order."""

    def statistic_borders(self, sample: Array, recipes: Recipes) -> Array:
        """Return (groupings * recipes, STATISTIC_BINS), padded with infinity."""

    def bin_statistics(
        self, sums: LevelSums, recipes: Recipes, borders: Array, bins: Bins, first_features: Array
    ) -> None:
        """Fill a feature for each grouping and recipe, in every permutation."""

    def bin_levels(
        self,
        totals: Array,
        resolution: float,
        recipes: Recipes,
        borders: Array,
        lookups: Array,
        out: Array,
    ) -> None:
        """Write each `LevelLookup`'s bins to `out`, from the levels' totals."""

    # Projections
    def term_sums(self, terms: Terms, fits: Fits) -> Array:
        """Return (terms, FITS) int64 sums over rows, of a term's value times the row's amount."""

    # One tree
    def rank_gradients(self, queries: Queries, rows: Rows, models: Models, out: Gradients) -> None:
        """Write LambdaMART's gradients to `out`, for the `gradients` stage to take as given."""

    def gradients(
        self,
        objective: Objective,
        rows: Rows,
        models: Models,
        out: Gradients,
        draws: Draws,
        refining: bool,
    ) -> None:
        """Begin a tree by writing every supporting model's gradients and hessians to `out`.

        When `refining` its leaves, take them at the predictions that `advance` left in `out.g`.
        """

    def quantize(
        self, models: Models, gradients: Gradients, quantized: FixedPointGradients, draws: Draws
    ) -> None:
        """Convert the prefixes' gradients to fixed point, with zeros for rows outside the bag."""

    def build_histograms(
        self,
        tiles: Tiles,
        quantized: FixedPointGradients,
        nodes: Nodes,
        buckets: Buckets,
        histograms: Histograms,
        depth: int,
        batch: FeatureBatch,
    ) -> None:
        """Add each bucket's rows to `histograms.by_bin`, for the dense features of `batch`."""

    def add_sparse_histograms(
        self,
        bins: Bins,
        quantized: FixedPointGradients,
        nodes: Nodes,
        buckets: Buckets,
        histograms: Histograms,
        depth: int,
        batch: FeatureBatch,
    ) -> None:
        """Do what `build_histograms` does, for the sparse features of `batch`."""

    def decode_histograms(
        self,
        tiles: Tiles,
        nodes: Nodes,
        buckets: Buckets,
        histograms: Histograms,
        depth: int,
        batch: FeatureBatch,
    ) -> None:
        """Turn the sums by code of each shared bundle into sums by bin of its features."""

    def scan(
        self,
        histograms: Histograms,
        nodes: Nodes,
        buckets: Buckets,
        depth: int,
        batch: FeatureBatch,
    ) -> None:
        """Turn sums by bin into sums by candidate split, and get siblings' sums by subtraction."""

    def score(
        self,
        search: SplitSearch,
        histograms: Histograms,
        nodes: Nodes,
        frontier: Frontier,
        quantized: FixedPointGradients,
        draws: Draws,
        node_batch: NodeBatch,
        batch: FeatureBatch,
    ) -> None:
        """Write each feature's best split to `search`, for each split group of `node_batch`."""

    # A symmetric tree
    def fill_buckets(
        self, nodes: Nodes, quantized: FixedPointGradients, buckets: Buckets, depth: int
    ) -> None:
        """Group by node the rows of the nodes whose histograms are built at this depth."""

    def partition(self, search: SplitSearch, bins: Bins, nodes: Nodes, depth: int) -> None:
        """Choose the tree level's split, send the training rows down it, and count the children."""

    def route(self, bins: Bins, nodes: Nodes) -> None:
        """Find the leaves of the evaluation rows, and of all rows in the other permutations."""

    # A depthwise or leaf-wise tree
    def open_nodes(
        self, nodes: Nodes, frontier: Frontier, buckets: Buckets, node_batch: NodeBatch
    ) -> None:
        """Give a batch's nodes their buffers, and list those whose histograms must be built."""

    def propose_splits(
        self, search: SplitSearch, nodes: Nodes, frontier: Frontier, node_batch: NodeBatch
    ) -> None:
        """Choose the best split of each node of a batch, among its features' best."""

    def pick_splits(self, nodes: Nodes, frontier: Frontier, wave: int, size: int) -> None:
        """Make up to `size` of the proposed splits: those with the highest gains."""

    def split_rows(self, bins: Bins, nodes: Nodes, frontier: Frontier, wave: int) -> None:
        """Divide the rows of the nodes that a wave has split, and count each child's."""

    def find_leaves(self, bins: Bins, nodes: Nodes, frontier: Frontier) -> None:
        """Write the leaf of every row, in every permutation."""

    # Leaves
    def count_digits(
        self,
        quantiles: Quantiles,
        rows: Rows,
        models: Models,
        nodes: Nodes,
        draws: Draws,
        shift: int,
    ) -> None:
        """Sum each leaf's weights by the byte of the residual's key that starts at bit `shift`."""

    def pick_digits(
        self, quantiles: Quantiles, leaves: Leaves, models: Models, nodes: Nodes, shift: int
    ) -> None:
        """Choose that byte of each leaf's quantile, from the sums of `count_digits`."""

    def sum_leaves(
        self,
        leaves: Leaves,
        gradients: Gradients,
        rows: Rows,
        models: Models,
        nodes: Nodes,
        draws: Draws,
    ) -> None:
        """Sum the gradients, hessians and weights in each leaf, for every supporting model."""

    def leaf_values(
        self,
        leaves: Leaves,
        gradients: Gradients,
        quantiles: Quantiles,
        models: Models,
        nodes: Nodes,
        refining: bool,
        rate: float,
    ) -> None:
        """Compute leaf values by a Newton step from 0, or when `refining` from the last step."""

    def project(
        self, leaves: Leaves, search: SplitSearch, nodes: Nodes, models: Models, rate: float
    ) -> None:
        """Move the leaf values so that the monotone constraints hold exactly."""

    def advance(self, models: Models, nodes: Nodes, leaves: Leaves, gradients: Gradients) -> None:
        """Leave in `gradients.g` what the predictions would be with the increments."""

    def add_tree(
        self,
        models: Models,
        nodes: Nodes,
        leaves: Leaves,
        gradients: Gradients,
        ring: Ring,
        draws: Draws,
    ) -> None:
        """Add the tree to every prediction, copy it to the ring, and clear its counts."""

    def shift_unseen(
        self, unseen: Unseen, bins: Bins, models: Models, nodes: Nodes, ring: Ring, draws: Draws
    ) -> None:
        """Add the last tree's term of `model.ensemble.unseen_shifts` to the evaluation rows."""

    # Metrics, whose sums go to the ring beside the tree
    def measure(
        self,
        job: Measurement,
        rows: Rows,
        models: Models,
        nodes: Nodes,
        leaves: Leaves,
        ring: Ring,
        draws: Draws,
    ) -> None:
        """Add up a metric's terms over rows.

        Out of bag, this must come before `add_tree`. For an evaluation set, it must come after.
        """

    def measure_queries(
        self,
        job: Measurement,
        queries: Queries,
        rows: Rows,
        models: Models,
        ring: Ring,
        draws: Draws,
    ) -> None:
        """Add up NDCG or MAP over the queries of an evaluation set."""

    def score_keys(self, job: Measurement, models: Models, first_row: int, keys: Array) -> None:
        """Fill `keys`, of shape (outputs, rows of all workers), with integers in the order of the
        scores: for this worker's rows from `first_row` on, and with 0 for the others'."""

    def measure_sorted(
        self, job: Measurement, rows: Rows, keys: Array, ring: Ring, draws: Draws
    ) -> None:
        """Add up AUC or average precision over all of `rows`, given their `score_keys`.

        It sorts, so it cannot be part of repeatable work.
        """


@runtime_checkable
class GrowsWholeTrees(Protocol):
    """Is a back end on which one call for a tree is faster than a call for each stage."""

    def grow_by_node(self, growth: Growth, batch: FeatureBatch, wave_sizes: np.ndarray) -> None:
        """Do all that comes before `find_leaves`, for one worker and one feature batch."""
