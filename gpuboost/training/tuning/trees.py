"""Trees other than the usual ones: for a short fit, and for a table that they cannot exhaust.

Each function returns changes to the settings that go with those that the user has pinned.
"""

import math

from gpuboost.engine.settings import LEAF_WISE_DEPTH
from gpuboost.limits import LEAVES
from gpuboost.runtime.arithmetic import log
from gpuboost.training.parameters import SomeSettings

DEEP_ROWS = 50_000  # with fewer, deeper symmetric trees only reach the same loss sooner
_USUAL_LEAVES = 31  # a leaf-wise tree of so many learns about as fast as the usual symmetric one
_SHORT_ROWS = 500  # with fewer, even a short fit overtrains
_SHORT = 4 / 3  # the shortfall from which a fit is short
_LEAVES_A_SHORTFALL = 12
_MOST_SHORT_LEAVES = 255
_MANY_ROWS = 100_000
_ROWS_A_LEAF = 256  # in the largest trees that are tried


def grown_by_node(n_leaves: int, pinned: SomeSettings) -> SomeSettings:
    """Return a tree of about so many leaves in which each node has its own split, if allowed."""
    if pinned.get("grow_policy") == "symmetric" or pinned.get("max_leaves"):
        return {}
    if pinned.keys() & {"grow_policy", "max_depth", "max_leaves"}:
        return {"grow_policy": "depthwise", "max_depth": n_leaves.bit_length() + 1}
    return {"grow_policy": "lossguide", "max_leaves": n_leaves, "max_depth": LEAF_WISE_DEPTH}


def for_least_leaf(pinned: SomeSettings) -> SomeSettings:
    """Return other trees if `min_samples_leaf` is set, as symmetric ones cannot refuse a leaf."""
    return grown_by_node(_USUAL_LEAVES, pinned) if pinned.get("min_samples_leaf", 1) > 1 else {}


def is_short(shortfall: float, n_rows: int) -> bool:
    """Say whether a fit is short. `shortfall` is the likely best total step over the user's."""
    return shortfall >= _SHORT and n_rows >= _SHORT_ROWS


def for_short_fit(
    shortfall: float, n_rows: int, n_classes: int, pinned: SomeSettings
) -> SomeSettings:
    """Return trees that make up in leaves for what the fit lacks in length."""
    n_leaves = _LEAVES_A_SHORTFALL * shortfall * math.sqrt(n_classes / 2)
    return grown_by_node(round(min(n_leaves, n_rows / 16, _MOST_SHORT_LEAVES)), pinned)


def sizes_to_try(n_rows: int) -> list[int]:
    """Return ascending numbers of leaves, each four times the last, for so many rows."""
    if n_rows < _MANY_ROWS:
        return [63, 255]
    return [n for n in (255, 1_023, 4_095) if n <= n_rows / _ROWS_A_LEAF][-2:]


def tree_worth(chosen: SomeSettings) -> int:
    """Return how many usual trees one of those that we have chosen counts for, in the budget.

    That is one more for each doubling of the leaves: 2 for 255 leaves, and 4 for 1,023.
    """
    return max(1, (chosen.get("max_leaves") or 0).bit_length() - 6)


def allowance(sampled_fraction: float) -> float:
    """Return by how many per cent larger trees may trail on a sample, and still suit the table."""
    return 0.4 * log(1 / sampled_fraction)


def for_whole_table(chosen: SomeSettings, sampled_fraction: float) -> SomeSettings:
    """Return the leaves for all rows, if leaf-wise trees have won on a sample of them."""
    n_leaves = round(chosen["max_leaves"] / math.sqrt(sampled_fraction))
    return {"max_leaves": min(n_leaves, LEAVES)}
