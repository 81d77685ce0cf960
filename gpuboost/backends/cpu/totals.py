"""A metric's sums have no known bound, so they are kept exactly in several integer limbs.

This is the twin of `kernels/totals.cuh`.
"""

import numpy as np

from gpuboost.backends.structs import LIMB_BITS, LIMBS, Draws, Measurement, Ring
from gpuboost.runtime.jit import inline, jit, portable

_LIMB = float(1 << LIMB_BITS)


@portable
def sums_of(job: Measurement, ring: Ring, draws: Draws) -> np.ndarray:
    """Return the current tree's sums in the ring as (sums, LIMBS), from the job's first on."""
    return ring.sums[draws.tree[0] % ring.size][job.at :].reshape(-1, LIMBS)


@jit
def move_sums(source: np.ndarray, target: np.ndarray) -> None:
    """Add one thread's sums to another's, and leave zeros in their place."""
    for i in range(len(source)):
        target[i] += source[i]
        source[i] = 0


@inline
def accumulate(sums: np.ndarray, k: int, value: float) -> None:
    """Add a value to the limbs of `sums[k]`."""
    rest = (value if abs(value) < _LIMB * _LIMB else _LIMB * _LIMB) / _LIMB
    for limb in range(LIMBS - 1, -1, -1):
        whole = np.trunc(rest)
        sums[k, limb] += np.int64(whole)
        rest = (rest - whole) * _LIMB
