"""A tree grows in *waves*, each of which splits some leaves. This module sets how many.

Strictly best-first growth splits one leaf, searches its children, and only then picks the next. A
tree of 1,023 leaves would then be 1,022 steps, none of which fills a GPU. So a leaf-wise tree of
more than 65 leaves splits its best few at once, and still takes 64 waves. The best leaves are those
whose own best split has the highest gain, among all leaves of the tree.
"""

from gpuboost import limits
from gpuboost.engine.settings import Settings


def most_leaves(settings: Settings) -> int:
    """Return the most leaves that `max_leaves` and `max_depth` together allow."""
    return min(settings.max_leaves or limits.LEAVES, 1 << settings.max_depth)


def wave_sizes(settings: Settings) -> list[int]:
    """Return the most splits of each wave. A tree also stops at `most_leaves`."""
    n_splits = most_leaves(settings) - 1
    if settings.grow_policy != "lossguide":
        n_waves = min(settings.max_depth, n_splits)
        return [min(1 << depth, n_splits) for depth in range(n_waves)]
    n_waves = min(limits.NODE_DEPTH, n_splits)
    sizes: list[int] = []
    for wave in range(1, n_waves + 1):
        # Beyond one a wave, the splits follow x**3 * (4 - 3 * x). Early waves are small, as there
        # are few leaves to choose from. The last are small too, so that they can follow up the
        # best splits of those before.
        extra = (n_splits - n_waves) * wave**3 * (4 * n_waves - 3 * wave) // n_waves**4
        made = sum(sizes)
        sizes.append(min(wave + extra - made, made + 1))
    return sizes
