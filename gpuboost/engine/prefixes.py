"""This module chooses the supporting models, whose predictions a run keeps up to date.

Plain boosting has one, of all rows. Ordered boosting has *prefixes* of doubling length: each is
fitted on its first rows, the *body*, and judges splits on the rows after those, the *tail*. With
target statistics, each further permutation adds a model of all rows.
"""

from itertools import pairwise
from typing import NamedTuple

from gpuboost.backends.layout import aligned
from gpuboost.backends.structs import SupportingModel
from gpuboost.dataset.examples import Examples

PREFIXES = 4  # fitted on n/16, n/8, n/4 and n/2 rows; with their tails, under 2n rows in all


class Support(NamedTuple):
    """Lists a run's supporting models."""

    models: tuple[SupportingModel, ...]  # cut to this worker's rows
    n_prefixes: int  # the first models, which choose the structure
    ordered: bool  # whether those have tails


def supporting_models(train: Examples, ordered: bool, n_permutations: int) -> Support:
    """Return the models. A prefix is a range of rows, which are stored in permutation 0's order."""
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
    models, start = [], 0
    for length, body, permutation in shapes:
        models.append(SupportingModel(start, within(length), within(body), permutation))
        start += aligned(within(length))
    return Support(tuple(models), n_prefixes, ordered)
