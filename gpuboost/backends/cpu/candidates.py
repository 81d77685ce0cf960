"""What the candidate splits of a site are worth, from the sums that `scan` leaves."""

from typing import NamedTuple

import numpy as np

from gpuboost.backends.cpu.tables import feature_at, u
from gpuboost.backends.structs import Search
from gpuboost.runtime.jit import inline
from gpuboost.runtime.machine.bits import double_from_bits
from gpuboost.runtime.machine.intrinsics import use_widest_vectors

_OFFSET, _OFFSET_BITS = 1.5 * 2**52, 0x4338 << 48  # a float whose last place is worth 1
_AGREEMENT, _SIZE, _DIRECTION = range(3)  # the rows of the work array


class Site(NamedTuple):
    level: int
    first_node: int
    end_node: int
    totals_at: int
    g_resolution: float
    h_resolution: float
    l2: float
    least_mass: float  # the hessian under which a leaf gets no value
    wide: bool
    width: int  # of the sums


@inline
def _leaf(
    site: Site, g: float, h: float, g_tail: float, h_tail: float
) -> tuple[float, float, float]:
    """A leaf's value w from the body, with w * G and w * w * H of the tail."""
    mass = h * site.h_resolution
    w = g * site.g_resolution / (mass + site.l2)
    w = w if (mass >= site.least_mass) & (mass + site.l2 > 0.0) else 0.0
    return w, w * (g_tail * site.g_resolution), w * w * (h_tail * site.h_resolution)


@inline
def _sides(inside: int, whole: int, small: bool) -> tuple[float, float]:
    """A sum and the rest, as floats. AVX2 cannot convert an int64, unless it is `small`."""
    if small:
        real = double_from_bits(inside + _OFFSET_BITS) - _OFFSET
        return real, np.float64(whole) - real
    return np.float64(inside), np.float64(whole - inside)


@inline
def _add_terms(
    site: Site,
    sums: np.ndarray,
    body: int,
    tail: int,
    n: int,
    at: int,
    work: np.ndarray,
    flags: tuple[bool, bool, bool],
) -> None:
    """Add one node's terms for candidates `at..at + n`, and at index `n` for not splitting.

    `body` and `tail` are the places of their first gradients in the flat `sums`.
    """
    use_widest_vectors()
    sized, monotone, small = flags
    width = site.width
    g_at, h_at, g_tail_at, h_tail_at = u(body), u(body + width), u(tail), u(tail + width)
    totals = u(site.totals_at - at)
    g_all, h_all = sums[g_at + totals], sums[h_at + totals]
    g_all_tail, h_all_tail = sums[g_tail_at + totals], sums[h_tail_at + totals]
    _, whole_agreement, whole_size = _leaf(site, g_all, h_all, g_all_tail, h_all_tail)
    work[_AGREEMENT, n] += whole_agreement
    work[_SIZE, n] += whole_size
    for i in range(u(n)):
        g, g_out = _sides(sums[g_at + i], g_all, small)
        h, h_out = _sides(sums[h_at + i], h_all, small)
        g_tail, g_tail_out = _sides(sums[g_tail_at + i], g_all_tail, small)
        h_tail, h_tail_out = _sides(sums[h_tail_at + i], h_all_tail, small)
        w_in, agreement_in, size_in = _leaf(site, g, h, g_tail, h_tail)
        w_out, agreement_out, size_out = _leaf(site, g_out, h_out, g_tail_out, h_tail_out)
        pooled = monotone and work[_DIRECTION, i] * (w_out - w_in) < 0.0
        work[_AGREEMENT, i] += whole_agreement if pooled else agreement_in + agreement_out
        if sized:
            work[_SIZE, i] += whole_size if pooled else size_in + size_out


@inline
def candidate_values(
    site: Site,
    search: Search,
    sums: np.ndarray,
    counts: np.ndarray,
    features: np.ndarray,
    at: int,
    work: np.ndarray,
) -> np.ndarray:
    """The scores of the candidates of `features`, which begin at `at`, then of not splitting."""
    origin = feature_at(features, 0).first_candidate
    n = feature_at(features, -1).first_candidate - origin
    ordered = len(sums) > 1
    flat = sums.reshape(sums.size)
    _, n_nodes, n_planes, _, width = sums.shape
    agreement, size = work[_AGREEMENT][: n + 1], work[_SIZE]
    for i in range(n + 1):
        agreement[i] = size[i] = 0.0
    if search.constrained_outputs:
        for f in range(len(features) - 1):
            feature = feature_at(features, f)
            for i in range(feature.first_candidate, feature_at(features, f + 1).first_candidate):
                work[_DIRECTION, i - origin] = feature.direction
    for body_part in range(0, len(sums), 2):
        tail_part = body_part + 1 if ordered else body_part
        for node in range(site.first_node, site.end_node):
            if site.level and not (counts[body_part, node] and counts[tail_part, node]):
                continue
            for plane in range(n_planes):
                body = ((body_part * n_nodes + node) * n_planes + plane) * 2 * width + at
                tail = body + (tail_part - body_part) * n_nodes * n_planes * 2 * width
                monotone = plane < search.constrained_outputs
                # With constant flags, each loop is compiled to do no more than it must.
                if monotone or site.wide:
                    _add_terms(site, flat, body, tail, n, at, work, (True, monotone, False))
                elif ordered or search.cosine:
                    _add_terms(site, flat, body, tail, n, at, work, (True, False, True))
                else:
                    _add_terms(site, flat, body, body, n, at, work, (False, False, True))
    if search.cosine:
        for i in range(n + 1):
            agreement[i] = agreement[i] / np.sqrt(size[i]) if size[i] > 0.0 else 0.0
    elif ordered:
        for i in range(n + 1):
            agreement[i] = 2.0 * agreement[i] - size[i]
    return agreement


@inline
def _all_rows(
    site: Site, sums: np.ndarray, counts: np.ndarray, node: int, plane: int, candidate: int
) -> tuple[int, int]:
    """The sums over all training rows, which the last prefix holds."""
    g = h = 0
    for part in range(max(0, len(sums) - 2), len(sums)):
        if site.level == 0 or counts[part, node]:
            g += sums[part, node, plane, 0, candidate]
            h += sums[part, node, plane, 1, candidate]
    return g, h


@inline
def split_gain(site: Site, sums: np.ndarray, counts: np.ndarray, candidate: int) -> float:
    """The children's gain minus the parent's, on all rows."""
    gain = 0.0
    for node in range(site.first_node, site.end_node):
        for plane in range(sums.shape[2]):
            g, h = _all_rows(site, sums, counts, node, plane, candidate)
            g_all, h_all = _all_rows(site, sums, counts, node, plane, site.totals_at)
            inside = _leaf(site, g, h, g, h)[1]
            outside = _leaf(site, g_all - g, h_all - h, g_all - g, 0)[1]
            gain += inside + outside - _leaf(site, g_all, h_all, g_all, h_all)[1]
    return gain


@inline
def lighter_child(site: Site, sums: np.ndarray, counts: np.ndarray, candidate: int) -> int:
    inside = whole = 0
    for plane in range(sums.shape[2]):
        inside += _all_rows(site, sums, counts, site.first_node, plane, candidate)[1]
        whole += _all_rows(site, sums, counts, site.first_node, plane, site.totals_at)[1]
    return min(inside, whole - inside)
