"""Random numbers as hashes of a seed and a counter. The twin of `kernels/hashing.cuh`.

No generator holds state, so every thread, device and worker draws the same numbers in any order.
"""

from enum import IntEnum

import numpy as np

from gpuboost.runtime.jit import inline, portable

_CHUNK = 1 << 14  # draws whose temporaries stay in the cache


class Purpose(IntEnum):
    """What a stream of draws is for. Streams of different purposes are independent."""

    ROUNDING = 0
    SKETCH = 1
    COLUMNS = 2
    NOISE = 3
    SAMPLE = 4
    PERMUTATION = 5
    HOLDOUT = 6
    POOL = 7
    TREE_COLUMNS = 8


@portable
def draw(key: np.uint64, counter: int) -> np.uint64:
    """Return 64 well-mixed bits, by SplitMix64's output function. They can key further draws."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@portable
def stream(seed: int, purpose: Purpose, tree: int) -> np.uint64:
    """Return the key of the draws for one seed, purpose and tree."""
    return draw(draw(draw(np.uint64(0), seed), purpose.value), tree)


@inline
def high_word(bits: np.uint64) -> int:
    """Return the upper 32 bits of a draw, as a non-negative integer."""
    return int(np.int64(bits >> np.uint64(32)))


@inline
def normal(bits: np.uint64) -> float:
    """Return a nearly standard normal number, from the four 16-bit uniforms in `bits`."""
    total = 0
    for shift in range(0, 64, 16):
        total += int((np.int64(bits) >> shift) & 0xFFFF)
    return (total - 131070) * (1.7320508075688772 / 65536.0)


def draws(seed: int, purpose: Purpose, which: int, counters: np.ndarray) -> np.ndarray:
    """Return the 64-bit draws of a stream at `counters`.

    Different counters give different draws.
    """
    drawn = np.empty(len(counters), np.uint64)
    with np.errstate(over="ignore"):
        key = stream(seed, purpose, which)
    for begin in range(0, len(counters), _CHUNK):
        chunk = slice(begin, begin + _CHUNK)
        drawn[chunk] = draw(key, counters[chunk])  # type: ignore[arg-type]
    return drawn


def words(seed: int, purpose: Purpose, which: int, count: int) -> np.ndarray:
    """Return the first `count` 32-bit draws of a stream."""
    return (draws(seed, purpose, which, np.arange(count)) >> np.uint64(32)).astype(np.uint32)


def shuffled(seed: int, purpose: Purpose, which: int, count: int) -> np.ndarray:
    """Return a permutation of `range(count)`. The keys are distinct, so every sort agrees."""
    keys = words(seed, purpose, which, count).astype(np.uint64) << np.uint64(32)
    keys |= np.arange(count, dtype=np.uint64)
    keys.sort()
    return keys.astype(np.uint32).view(np.int32)


def spread_sample(seed: int, count: int, size: int) -> np.ndarray:
    """Return up to `size` ascending numbers below `count`, one from each of `size` equal ranges."""
    if count <= size:
        return np.arange(count)
    edges = np.arange(size + 1) * count // size
    return edges[:-1] + words(seed, Purpose.SAMPLE, 0, size) % np.diff(edges)
