"""How many leaves each wave of a tree may split, which is all that tells the policies apart.

Strictly best-first growth splits one leaf, searches its children, and only then picks the next. A
tree of 1,023 leaves would then be 1,022 steps, none of which fills a GPU. So a leaf-wise tree
splits its best few leaves at once, and more of them as it grows.
"""

from bisect import bisect_left

from gpuboost import limits
from gpuboost.engine.settings import LEAF_WISE_DEPTH, Settings

_UNIT = 1 << 10  # of the fraction of the leaves that a wave splits


def most_leaves(settings: Settings) -> int:
    return min(settings.max_leaves or limits.LEAVES, 1 << settings.max_depth)


def wave_sizes(settings: Settings) -> list[int]:
    """Return the most splits of each wave. A tree also stops at `most_leaves`."""
    n_leaves = most_leaves(settings)
    if settings.grow_policy != "lossguide":
        n_waves = min(settings.max_depth, n_leaves - 1)
        return [min(1 << level, n_leaves - 1) for level in range(n_waves)]
    n_waves = max(settings.max_depth, LEAF_WISE_DEPTH)
    fraction = bisect_left(
        range(_UNIT), True, key=lambda one: len(_sizes(n_leaves, one)) <= n_waves
    )
    return _sizes(n_leaves, fraction)


def _sizes(n_leaves: int, fraction: int) -> list[int]:
    """Return the waves that reach `n_leaves`, if each splits a fraction of the leaves, or one."""
    sizes, reached = [], 1
    while reached < n_leaves:
        sizes.append(min(max(1, reached * fraction // _UNIT), n_leaves - reached))
        reached += sizes[-1]
    return sizes
