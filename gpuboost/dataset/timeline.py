"""Seeing that a table's rows are in time order, so that its model is a forecast."""

from collections.abc import Iterable

import numpy as np

from gpuboost.cluster.shard import Shard
from gpuboost.dataset.entities import MANY_ENTITIES

_LEAST_STEPS = 10  # from one date to another; fewer can ascend by chance
_KNOWN_SHARE = 0.9  # of the rows, that must have a date
_JITTER = 0.05  # a step back by less of the whole span is a late record, and no restart
# Series that stand one after another are a forecast if they are few and not short, or else long.
_SHORT_SERIES, _LONG_SERIES = 20, 100


def find_times(date_columns: Iterable[np.ndarray], shard: Shard) -> np.ndarray | None:
    """The instants of the first column by which the rows are sorted, in either direction."""
    for instants in date_columns:
        known = instants[np.isfinite(instants)]
        if shard.tally(np.isfinite(instants)) >= _KNOWN_SHARE * shard.total:
            earliest, latest = shard.least(known), shard.most(known)
            if _is_sorted(shard.steps(known), latest - earliest, shard):
                return np.where(np.isfinite(instants), instants, earliest)
    return None


def _is_sorted(steps: np.ndarray, span: float, shard: Shard) -> bool:
    n_steps = shard.tally(steps)
    if n_steps < _LEAST_STEPS:
        return False
    n_restarts = min(shard.tally(steps < -_JITTER * span), shard.tally(steps > _JITTER * span))
    least_length = _SHORT_SERIES if n_restarts < MANY_ENTITIES else _LONG_SERIES
    return n_steps >= least_length * n_restarts
