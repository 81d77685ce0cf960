"""What training asks of a device. Both back ends give the same bits for every call."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuboost.backends.structs import (
    Band,
    Bins,
    Buckets,
    Draws,
    Gradients,
    Histograms,
    Leaves,
    Measurement,
    Models,
    Nodes,
    Objective,
    Packed,
    Quantiles,
    Queries,
    Ring,
    Rows,
    Search,
    Tiles,
)
from gpuboost.runtime.declarations import Array


class Ordering(NamedTuple):
    """A permutation of the training rows. Rows of one block do not see each other."""

    rows: Array  # (rows,) int32: the row at each position
    blocks: Array  # (rows,) int32, ascending: the block at each position


class Statistic(NamedTuple):
    """`(sum of amounts[target] + strength * prior) / (sum of amounts[0] + strength)`."""

    target: int  # 0 asks for the level's number of rows instead
    prior: float
    strength: float
    unit: float  # of the fixed-point amounts
    settled: int  # a level with this many rows uses them all, not just the earlier ones


class Backend(Protocol):
    name: str
    n_threads: int

    # Memory
    def session(self) -> AbstractContextManager[None]:
        """All other calls happen inside this; leaving it gives the memory back."""

    def free_bytes(self) -> int | None: ...
    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Array: ...
    def put(self, array: Any) -> Array: ...
    def get(self, array: Array) -> np.ndarray: ...
    def repeatable(self, work: Callable[[], None]) -> Callable[[], None]:
        """`work`, which only calls stages, in a form that may be cheaper to call again."""

    # Binning
    def sample_rows(self, numbers: Any, rows: np.ndarray, sample: Array, at: int) -> None:
        """Write order-preserving keys of `numbers[rows]` to `sample[:, at:]`."""

    def find_borders(self, sample: Array, max_bin: int) -> tuple[np.ndarray, ...]:
        """Padded borders for each input, whether it has missing values, and whether others."""

    def fingerprints(self, numbers: Any) -> np.ndarray:
        """A 64-bit hash of each row."""

    def bin_rows(
        self, numbers: Any, inputs: Array, borders: Array, places: np.ndarray | int, columns: Array
    ) -> None:
        """Bin `numbers[:, inputs[f]]` into `columns[f]`. `places` gives each row's place, with
        -1 to leave it out, or is the place of the first row."""

    def bin_rotated(self, first: Array, second: Array, table: Array, column: Array) -> None:
        """`table` holds the two rows of coordinates, then the padded borders."""

    def fill_tiles(self, bins: Bins, tiles: Tiles, first_feature: int) -> None:
        """Copy the features from `first_feature` on."""

    # Target statistics
    def combine(self, parents: Array, codes: Array, sizes: tuple[int, int]) -> tuple[Array, Array]:
        """Each row's place among the distinct `parent << 32 | code`, and those keys in order."""

    def level_totals(self, ids: Array, n_levels: int, amounts: Array) -> Array:
        """(levels, amounts + 1): each level's sums over the training rows, then their count."""

    def earlier_sums(self, ids: Array, n_levels: int, amounts: Array, order: Ordering) -> Array:
        """(rows, amounts): the sums over the earlier blocks' rows of the same level."""

    def statistic(self, ids: Array, earlier: Array, totals: Array, recipe: Statistic) -> Array:
        """One float64 for each id. Rows past those of `earlier` use the totals."""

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
    def fill_buckets(self, nodes: Nodes, packed: Packed, buckets: Buckets, level: int) -> None: ...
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
    def scan(self, histograms: Histograms, nodes: Nodes, level: int, band: Band) -> None: ...
    def score(
        self,
        search: Search,
        histograms: Histograms,
        nodes: Nodes,
        packed: Packed,
        draws: Draws,
        level: int,
        band: Band,
    ) -> None: ...
    def partition(self, search: Search, bins: Bins, nodes: Nodes, level: int) -> None:
        """Choose the level's splits, send the training rows down them, and count the children."""

    def route(self, bins: Bins, nodes: Nodes) -> None:
        """Find the leaves of the evaluation rows, and of all rows in the other permutations."""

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
        self, quantiles: Quantiles, leaves: Leaves, models: Models, shift: int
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
        scratch: Array,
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

    # Metrics, whose sums go to the ring beside the tree
    def measure(
        self, job: Measurement, rows: Rows, models: Models, ring: Ring, draws: Draws
    ) -> None: ...
    def measure_ndcg(
        self,
        job: Measurement,
        queries: Queries,
        rows: Rows,
        models: Models,
        ring: Ring,
        draws: Draws,
    ) -> None: ...
    def measure_auc(
        self, job: Measurement, rows: Rows, scores: Array, ring: Ring, draws: Draws
    ) -> None:
        """Of all of `rows`. It sorts, so it cannot be repeatable."""
