"""Statistical tests, on a sample of a table, for rows that depend on each other.

The tests are eager, since a false alarm costs only one trial. A sample is (columns, rows) of
integers, which are equal where the cells are.
"""

from functools import lru_cache

import numpy as np

from gpuboost.dataset.hashes import joint_hashes
from gpuboost.runtime import hashing

FEWEST = 20  # the fewest rows, ranges, dates or entities from which a test concludes anything
_ALIKE = 0.4  # neighbouring rows are alike if they are this much closer than random ones
_NEARLY_ALWAYS = 0.9
_STARTS = 4  # columns from which an entity's key is sought


def are_alike(first: np.ndarray, second: np.ndarray, is_ordinal: bool) -> bool:
    """Say whether the values of neighbouring rows are much closer than those of random rows.

    `first[i]` and `second[i]` belong to two adjacent rows. Ordinal values are compared by their
    distance, and others by whether they differ.
    """
    strangers = second[_shuffled(len(second))]
    if np.count_nonzero(first != strangers) < FEWEST:
        return False
    near, far = (np.abs(first - one) if is_ordinal else first != one for one in (second, strangers))
    return bool(near.sum() <= (1 - _ALIKE) * far.sum())


@lru_cache(1)
def _shuffled(count: int) -> np.ndarray:
    """Return a permutation of `count` positions, the same on every machine."""
    return hashing.shuffled(0, hashing.Purpose.HOLDOUT, 3, count)


def collision_chance(values: np.ndarray) -> float:
    """Return the chance that two different rows have the same value."""
    _, counts = np.unique(values, return_counts=True)
    return int(counts @ (counts - 1)) / max(1, len(values) * (len(values) - 1))


def find_entities(sample: np.ndarray) -> tuple[list[int], list[int]] | None:
    """Find columns that repeat together, as a customer's age and income do in all their orders.

    Returns two lists of columns, or None if there are no such entities. The first is a *key*, which
    tells the entities apart. The second holds the columns that are *fixed* by it: rows of one key
    nearly always agree in them, though they have many values between them.

    The key begins as one many-valued column. While it fixes too little, it grows by the column in
    which its rows agree most, so that fewer rows have the same key by chance.
    """
    chances = np.array([collision_chance(column) for column in sample])
    repeating = np.flatnonzero((chances > 0) & (chances < 1))
    sample, chances = sample[repeating], chances[repeating]
    for start in np.argsort(chances, kind="stable")[:_STARTS].tolist():
        key = [start]
        while len(key) < len(sample):
            first, second = _equal_pairs(joint_hashes(sample[key]))
            if len(first) < FEWEST:
                break
            agreement = np.count_nonzero(sample[:, first] == sample[:, second], axis=1) / len(first)
            beyond_chance = (agreement - chances) / (1 - chances)
            beyond_chance[key] = -np.inf
            fixed = np.flatnonzero(beyond_chance >= _NEARLY_ALWAYS)
            if len(fixed) and collision_chance(joint_hashes(sample[fixed][:, first])) <= 1 / FEWEST:
                return repeating[key].tolist(), repeating[fixed].tolist()
            key.append(int(np.argmax(beyond_chance)))
    return None


def _equal_pairs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the second row of each label that repeats.

    Taking one pair for each keeps a common label from outweighing the others.
    """
    bits = np.uint64(len(labels).bit_length())
    ordered = np.sort(labels << bits | np.arange(len(labels), dtype=np.uint64))
    labels, rows = ordered >> bits, (ordered - (ordered >> bits << bits)).astype(np.intp)
    repeats = labels[1:] == labels[:-1]
    places = np.flatnonzero(repeats & ~np.append(False, repeats[:-1]))
    return rows[places], rows[places + 1]


def is_oversampled(labels: np.ndarray, classes: np.ndarray) -> bool:
    """Say whether many rows of one class repeat, while next to none of another class do.

    Both arguments are (rows,): a hash of each row's values, and the number of its class.
    """
    _, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if np.count_nonzero(counts > 1) < FEWEST:
        return False
    sizes, repeated = np.bincount(classes), np.bincount(classes, counts[places] > 1)
    most = np.argmax(repeated / np.maximum(sizes, FEWEST))
    expected = sizes * repeated[most] / sizes[most]
    return bool(np.any((expected >= FEWEST) & (repeated <= (1 - _NEARLY_ALWAYS) * expected)))
