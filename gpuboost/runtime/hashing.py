"""Random draws as hashes of their coordinates. The twin of `kernels/hashing.cuh`."""

import numpy as np

from gpuboost.runtime.jit import inline, jit

# What a draw is for. The first four are drawn in kernels too.
ROUNDING, SKETCH, COLUMNS, NOISE, SAMPLE, PERMUTATION, HOLDOUT, POOL = range(8)


@inline
def draw(key: np.uint64, counter: int) -> np.uint64:
    """64 well-mixed bits, usable as the key of further draws (SplitMix64's output function)."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def stream(seed: int, purpose: int, tree: int) -> np.uint64:
    return draw(draw(draw(np.uint64(0), seed), purpose), tree)


@inline
def high_word(bits: np.uint64) -> np.int64:
    return np.int64(bits >> np.uint64(32))


@inline
def normal(bits: np.uint64) -> float:
    """Nearly normal with unit variance: the sum of the four 16-bit uniforms in `bits`."""
    total = 0
    for shift in range(0, 64, 16):
        total += int((np.int64(bits) >> shift) & 0xFFFF)
    return (total - 131070) * (1.7320508075688772 / 65536.0)


@jit
def words(seed: int, purpose: int, tree: int, count: int) -> np.ndarray:
    """The first `count` 32-bit draws of a stream."""
    key = stream(seed, purpose, tree)
    drawn = np.empty(count, np.uint32)
    for i in range(count):
        drawn[i] = high_word(draw(key, i))
    return drawn


def shuffled(seed: int, purpose: int, which: int, count: int) -> np.ndarray:
    """A permutation of `range(count)`. The keys are distinct, so every sort agrees."""
    keys = words(seed, purpose, which, count).astype(np.uint64) << np.uint64(32)
    keys |= np.arange(count, dtype=np.uint64)
    keys.sort()
    return keys.astype(np.uint32).view(np.int32)


def spread_sample(seed: int, count: int, size: int) -> np.ndarray:
    """Up to `size` ascending numbers below `count`: one drawn from each of as many strata."""
    if count <= size:
        return np.arange(count)
    edges = np.arange(size + 1) * count // size
    return edges[:-1] + words(seed, SAMPLE, 0, size) % np.diff(edges)
