"""Gradients and hessians as packed 16-bit integers, rounded at random so that sums are unbiased."""

import numpy as np

from gpuboost.backends.cpu.scales import bag_of, fixed, in_bag, needs_30_bits, row_key, scales
from gpuboost.backends.cpu.tables import model_at, u
from gpuboost.backends.structs import (
    EVERYTHING,
    GRADIENT_BITS,
    Draws,
    FixedPointGradients,
    Gradients,
    Models,
    Summary,
)
from gpuboost.runtime import hashing
from gpuboost.runtime.float32 import ONE, ZERO, f32
from gpuboost.runtime.hashing import Purpose
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.concurrency import atomic_add
from gpuboost.runtime.machine.intrinsics import use_widest_vectors
from gpuboost.runtime.threads import Threads

_CHUNK = 512
_SQUARE_SUM, _HESSIAN_SUM = int(Summary.SQUARE_SUM), int(Summary.HESSIAN_SUM)


def quantize(
    cpu: Threads, models: Models, gradients: Gradients, quantized: FixedPointGradients, draws: Draws
) -> None:
    cost = 2 * quantized.n_searched + models.n_outputs / 2
    cpu.spread(_quantize, quantized.n_positions, cost, models, gradients, quantized, draws)


@inline
def _round_randomly(value: f32, scale: float, bits: int, largest: int) -> int:
    rounded = (fixed(value, scale * 65536.0) + (bits & 0xFFFF)) >> 16
    return max(-largest, min(largest, int(rounded)))


@inline
def _sketch(
    gradients: Gradients,
    quantized: FixedPointGradients,
    key: np.uint64,
    channel: int,
    at: int,
    g: np.ndarray,
    h: np.ndarray,
) -> None:
    """One channel's sums, from position `at` on. Each block of `n_searched` outputs is dealt to the
    channels from a hashed start."""
    all_g, all_h = gradients.g, gradients.h
    n_searched = quantized.n_searched
    for i in range(len(g)):
        g[i] = h[i] = ZERO
    for first in range(0, len(all_g), n_searched):
        turn = hashing.high_word(hashing.draw(key, first)) if first else 0
        k = first + (channel + turn) % n_searched
        if k < len(all_g):
            sign = -ONE if quantized.signed_sketch and hashing.draw(key, k) & u(1) else ONE
            for i in range(len(g)):
                g[i] += sign * all_g[u(k), u(at + i)]
                h[i] += all_h[u(k), u(at + i)]


@jit
def _quantize(
    models: Models,
    gradients: Gradients,
    quantized: FixedPointGradients,
    draws: Draws,
    begin: int,
    end: int,
) -> None:
    use_widest_vectors()
    has_30_bits = needs_30_bits(quantized)
    shift = GRADIENT_BITS if has_30_bits else 0
    g_scale, h_scale = scales(quantized.summary, GRADIENT_BITS + shift)
    largest = (1 << (GRADIENT_BITS + shift)) - 1
    sketch_key = hashing.stream(draws.seed, Purpose.SKETCH, draws.tree[0])
    bag = bag_of(draws)
    g, h = np.empty(_CHUNK, f32), np.empty(_CHUNK, f32)
    g_fixed, h_fixed = np.empty(_CHUNK, np.int32), np.empty(_CHUNK, np.int32)
    squares = total = 0
    for m in range(models.n_prefixes):
        model = model_at(models.table, m)
        stop = min(end, model.start + model.length)
        for at in range(max(begin, model.start), stop, _CHUNK):
            n = min(_CHUNK, stop - at)
            row = at - model.start
            for channel in range(quantized.n_searched):
                _sketch(gradients, quantized, sketch_key, channel, at, g[:n], h[:n])
                if draws.row_threshold < EVERYTHING:
                    for i in range(n):
                        g[i], h[i] = (g[i], h[i]) if in_bag(bag, row + i) else (ZERO, ZERO)
                key, position = row_key(draws, channel), draws.first_row + row
                for i in range(n):
                    bits = int(np.int64(hashing.draw(key, position + i)))
                    g_fixed[i] = _round_randomly(g[i], g_scale, bits, largest)
                    h_fixed[i] = _round_randomly(h[i], h_scale, bits >> 16, largest)
                leading = quantized.values[channel][at:]
                if has_30_bits:
                    for i in range(n):
                        leading[i] = (g_fixed[i] & 0x7FFF) << 16 | (h_fixed[i] & 0x7FFF)
                    leading = quantized.values[channel + quantized.n_searched][at:]
                for i in range(n):
                    g_upper, h_upper = g_fixed[i] >> shift, h_fixed[i] >> shift
                    leading[i] = g_upper << 16 | h_upper
                    squares += g_upper * g_upper
                    total += h_upper
    atomic_add(quantized.summary, _SQUARE_SUM, squares)
    atomic_add(quantized.summary, _HESSIAN_SUM, total)
