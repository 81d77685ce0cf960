"""Depthwise and leaf-wise boosting in float64, from sorted values and without histograms."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Rules:
    max_depth: int
    reg_lambda: float
    reg_alpha: float = 0.0
    min_child_weight: float = 0.0
    min_samples_leaf: int = 1
    shrink_to_parent: bool = False


@dataclass(eq=False)
class Leaf:
    rows: np.ndarray
    depth: int
    value: float
    gain: float = 0.0  # of its best split
    sides: list = field(default_factory=list)


def boost(X, y, weights, derivatives, start, n_trees, rate, rules, wave_sizes):
    """Return the raw output for the training rows, and each tree's leaves as sets of rows."""
    raw, trees = np.full(len(y), start), []
    for _ in range(n_trees):
        g, h = (one * weights / weights.mean() for one in derivatives(y, raw))
        leaves = _grow(X, g, h, rules, wave_sizes)
        for leaf in leaves:
            raw[leaf.rows] += rate * leaf.value
        trees.append({frozenset(leaf.rows.tolist()) for leaf in leaves})
    return raw, trees


def _grow(X, g, h, rules, wave_sizes):
    """A wave of 1 is best-first growth, and one as large as the level is depthwise growth."""
    leaves = [_leaf(X, g, h, rules, np.arange(len(X)), 0, 0.0)]
    for size in wave_sizes:
        splittable = [leaf for leaf in leaves if leaf.sides]
        for parent in sorted(splittable, key=lambda leaf: -leaf.gain)[:size]:
            leaves.remove(parent)
            prior = parent.value if rules.shrink_to_parent else 0.0
            leaves += [
                _leaf(X, g, h, rules, rows, parent.depth + 1, prior) for rows in parent.sides
            ]
    return leaves


def _soft(total, alpha):
    return np.sign(total) * max(abs(total) - alpha, 0.0)


def _leaf(X, g, h, rules, rows, depth, prior):
    def score(side):
        return _soft(g[side].sum(), rules.reg_alpha) ** 2 / (h[side].sum() + rules.reg_lambda)

    mass = h[rows].sum()
    pull = _soft(g[rows].sum() + rules.reg_lambda * prior, rules.reg_alpha)
    leaf = Leaf(rows, depth, pull / (mass + rules.reg_lambda))
    for sides in _divisions(X, rows) if depth < rules.max_depth else ():
        lighter = min(h[side].sum() for side in sides)
        enough_rows = rules.min_samples_leaf == 1 or (
            round(len(rows) * lighter / mass) >= rules.min_samples_leaf
        )
        gain = sum(map(score, sides)) - score(rows)
        if lighter >= rules.min_child_weight and enough_rows and gain > leaf.gain:
            leaf.gain, leaf.sides = gain, sides
    return leaf


def _divisions(X, rows):
    """Yield every way to part the rows at a value of a column, with its gaps on either side."""
    for column in X[rows].T:
        missing = np.isnan(column)
        for value in np.unique(column[~missing]):
            for first in (column <= value, (column <= value) | missing):
                if not first.all():
                    yield [rows[first], rows[~first]]
