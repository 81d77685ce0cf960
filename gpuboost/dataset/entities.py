"""Cutting a table into runs of adjacent rows, where one customer or patient ends if that shows.

A column is *sticky* if neighbouring rows agree in it far more often than chance would have it.
"""

import numpy as np

MANY_ENTITIES = 60  # with fewer, such as shops or classes, new rows will be of the known ones
_STICKY = 0.3  # the share of the changes expected by chance that a sticky column lacks


def changes(columns: np.ndarray) -> np.ndarray:
    """For each row, how many sticky columns differ from the row before. `columns` holds codes."""
    n_rows = columns.shape[1]
    found = np.zeros(n_rows, np.int32)
    for column in columns:
        counts = np.bincount(column)
        expected = n_rows - int(counts @ counts) / n_rows
        changed = column[1:] != column[:-1]
        if expected - np.count_nonzero(changed) > _STICKY * expected + 2 * np.sqrt(expected):
            found[1:] += changed
    return found


def run_starts(changes: np.ndarray, length: int) -> np.ndarray:
    """The rows that begin a run: in each window of `length` rows, the one that changes most.

    Among many entities, a window inside one of them has no such row.
    """
    windows = np.pad(changes, (0, -len(changes) % length)).reshape(-1, length)
    starts = np.arange(len(windows)) * length + windows.argmax(axis=1)
    if np.count_nonzero(changes) >= MANY_ENTITIES:
        # Where most entities differ in several columns, a single change is one within an entity.
        typical = np.median(changes[changes > 0])
        between = starts[2 * changes[starts] >= typical]
        if 2 * len(between) >= MANY_ENTITIES:
            return between
    return starts[1:]
