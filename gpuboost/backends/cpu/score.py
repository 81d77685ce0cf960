"""The best split of each feature."""

from typing import NamedTuple

import numpy as np

from gpuboost.backends.cpu.scales import is_wide, scales
from gpuboost.backends.cpu.tables import feature_at, split_at, u
from gpuboost.backends.layout import of_level
from gpuboost.backends.structs import (
    PACKED_BITS,
    Band,
    Draws,
    Histograms,
    Nodes,
    Packed,
    Score,
    Search,
    Summary,
)
from gpuboost.runtime import hashing
from gpuboost.runtime.hashing import Purpose
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.bits import double_from_bits
from gpuboost.runtime.machine.intrinsics import use_widest_vectors
from gpuboost.runtime.threads import Threads

_TOGETHER = 2048  # candidates scored at once, so that their running sums stay in the cache
_FEW_CANDIDATES = 16  # a feature of so few is scored with its neighbours, even if it is not sampled
_OFFSET, _OFFSET_BITS = 1.5 * 2**52, 0x4338 << 48  # a float whose last place is worth 1
_AGREEMENT, _SIZE, _DIRECTION = range(3)  # the rows of the work array


class _Site(NamedTuple):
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


def score(
    cpu: Threads,
    search: Search,
    histograms: Histograms,
    nodes: Nodes,
    packed: Packed,
    draws: Draws,
    level: int,
    band: Band,
) -> None:
    # Threads share out the features of a symmetric tree, and the nodes of a depthwise one.
    count = band.end - band.begin if nodes.symmetric else 1 << level
    cost = (band.n_candidates * histograms.n_searched * nodes.n_parts << level) / count
    cpu.spread(_score, count, cost, search, histograms.sums, nodes, packed, draws, level, band)


@inline
def _leaf(
    site: _Site, g: float, h: float, g_tail: float, h_tail: float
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
    site: _Site,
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
def _values(
    site: _Site,
    search: Search,
    sums: np.ndarray,
    counts: np.ndarray,
    features: np.ndarray,
    at: int,
    work: np.ndarray,
) -> np.ndarray:
    """The scores of the candidates of `features`, which begin at `at`, then of not splitting."""
    origin = feature_at(features, 0).first_candidate
    n, ordered = feature_at(features, -1).first_candidate - origin, len(sums) > 1
    flat, (_, n_nodes, n_planes, _, width) = sums.reshape(sums.size), sums.shape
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
    site: _Site, sums: np.ndarray, counts: np.ndarray, node: int, plane: int, candidate: int
) -> tuple[int, int]:
    """The sums over all training rows, which the last prefix holds."""
    g = h = 0
    for part in range(max(0, len(sums) - 2), len(sums)):
        if site.level == 0 or counts[part, node]:
            g += sums[part, node, plane, 0, candidate]
            h += sums[part, node, plane, 1, candidate]
    return g, h


@inline
def _gain(site: _Site, sums: np.ndarray, counts: np.ndarray, candidate: int) -> float:
    """The children's gain minus the parent's, on all rows."""
    gain = 0.0
    for node in range(site.first_node, site.end_node):
        for plane in range(sums.shape[2]):
            g, h = _all_rows(site, sums, counts, node, plane, candidate)
            g_all, h_all = _all_rows(site, sums, counts, node, plane, site.totals_at)
            children = (
                _leaf(site, g, h, g, h)[1] + _leaf(site, g_all - g, h_all - h, g_all - g, 0)[1]
            )
            gain += children - _leaf(site, g_all, h_all, g_all, h_all)[1]
    return gain


@inline
def _lighter_child(site: _Site, sums: np.ndarray, counts: np.ndarray, candidate: int) -> int:
    inside = whole = 0
    for plane in range(sums.shape[2]):
        inside += _all_rows(site, sums, counts, site.first_node, plane, candidate)[1]
        whole += _all_rows(site, sums, counts, site.first_node, plane, site.totals_at)[1]
    return min(inside, whole - inside)


@inline
def _closed(splits: np.ndarray, counts: np.ndarray, level: int, node: int) -> bool:
    """Whether a depthwise node is under a leaf, or has too few rows to split."""
    rows = counts[-1, node] + (counts[-2, node] if len(counts) > 1 else 0)
    parent = node & ((1 << (level - 1)) - 1)
    return rows < 2 or split_at(splits, level - 1, parent).feature < 0


@inline
def _allowed(constraints: np.ndarray, splits: np.ndarray, f: int, level: int, node: int) -> bool:
    """Whether one interaction group holds this feature and all those above the node."""
    for word in range(constraints.shape[1]):
        groups = constraints[f, word]
        for above in range(level):
            used = split_at(splits, above, node & ((1 << above) - 1)).feature
            if used >= 0:
                groups &= constraints[used, word]
        if groups:
            return True
    return constraints.shape[1] == 0


