"""These functions score a split group's candidate splits, from the sums that `scan` leaves."""

from typing import NamedTuple

import numpy as np

from gpuboost.backends.cpu.tables import feature_at, u
from gpuboost.backends.structs import SplitSearch
from gpuboost.runtime.jit import inline
from gpuboost.runtime.machine.bits import double_from_bits
from gpuboost.runtime.machine.intrinsics import use_widest_vectors

_OFFSET, _OFFSET_BITS = 1.5 * 2**52, 0x4338 << 48  # a float whose last place is worth 1
_AGREEMENT, _SIZE, _DIRECTION = range(3)  # the rows of the work array


class SplitGroup(NamedTuple):
    """The nodes that take one split, and the rules by which their candidates are valued."""

    tree_level: int  # of a symmetric tree, whose counts say which nodes are empty; else 0
    first_buffer: int  # of `Histograms.sums`
    end_buffer: int
    totals_at: int
    g_resolution: float
    h_resolution: float
    l1: float
    l2: float
    least_mass: float  # the hessian under which a leaf of a symmetric tree gets no value
    least_rows: float  # the same in rows, which are taken from its fraction of the node's hessian
    n_total_rows: int
    has_30_bits: bool
    width: int  # of the sums


class _Sums(NamedTuple):
    """Of one side of a candidate, in the units of the histograms."""

    g: float
    h: float


@inline
def _leaf(
    group: SplitGroup, least_mass: float, body: _Sums, tail: _Sums, penalised: bool, ordered: bool
) -> tuple[float, float, float]:
    """A leaf's value w from the body, with w * G and w * w * H of the tail."""
    pull, mass = body.g * group.g_resolution, body.h * group.h_resolution
    if penalised:
        pull -= max(-group.l1, min(group.l1, pull))
    w = pull / (mass + group.l2)
    w = w if (mass >= least_mass) & (mass + group.l2 > 0.0) else 0.0
    tail_pull = tail.g * group.g_resolution if ordered else pull
    return w, w * tail_pull, w * w * (tail.h * group.h_resolution)


@inline
def _least_fraction(group: SplitGroup, counts: np.ndarray, buffer: int) -> float:
    """Return the fraction of a node's hessian that stands for `least_rows`."""
    if not group.least_rows:
        return 0.0
    rows = group.n_total_rows
    if group.tree_level:
        rows = counts[-1, buffer] + (counts[-2, buffer] if len(counts) > 1 else 0)
    return group.least_rows / max(1, rows)


@inline
def _least_mass(group: SplitGroup, fraction: float, h_all: float) -> float:
    return max(group.least_mass, fraction * (h_all * group.h_resolution))


@inline
def _sides(inside: int, whole: int, small: bool) -> tuple[float, float]:
    """A sum and the rest, as floats. AVX2 cannot convert an int64, unless it is `small`."""
    if small:
        real = double_from_bits(inside + _OFFSET_BITS) - _OFFSET
        return real, np.float64(whole) - real
    return np.float64(inside), np.float64(whole - inside)


@inline
def _add_terms(
    group: SplitGroup,
    sums: np.ndarray,
    places: tuple[int, int],
    fraction: float,
    n: int,
    at: int,
    work: np.ndarray,
    flags: tuple[bool, bool, bool, bool],
) -> None:
    """Add one node's terms for candidates `at..at + n`, and at index `n` for not splitting.

    `places` are those of the first gradients of its body and its tail, in the flat `sums`.
    """
    use_widest_vectors()
    sized, monotone, usual, ordered = flags  # usual: 15-bit gradients and no L1 penalty
    (body, tail), width = places, group.width
    g_at, h_at, g_tail_at, h_tail_at = u(body), u(body + width), u(tail), u(tail + width)
    totals = u(group.totals_at - at)
    g_all, h_all = sums[g_at + totals], sums[h_at + totals]
    g_all_tail, h_all_tail = sums[g_tail_at + totals], sums[h_tail_at + totals]
    least = _least_mass(group, fraction, h_all)
    whole = _Sums(float(g_all), float(h_all))
    whole_tail = _Sums(float(g_all_tail), float(h_all_tail))
    _, whole_agreement, whole_size = _leaf(group, least, whole, whole_tail, not usual, ordered)
    work[_AGREEMENT, n] += whole_agreement
    work[_SIZE, n] += whole_size
    for i in range(u(n)):
        g, g_out = _sides(sums[g_at + i], g_all, usual)
        h, h_out = _sides(sums[h_at + i], h_all, usual)
        g_tail, g_tail_out = _sides(sums[g_tail_at + i], g_all_tail, usual)
        h_tail, h_tail_out = _sides(sums[h_tail_at + i], h_all_tail, usual)
        w_in, agreement_in, size_in = _leaf(
            group, least, _Sums(g, h), _Sums(g_tail, h_tail), not usual, ordered
        )
        w_out, agreement_out, size_out = _leaf(
            group, least, _Sums(g_out, h_out), _Sums(g_tail_out, h_tail_out), not usual, ordered
        )
        pooled = monotone and work[_DIRECTION, i] * (w_out - w_in) < 0.0
        work[_AGREEMENT, i] += whole_agreement if pooled else agreement_in + agreement_out
        if sized:
            work[_SIZE, i] += whole_size if pooled else size_in + size_out


