"""Computes SHAP interaction values by pair of columns.

They are exact over the features that trees split on, and each feature's are divided among its
columns by its fractions. The columns of one rotated feature or combination also interact with each
other, by what is left of its SHAP value after their main effects and other columns' interactions.
"""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gpuboost.explain.paths import (
    WIDTH,
    Paths,
    Walk,
    credit_factors,
    enter,
    features_of,
    hand_up,
    new_walk,
    rows_to_walk,
)
from gpuboost.explain.shap import Explainer
from gpuboost.runtime import container
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads
from gpuboost.tables.encoding import Batch

_ROWS_AT_ONCE = 2_048
_CELLS_AT_ONCE = 1 << 24  # of (pairs of columns, outputs, rows), for each thread
_u = np.uint64


class _Fractions(NamedTuple):
    """Each feature's columns and their fractions. Only the columns that features read count."""

    starts: np.ndarray  # by feature, into the next two
    columns: np.ndarray
    fractions: np.ndarray


class Interactions:
    """Computes one model's SHAP interaction values on the CPU."""

    def __init__(self, explainer: Explainer) -> None:
        self.explainer = explainer
        division, n_features = explainer.division, explainer.program.n_features
        starts = np.searchsorted(division.features, np.arange(n_features + 1))
        self._fractions = _Fractions(starts, division.columns, division.fractions)

    def by_column(self, batches: Iterable[Batch], n_rows: int, threads: Threads) -> np.ndarray:
        """Return the interaction values of some batches: (rows, columns, columns, outputs)."""
        program = self.explainer.program
        n_columns, n_outputs = len(program.schema.fields), program.n_outputs
        need, free = 8 * n_rows * n_columns**2 * n_outputs, container.free_bytes()
        if need > free:
            raise MemoryError(
                f"Interaction values of {n_rows:,} rows and {n_columns:,} columns need "
                f"{need / 2**20:,.0f} MiB, and {free / 2**20:,.0f} are free. Explain fewer rows."
            )
        out, begin = np.zeros((n_rows, n_columns, n_columns, n_outputs)), 0
        diagonal = np.arange(n_columns)
        for batch in batches:
            piece = out[begin : begin + batch.n_rows]
            values = np.zeros((len(piece), n_columns, n_outputs))
            threads.spread(self._fill, len(piece), 50 * len(program.trees), batch, piece, values)
            piece[:, diagonal, diagonal] = values - piece.sum(axis=2)
            begin += len(piece)
        return out

    def _fill(
        self, batch: Batch, out: np.ndarray, values: np.ndarray, begin: int, end: int
    ) -> None:
        """Fill `out` off its diagonal, and the columns' SHAP `values`."""
        explainer, used, n_outputs = self.explainer, self.explainer.columns, out.shape[3]
        paths, splits = explainer.paths, explainer.splits
        most = min(_ROWS_AT_ONCE, max(1, _CELLS_AT_ONCE // max(1, len(used) ** 2 * n_outputs)))
        most = min(most, max(1, _CELLS_AT_ONCE // max(1, explainer.program.n_features * n_outputs)))
        for rows, bins in explainer.row_ranges(batch, begin, end, most):
            left = explainer.by_feature(bins)
            values[rows, used] = explainer.divided(left, bins, batch.codes[:, rows])
            pairs = np.zeros((len(used), len(used), n_outputs, bins.shape[1]))
            for trees in explainer.tree_ranges(bins.shape[1]):
                _interact(paths, splits, trees, self._fractions, bins, pairs, left)
            for f, scale in explainer.scales.items():
                rest = left[f] - scale * explainer.credit.main_effects(f, batch, rows).T
                self._join(f, rest, pairs)
            pairs[np.diag_indices(len(used))] = 0.0
            out[rows, used[:, None], used] = (pairs + pairs.swapaxes(0, 1)).transpose(3, 0, 1, 2)

    def _join(self, feature: int, rest: np.ndarray, pairs: np.ndarray) -> None:
        starts, columns, _ = self._fractions
        own = columns[starts[feature] : starts[feature + 1]]
        for one, other in combinations(own, 2):
            pairs[one, other] += rest / (len(own) * (len(own) - 1))


@inline
def _meet(fractions: _Fractions, one: int, other: int) -> bool:
    """Tell whether two features have a column in common."""
    for i in range(fractions.starts[one], fractions.starts[one + 1]):
        for j in range(fractions.starts[other], fractions.starts[other + 1]):
            if fractions.columns[i] == fractions.columns[j]:
                return True
    return False


@inline
def _number_pairs(paths: Paths, tree: int, pair_of: np.ndarray) -> int:
    """Number the pairs of a tree's own features that meet on a path, in both triangles."""
    count, on_path = 0, np.zeros(paths.most_depth + 1, np.int64)
    for node in paths.tour[paths.tour_starts[tree] : paths.tour_starts[tree + 1]]:
        if node >= 0 and paths.side[node] == 0:
            one = on_path[paths.depth[node]] = paths.own_feature[node]
            for other in on_path[1 : paths.depth[node]]:
                if one != other and pair_of[one, other] < 0:
                    pair_of[one, other] = pair_of[other, one] = count
                    count += 1
    return count


@jit
def _interact(
    paths: Paths,
    splits: np.ndarray,
    trees: tuple[int, int],
    fractions: _Fractions,
    bins: np.ndarray,
    pairs: np.ndarray,
    left: np.ndarray,
) -> None:
    """Add each interaction to one of its two places in `pairs`, and take it from both features in
    `left`. Their shapes are (columns, columns, outputs, rows) and (features, outputs, rows)."""
    n_rows = bins.shape[1]
    rows, stand_in, amounts = np.arange(n_rows), np.arange(n_rows), np.empty(n_rows)
    walk = new_walk(paths, n_rows)
    for tree in range(*trees):
        features = features_of(paths, tree)
        walked = rows_to_walk(splits, tree, bins, rows, stand_in)
        pair_of = np.full((len(features), len(features)), -1, np.int32)
        table = np.zeros((_number_pairs(paths, tree, pair_of), left.shape[1], len(walked)))
        _interact_in_tree(paths, tree, bins, walked, walk, pair_of, table)
        for number, one in enumerate(features):
            for other_number, other in enumerate(features[:number]):
                pair = pair_of[number, other_number]
                if pair < 0 or _meet(fractions, one, other):
                    continue
                for k in range(left.shape[1]):
                    for r in range(n_rows):
                        amounts[r] = table[pair, k, _u(stand_in[r])]
                    _hand_over(fractions, one, other, k, amounts, pairs, left)


@inline
def _hand_over(
    fractions: _Fractions,
    one: int,
    other: int,
    k: int,
    amounts: np.ndarray,
    pairs: np.ndarray,
    left: np.ndarray,
) -> None:
    for feature in (one, other):
        its_left = left[feature, k]
        for r in range(len(amounts)):
            its_left[r] -= amounts[r]
    for i in range(fractions.starts[one], fractions.starts[one + 1]):
        for j in range(fractions.starts[other], fractions.starts[other + 1]):
            cell = pairs[fractions.columns[i], fractions.columns[j], k]
            fraction = fractions.fractions[i] * fractions.fractions[j]
            for r in range(len(amounts)):
                cell[r] += fraction * amounts[r]


@inline
def _interact_in_tree(
    paths: Paths,
    tree: int,
    bins: np.ndarray,
    rows: np.ndarray,
    walk: Walk,
    pair_of: np.ndarray,
    table: np.ndarray,
) -> None:
    """Add a tree's interactions for some rows to `table`, of shape (pairs, outputs, rows)."""
    follows, n_points = walk.follows, paths.n_points[tree]
    factor = np.empty_like(walk.product)  # of each node on the current path
    credit = np.empty_like(factor[0])
    on_path = np.zeros(paths.most_depth + 1, np.int64)  # its features
    for first in range(0, len(rows), WIDTH):
        some = rows[first : first + WIDTH]
        n = _u(len(some))
        for step in paths.tour[paths.tour_starts[tree] : paths.tour_starts[tree + 1]]:
            node = step if step >= 0 else ~step
            depth, earlier = _u(paths.depth[node]), _u(paths.earlier[node])
            if step >= 0:
                enter(paths, node, n_points, bins, some, walk)
                on_path[depth] = paths.own_feature[node]
                for q in range(_u(n_points)):
                    stays, strays = credit_factors(paths, node, paths.rules[n_points, q, 0])
                    for r in range(n):
                        unfollowed = strays if follows[earlier, r] else 0.0
                        factor[depth, q, r] = stays if follows[depth, r] else unfollowed
                continue
            for k in range(_u(table.shape[1])):
                for q in range(_u(n_points)):
                    half = 0.5 * paths.rules[n_points, q, 1]
                    for r in range(n):
                        credit[q, r] = half * walk.below[depth, k, q, r] * factor[depth, q, r]
                for above in range(_u(1), depth):
                    pair = pair_of[on_path[depth], on_path[above]]
                    if pair >= 0:
                        for q in range(_u(n_points)):
                            for r in range(n):
                                amount = credit[q, r] * factor[above, q, r]
                                table[_u(pair), k, _u(first) + r] += amount
            hand_up(paths, node, n_points, len(some), walk)
