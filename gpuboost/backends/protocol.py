"""What training asks of a device. Both back ends give the same bits for every call."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuboost.backends.codes import Measure
from gpuboost.backends.plan import Group
from gpuboost.backends.workspace import Array, Workspace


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


class Measurement(NamedTuple):
    """Weighted sums over rows `begin..end`, one for each of `width` outputs or classes."""

    measure: Measure
    link: int
    begin: int
    end: int
    width: int
    parameters: Array  # by output; for NDCG by group; for AUC 1 / the weight of the negatives
    at: int  # the first of `width * LIMBS` entries of `Workspace.metric_sums`
    cutoff: int = 0  # of NDCG
    out_of_bag: bool = False  # training rows outside the bag; then `width + 1` sums, weight last


class Backend(Protocol):
    name: str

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

    def fill_tiles(self, ws: Workspace, group: Group) -> None: ...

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
    def rank_gradients(self, ws: Workspace) -> None: ...
    def gradients(self, ws: Workspace, trial: bool) -> None:
        """At `raw`, or if `trial` at the predictions that `advance` left in `gradients`."""

    def quantize(self, ws: Workspace) -> None: ...
    def fill_buckets(self, ws: Workspace, level: int) -> None: ...
    def build_histograms(self, ws: Workspace, level: int, group: Group) -> None: ...
    def scan(self, ws: Workspace, level: int, group: Group) -> None: ...
    def score(self, ws: Workspace, level: int, group: Group) -> None: ...
    def select(self, ws: Workspace, level: int) -> None: ...
    def partition(self, ws: Workspace, level: int) -> None: ...
    def route(self, ws: Workspace) -> None:
        """Find the leaves of the evaluation rows, and of all rows in the other views."""

    def select_quantiles(self, ws: Workspace) -> None: ...
    def fit_leaves(self, ws: Workspace, trial: bool) -> None:
        """Take a Newton step from 0, or if `trial` from the last step."""

    def project(self, ws: Workspace) -> None: ...
    def advance(self, ws: Workspace, trial: bool) -> None:
        """Add the tree to every prediction, or if `trial` its full step into `gradients`."""

    def measure(self, ws: Workspace, job: Measurement) -> None: ...
    def record(self, ws: Workspace) -> None:
        """Move the tree to the ring of finished ones, and count it."""