@inline
def candidate_values(
    group: SplitGroup,
    search: SplitSearch,
    sums: np.ndarray,
    counts: np.ndarray,
    features: np.ndarray,
    at: int,
    work: np.ndarray,
) -> np.ndarray:
    """Return the score of each candidate split of `features`, and then the score of not splitting.

    The candidates begin at `at` in the last axis of `sums`, which is `Histograms.sums`.
    """
    origin = feature_at(features, 0).first_candidate
    n = feature_at(features, -1).first_candidate - origin
    ordered = len(sums) > 1
    flat = sums.reshape(sums.size)
    _, n_buffers, n_channels, _, width = sums.shape
    agreement, size = work[_AGREEMENT][: n + 1], work[_SIZE]
    for i in range(n + 1):
        agreement[i] = 0.0
    for i in range(n + 1 if ordered or search.cosine else 0):
        size[i] = 0.0
    if search.constrained_outputs:
        for f in range(len(features) - 1):
            feature = feature_at(features, f)
            for i in range(feature.first_candidate, feature_at(features, f + 1).first_candidate):
                work[_DIRECTION, i - origin] = feature.direction
    for body_segment in range(0, len(sums), 2):
        tail_segment = body_segment + 1 if ordered else body_segment
        for buffer in range(group.first_buffer, group.end_buffer):
            if group.tree_level and not (
                counts[body_segment, buffer] and counts[tail_segment, buffer]
            ):
                continue
            fraction = _least_fraction(group, counts, buffer)
            for channel in range(n_channels):
                body = ((body_segment * n_buffers + buffer) * n_channels + channel) * 2 * width + at
                to_tail = (tail_segment - body_segment) * n_buffers * n_channels * 2 * width
                both = body, body + to_tail
                monotone = channel < search.constrained_outputs
                # With constant flags, each loop is compiled to do no more than it must.
                if monotone or group.has_30_bits or group.l1:
                    flags = True, monotone, False, ordered
                    _add_terms(group, flat, both, fraction, n, at, work, flags)
                elif ordered or search.cosine:
                    _add_terms(group, flat, both, fraction, n, at, work, (True, False, True, True))
                else:
                    _add_terms(
                        group, flat, both, fraction, n, at, work, (False, False, True, False)
                    )
    if search.cosine:
        for i in range(n + 1):
            agreement[i] = agreement[i] / np.sqrt(size[i]) if size[i] > 0.0 else 0.0
    elif ordered:
        for i in range(n + 1):
            agreement[i] = 2.0 * agreement[i] - size[i]
    return agreement


@inline
def _all_rows(
    group: SplitGroup,
    sums: np.ndarray,
    counts: np.ndarray,
    buffer: int,
    channel: int,
    candidate: int,
) -> tuple[int, int]:
    """The sums over all training rows, which the last prefix holds."""
    g = h = 0
    for segment in range(max(0, len(sums) - 2), len(sums)):
        if group.tree_level == 0 or counts[segment, buffer]:
            g += sums[segment, buffer, channel, 0, candidate]
            h += sums[segment, buffer, channel, 1, candidate]
    return g, h


@inline
def _gain(group: SplitGroup, least_mass: float, g: int, h: int) -> float:
    sums = _Sums(float(g), float(h))
    return _leaf(group, least_mass, sums, sums, True, False)[1]


@inline
def split_gain(group: SplitGroup, sums: np.ndarray, counts: np.ndarray, candidate: int) -> float:
    """Return the children's gain minus the parent's, on all training rows."""
    gain = 0.0
    for buffer in range(group.first_buffer, group.end_buffer):
        fraction = _least_fraction(group, counts, buffer)
        for channel in range(sums.shape[2]):
            g, h = _all_rows(group, sums, counts, buffer, channel, candidate)
            g_all, h_all = _all_rows(group, sums, counts, buffer, channel, group.totals_at)
            least = _least_mass(group, fraction, h_all)
            children = _gain(group, least, g, h) + _gain(group, least, g_all - g, h_all - h)
            gain += children - _gain(group, least, g_all, h_all)
    return gain


@inline
def total_mass(sums: np.ndarray, buffer: int, candidate: int) -> int:
    """Return the hessians inside a candidate's range, over all channels and training rows."""
    mass = 0
    for segment in range(max(0, len(sums) - 2), len(sums)):
        for channel in range(sums.shape[2]):
            mass += sums[segment, buffer, channel, 1, candidate]
    return mass


@inline
def candidate_masses(sums: np.ndarray, buffer: int, at: int, work: np.ndarray) -> np.ndarray:
    """Return `total_mass` for as many candidates from `at` on as `work` has room for."""
    if len(sums) == 1 and sums.shape[2] == 1:
        return sums[0, buffer, 0, 1][at:]
    work[:] = 0
    for segment in range(max(0, len(sums) - 2), len(sums)):
        for channel in range(sums.shape[2]):
            masses = sums[segment, buffer, channel, 1][at:]
            for i in range(len(work)):
                work[i] += masses[i]
    return work