@inline
def _sampled(key: np.uint64, f: int, forced: int, threshold: int) -> bool:
    """Column sampling, with one feature always in."""
    return bool(f == forced or hashing.high_word(hashing.draw(key, f)) < threshold)


@inline
def _chance_deviation(summary: np.ndarray) -> float:
    """The size of the square root of a gain that comes from chance alone."""
    g_scale, h_scale = scales(summary, PACKED_BITS)
    squares, mass = summary[Summary.SQUARE_SUM.value], summary[Summary.HESSIAN_SUM.value]
    return np.sqrt(squares * h_scale / mass) / g_scale if mass else 0.0


@inline
def _merit(best: float, unsplit: float, discount: float, cosine: bool) -> float:
    value = unsplit + discount * (best - unsplit)
    if cosine:
        return value
    return np.sqrt(value) if value > 0.0 else -np.sqrt(-value)


@jit
def _score(
    search: Search,
    sums: np.ndarray,
    nodes: Nodes,
    packed: Packed,
    draws: Draws,
    level: int,
    band: Band,
    begin: int,
    end: int,
) -> None:
    use_widest_vectors()
    features, symmetric, tree = search.features, nodes.symmetric, draws.tree[0]
    counts, work = of_level(nodes.counts, nodes.n_parts, level), np.empty((3, _TOGETHER + 1))
    g_scale, h_scale = scales(packed.summary, 2 * PACKED_BITS if is_wide(packed) else PACKED_BITS)
    least_mass = search.min_child_weight if symmetric else 0.0
    in_sample = nodes.n_parts == 1 and not search.cosine
    origin = feature_at(features, band.begin).first_candidate
    noise = search.noise[tree] * _chance_deviation(packed.summary)
    column_key = hashing.draw(hashing.stream(draws.seed, Purpose.COLUMNS, tree), level)
    forced, threshold = hashing.high_word(column_key) % search.n_features, draws.column_threshold
    constrained, winners, scores = search.n_words > 0, search.best, search.scores
    noise_stream = hashing.stream(draws.seed, Purpose.NOISE, tree)
    for number in range(1) if symmetric else range(begin, end):
        end_node = 1 << level if symmetric else number + 1
        site = _Site(
            level,
            number,
            end_node,
            band.n_candidates,
            1.0 / g_scale,
            1.0 / h_scale,
            search.l2,
            least_mass,
            is_wide(packed),
            sums.shape[4],
        )
        first, stop = (
            (band.begin + begin, band.begin + end) if symmetric else (band.begin, band.end)
        )
        search.best[number, first:stop] = -1
        if not symmetric and level and _closed(nodes.splits, counts, level, number):
            continue
        noise_key = hashing.draw(noise_stream, (1 << level) + number)
        while first < stop:
            # The sampled features from `first` to `after` are scored together.
            after, at = first, feature_at(features, first).first_candidate
            while (
                after < stop
                and feature_at(features, after + 1).first_candidate - at <= _TOGETHER
                and (
                    feature_at(features, after).n_bins <= _FEW_CANDIDATES
                    or _sampled(column_key, after, forced, threshold)
                )
            ):
                after += 1
            if after == first:
                first += 1
                continue
            all_values = _values(
                site, search, sums, counts, features[first : after + 1], at - origin, work
            )
            unsplit = all_values[-1]
            for f in range(first, after):
                if not _sampled(column_key, f, forced, threshold):
                    continue
                if constrained and not _allowed(search.constraints, nodes.splits, f, level, number):
                    continue
                start = feature_at(features, f).first_candidate
                best, winner = -np.inf, -1
                for i in range(feature_at(features, f + 1).first_candidate - start):
                    value = all_values[u(start - at + i)]
                    if value > best and value != unsplit:
                        if not symmetric:
                            mass = _lighter_child(site, sums, counts, start - origin + i)
                            if mass == 0 or mass * site.h_resolution < search.min_child_weight:
                                continue
                        best, winner = value, i
                if winner < 0:
                    continue
                merit = _merit(best, unsplit, search.discounts[f], search.cosine)
                if noise:
                    merit += noise * hashing.normal(hashing.draw(noise_key, f))
                gain = (
                    best - unsplit
                    if in_sample
                    else _gain(site, sums, counts, start - origin + winner)
                )
                winners[number, f, 0] = winner
                scores[number, f, 0, Score.VALUE.value] = best
                scores[number, f, 0, Score.MERIT.value] = merit
                scores[number, f, 0, Score.GAIN.value] = gain
            first = after
