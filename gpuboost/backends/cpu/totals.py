"""A metric's sums, which have no known bound, in limbs. The twin of `kernels/totals.cuh`."""

import numpy as np

from gpuboost.backends.structs import LIMB_BITS, LIMBS, Draws, Measurement, Ring
from gpuboost.runtime.jit import inline, jit, portable

_LIMB = float(1 << LIMB_BITS)


@portable
def sums_of(job: Measurement, ring: Ring, draws: Draws) -> np.ndarray:
    """(sums, LIMBS), from the job's first on."""
    return ring.sums[draws.tree[0] % ring.size][job.at :].reshape(-1, LIMBS)


@jit
def move_sums(source: np.ndarray, target: np.ndarray) -> None:
    """Add one thread's sums to another's, and leave zeros in their place."""
    for i in range(len(source)):
        target[i] += source[i]
        source[i] = 0


@inline
def accumulate(sums: np.ndarray, k: int, value: float) -> None:
    rest = (value if abs(value) < _LIMB * _LIMB else _LIMB * _LIMB) / _LIMB
    for limb in range(LIMBS - 1, -1, -1):
        whole = np.trunc(rest)
        sums[k, limb] += np.int64(whole)
        rest = (rest - whole) * _LIMB
