"""Gradients and hessians as packed 16-bit integers, rounded at random so that sums are unbiased."""

import numpy as np

from gpuboost.backends.codes import State
from gpuboost.backends.cpu.scales import in_bag, is_wide, row_key, scales, u
from gpuboost.backends.plan import EVERYTHING
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime import hashing
from gpuboost.runtime.intrinsics import use_widest_vectors
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads

_BLOCK = 512


def quantize(cpu: Threads, ws: Workspace) -> None:
    plan = ws.plan
    settings = plan.seed, plan.row_threshold, plan.may_widen, plan.n_searched, plan.signed_sketch
    arrays = ws.state, ws.segments[: plan.n_prefixes], ws.gradients, ws.hessians, ws.packed
    cost = 2 * plan.n_searched + plan.n_outputs / 2
    for squares, hessians in cpu.spread(_quantize, ws.packed.shape[1], cost, *settings, *arrays):
        ws.state[State.SQUARE_SUM] += squares
        ws.state[State.HESSIAN_SUM] += hessians


@inline
def _round(value: float, bits: int, largest: float) -> int:
    return int(max(-largest, min(largest, np.floor(value + (bits & 0xFFFF) * (1.0 / 65536.0)))))


@jit
def _quantize(
    seed: int,
    threshold: int,
    may_widen: bool,
    n_searched: int,
    signed: bool,
    state: np.ndarray,
    segments: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    packed: np.ndarray,
    begin: int,
    end: int,
) -> tuple[int, int]:
    use_widest_vectors()
    wide = is_wide(state, may_widen)
    shift = 15 if wide else 0
    g_scale, h_scale = scales(state, 15 + shift)
    largest = (1 << (15 + shift)) - 1.0
    sketch = hashing.stream(seed, hashing.SKETCH, state[State.TREE.value])
    bag_key = row_key(state, seed, 0)
    g, h = np.empty(_BLOCK), np.empty(_BLOCK)
    squares = total = 0
    for s in range(len(segments)):
        start, stop = segments[s, 0], min(end, segments[s, 0] + segments[s, 1])
        for at in range(max(begin, start), stop, _BLOCK):
            n, row = min(_BLOCK, stop - at), at - start
            for plane in range(n_searched):
                g[:], h[:] = 0.0, 0.0
                # Each run of n_searched outputs is dealt to the planes from a hashed start.
                for first in range(0, len(gradients), n_searched):
                    turn = hashing.high_word(hashing.draw(sketch, first)) if first else 0
                    k = first + (plane + turn) % n_searched
                    if k < len(gradients):
                        flip = signed and hashing.draw(sketch, k) & u(1)
                        sign = -1.0 if flip else 1.0
                        for i in range(n):
                            g[i] += sign * gradients[u(k), u(at + i)]
                            h[i] += hessians[u(k), u(at + i)]
                if threshold < EVERYTHING:
                    for i in range(n):
                        kept = in_bag(bag_key, row + i, threshold)
                        g[i], h[i] = (g[i], h[i]) if kept else (0.0, 0.0)
                key = row_key(state, seed, plane)
                low = packed[plane][at : at + n]
                high = packed[plane + n_searched * wide][at : at + n]
                for i in range(n):
                    bits = np.int64(hashing.draw(key, row + i))
                    g_i = _round(g[i] * g_scale, bits, largest)
                    h_i = _round(h[i] * h_scale, bits >> 16, largest)
                    if wide:
                        low[i] = (g_i & 0x7FFF) << 16 | (h_i & 0x7FFF)
                    g_i, h_i = g_i >> shift, h_i >> shift
                    high[i] = g_i << 16 | h_i
                    squares += g_i * g_i
                    total += h_i
    return squares, total
