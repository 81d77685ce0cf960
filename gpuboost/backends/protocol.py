"""What training asks of a device. Both back ends give the same bits for every call."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from gpuboost.backends.frontier import Batch, Frontier
from gpuboost.backends.structs import (
    Band,
    Bins,
    Buckets,
    Codes,
    Draws,
    Fits,
    Gradients,
    Histograms,
    Leaves,
    LevelSums,
    Measurement,
    Models,
    Nodes,
    Objective,
    Packed,
    Quantiles,
    Queries,
    Recipes,
    Ring,
    Rows,
    Search,
    Terms,
    Tiles,
    Unseen,
)
from gpuboost.runtime.declarations import Array


class Levels(NamedTuple):
    """A division of rows into levels, by each of a batch of columns or combinations."""

    ids: Array  # int32: each row's level, member after member. No two members share a level
    capacity: int  # every id is below this
    n_members: int = 1
    keys: Array | None = None  # (capacity,) int64: each level's key
    n_keys: Array | None = None  # (1,): how many of those there are


class Growth(NamedTuple):
    """All that the growth of one tree reads and writes."""

    bins: Bins
    tiles: Tiles
    packed: Packed
    draws: Draws
    nodes: Nodes
    frontier: Frontier
    buckets: Buckets
    histograms: Histograms
    search: Search


class Backend(Protocol):
    name: str
    n_threads: int
    batch_rows: int  # the rows, over all members, that a batch of target statistics should have

    # Memory
    def session(self) -> AbstractContextManager[None]:
        """All other calls happen inside this; leaving it gives the memory back."""

    def free_bytes(self) -> int: ...
    def zeros(self, shape: tuple[int, ...], dtype: type) -> Array: ...
    def empty(self, shape: tuple[int, ...], dtype: type) -> Array: ...
    def put(self, array: Array) -> Array: ...
    def get(self, array: Array) -> np.ndarray: ...
    def overwrite(self, array: Array, values: np.ndarray) -> None:
        """Copy host values of the same shape and type into a contiguous array."""

    def take(self, table: Array, places: Array) -> Array:
        """`table[..., places]`, of one or two axes."""

    def repeatable(self, work: Callable[[], None]) -> Callable[[], None]:
        """Return `work`, which only calls stages, in a form that may be cheaper to call again."""

    def between_stages(self, step: Callable[[], None]) -> None:
        """Call `step`. In repeatable work, it is called at this point every time."""

    # Binning
    def sample_rows(self, numbers: Array, rows: np.ndarray, sample: Array, at: int) -> None:
        """Write order-preserving keys of `numbers[rows]` to `sample[:, at:]`."""

    def find_borders(self, sample: Array, max_bin: int) -> tuple[np.ndarray, ...]:
        """Padded borders for each input, whether it has missing values, and whether others."""

    def hash_rows(self, numbers: Array) -> np.ndarray:
        """A 64-bit hash of each row."""

    def bin_rows(
        self, numbers: Array, inputs: Array, borders: Array, first_place: int, columns: Array
    ) -> None:
        """Bin `numbers[:, inputs[f]]` into `columns[f, first_place:]`."""

    def bin_rotated(self, bins: Bins, pairs: Array, tables: Array) -> None:
        """Fill the feature of each `RotatedPair`. Its (3, 256) entry of `tables` holds two rows of
        coordinates, then the padded borders."""

    def bin_codes(self, codes: Codes, lookups: Array, tables: Array, bins: Bins) -> None:
        """Fill the feature of each `CodeLookup` from its part of `tables`."""

    def find_clashes(self, bins: Array, features: Array, zero_bins: Array, n_rows: int) -> Array:
        """For each of some numeric features, return the place in `features` of the last one before
        it that is not 0 in a row in which it is not 0 either, or -1. All three are int32."""

    def fill_tiles(self, bins: Bins, tiles: Tiles, first_lane: int) -> None:
        """Write the lanes from `first_lane` on."""

    # Levels. A row of `members` lists a combination's factors, padded with -1
    def stack_codes(self, codes: Codes, inputs: Array, first_levels: Array) -> Array:
        """Return the `ids` of a batch of categorical inputs: each one's codes plus its first."""

    def count_levels(self, codes: Codes, members: Array) -> Array:
        """Return how many levels each combination has among the training rows, as int32."""

    def number_levels(
        self, codes: Codes, members: Array, n_rows: int, most_levels: Sequence[int]
    ) -> Levels:
        """Number the combinations' levels among the first rows, in any order. A level's key is a
        hash of its codes. `most_levels` bounds the levels of each member."""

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
        """Return (members * recipes, rows) float64, in the stored order."""

    def statistic_borders(self, sample: Array, recipes: Recipes) -> Array:
        """Return (members * recipes, STATISTIC_BINS), padded with infinity."""

    def bin_statistics(
        self, sums: LevelSums, recipes: Recipes, borders: Array, bins: Bins, first_features: Array
    ) -> None:
        """Fill a feature for each member and recipe, in every permutation."""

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
        """(terms, FITS) int64: over the rows, a term's value times the row's amount."""

    # One tree
    def rank_gradients(self, queries: Queries, rows: Rows, models: Models, out: Gradients) -> None:
        """LambdaMART's, for `gradients` to take as given."""

    def gradients(
        self,
        objective: Objective,
        rows: Rows,
        models: Models,
        out: Gradients,
        draws: Draws,
        refining: bool,
    ) -> None:
        """Begin a tree. Or, when `refining` its leaves, at what `advance` left in `out.g`."""

    def quantize(
        self, models: Models, gradients: Gradients, packed: Packed, draws: Draws
    ) -> None: ...
    def build_histograms(
        self,
        tiles: Tiles,
        packed: Packed,
        nodes: Nodes,
        buckets: Buckets,
        histograms: Histograms,
        level: int,
        band: Band,
    ) -> None: ...
    def add_sparse_histograms(
        self,
        bins: Bins,
        packed: Packed,
        nodes: Nodes,
        buckets: Buckets,
        histograms: Histograms,
        level: int,
        band: Band,
    ) -> None: ...
    def decode_histograms(
        self,
        tiles: Tiles,
        nodes: Nodes,
        buckets: Buckets,
        histograms: Histograms,
        level: int,
        band: Band,
    ) -> None:
        """Turn the sums by code of each shared lane into sums by bin of its features."""

    def scan(
        self, histograms: Histograms, nodes: Nodes, buckets: Buckets, level: int, band: Band
    ) -> None: ...
    def score(
        self,
        search: Search,
        histograms: Histograms,
        nodes: Nodes,
        frontier: Frontier,
        packed: Packed,
        draws: Draws,
        batch: Batch,
        band: Band,
    ) -> None: ...

    # A symmetric tree
    def fill_buckets(self, nodes: Nodes, packed: Packed, buckets: Buckets, level: int) -> None: ...
    def partition(self, search: Search, bins: Bins, nodes: Nodes, level: int) -> None:
        """Choose the level's split, send the training rows down it, and count the children."""

    def route(self, bins: Bins, nodes: Nodes) -> None:
        """Find the leaves of the evaluation rows, and of all rows in the other permutations."""

    # A depthwise or leaf-wise tree
    def open_nodes(self, nodes: Nodes, frontier: Frontier, buckets: Buckets, batch: Batch) -> None:
        """Give a batch's nodes their slots, and list those whose histograms must be built."""

    def propose_splits(
        self, search: Search, nodes: Nodes, frontier: Frontier, batch: Batch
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
    ) -> None: ...
    def pick_digits(
        self, quantiles: Quantiles, leaves: Leaves, models: Models, nodes: Nodes, shift: int
    ) -> None: ...
    def sum_leaves(
        self,
        leaves: Leaves,
        gradients: Gradients,
        rows: Rows,
        models: Models,
        nodes: Nodes,
        draws: Draws,
    ) -> None: ...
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
        """Take a Newton step from 0, or when `refining` from the last step."""

    def project(
        self,
        leaves: Leaves,
        search: Search,
        nodes: Nodes,
        models: Models,
        rate: float,
    ) -> None: ...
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
        """Add the last tree's part of `model.ensemble.unseen_shifts` to the evaluation rows."""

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
        """Out of bag, this must come before `add_tree`; for an evaluation set, after it."""

    def measure_queries(
        self,
        job: Measurement,
        queries: Queries,
        rows: Rows,
        models: Models,
        ring: Ring,
        draws: Draws,
    ) -> None: ...
    def score_keys(self, job: Measurement, models: Models, first_row: int, keys: Array) -> None:
        """Fill `keys`, of shape (outputs, rows of all workers), with integers in the order of the
        scores: for this worker's rows from `first_row` on, and with 0 for the others'."""

    def measure_sorted(
        self, job: Measurement, rows: Rows, keys: Array, ring: Ring, draws: Draws
    ) -> None:
        """Of all of `rows`, by their `score_keys`. It sorts, so it cannot be repeatable."""


@runtime_checkable
class GrowsWholeTrees(Protocol):
    """A back end on which one call for a tree is faster than a call for each stage."""

    def grow_by_node(self, growth: Growth, band: Band, wave_sizes: np.ndarray) -> None:
        """Do all that comes before `find_leaves`, for one worker and one band."""
