"""The supporting models of a run: the doubling prefixes of ordered boosting, and the final ones."""

from itertools import pairwise
from typing import NamedTuple

from gpuboost.backends.layout import aligned
from gpuboost.backends.structs import SupportingModel
from gpuboost.dataset.examples import Examples

PREFIXES = 4  # bodies of n/16 to n/2 rows, so fewer than 2n rows a tree


class Support(NamedTuple):
    models: tuple[SupportingModel, ...]  # cut to this worker's rows
    n_prefixes: int  # the first models, which choose the structure
    ordered: bool  # whether those have tails


def supporting_models(train: Examples, ordered: bool, n_permutations: int) -> Support:
    """Rows are stored in the order of the first permutation, so a prefix is a range of rows."""
    n = train.shard.total
    ends = {n}
    if ordered:
        ends |= {train.group_start(n >> halvings) for halvings in range(1, PREFIXES + 1)} - {0}
    shapes = [(length, body, 0) for body, length in pairwise(sorted(ends))]
    ordered = bool(shapes)
    shapes = shapes or [(n, n, 0)]
    n_prefixes = len(shapes)
    if n_permutations > 1:
        shapes += [(n, n, permutation) for permutation in range(1, n_permutations)]
    elif ordered:
        shapes.append((n, n, 0))
    within = train.shard.within
    models = []
    start = 0
    for length, body, permutation in shapes:
        models.append(SupportingModel(start, within(length), within(body), permutation))
        start += aligned(within(length))
    return Support(tuple(models), n_prefixes, ordered)
