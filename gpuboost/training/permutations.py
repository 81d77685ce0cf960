"""Orders of the rows, the doubling prefixes of ordered boosting, and held-out parts."""

from itertools import pairwise

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.backends.structs import SupportingModel
from gpuboost.model.links import Link
from gpuboost.runtime import hashing
from gpuboost.training.examples import Selection

PREFIXES = 4  # bodies of n/16 to n/2 rows, so fewer than 2n rows a tree


def permutation(selection: Selection, seed: int, view: int) -> np.ndarray:
    """Positions of `selection` in a random order that keeps each block together."""
    order = hashing.shuffled(seed, hashing.Purpose.PERMUTATION, view, selection.n_blocks)
    if selection.blocks is None:
        return order
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return np.argsort(rank[selection.blocks], kind="stable").astype(np.int32)


def cut_segments(
    stored: Selection, ordered: bool, n_views: int
) -> tuple[list[SupportingModel], int]:
    """The segments of a fit, and how many of them, from the first, choose the structure.

    Rows are stored in the order of the structure permutation, so a prefix is a range of rows.
    """
    n = len(stored)
    cuts = [n >> halvings for halvings in range(PREFIXES, 0, -1)] if ordered else []
    if stored.blocks is not None:
        cuts = np.searchsorted(stored.blocks, stored.blocks[cuts]).tolist()
    ends = sorted({*cuts, n} - {0})
    shapes = [(length, body, 0) for body, length in pairwise(ends)]
    supported = bool(shapes)
    shapes = shapes or [(n, n, 0)]
    n_prefixes = len(shapes)
    if n_views > 1:
        shapes += [(n, n, view) for view in range(1, n_views)]
    elif supported:
        shapes.append((n, n, 0))
    segments, start = [], 0
    for shape in shapes:
        segments.append(SupportingModel(start, *shape))
        start += aligned(shape[0])
    return segments, n_prefixes


def holdout_share(selection: Selection, seed: int, has_time: bool, link: Link) -> np.ndarray:
    """For each row a number in (0, 1), such that any interval of them is a fair held-out part.

    A block's rows share theirs, and each class spreads evenly. In time order the last rows have
    the lowest.
    """
    blocks = np.arange(len(selection)) if selection.blocks is None else selection.blocks
    if has_time:
        return 1 - (blocks + 0.5) / selection.n_blocks
    order = hashing.shuffled(seed, hashing.Purpose.HOLDOUT, 0, selection.n_blocks)
    stratum = np.zeros(len(order), np.int16)
    if link in (Link.BINARY, Link.SOFTMAX):
        stratum[blocks] = selection.targets[:, 0]
    order = order[np.argsort(stratum[order], kind="stable")]
    sizes = np.bincount(stratum)
    first, size = (np.repeat(a, sizes) for a in (np.cumsum(sizes) - sizes, sizes))
    share = np.empty(len(order))
    share[order] = (np.arange(len(order)) - first + 0.5) / size
    return share[blocks]


def split(selection: Selection, held_out: np.ndarray) -> tuple[Selection, Selection]:
    kept, held = (np.flatnonzero(mask).astype(np.int32) for mask in (~held_out, held_out))
    return selection.take(kept), selection.take(held)
