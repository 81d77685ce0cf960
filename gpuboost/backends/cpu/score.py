"""The best split of each feature."""

import numpy as np

from gpuboost.backends.cpu.candidates import Site, candidate_values, lighter_child, split_gain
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
from gpuboost.runtime.machine.intrinsics import use_widest_vectors
from gpuboost.runtime.threads import Threads

_TOGETHER = 2048  # candidates scored at once, so that their running sums stay in the cache
_FEW_CANDIDATES = 16  # a feature of so few is scored with its neighbours, even if it is not sampled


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
    features = search.features
    symmetric = nodes.symmetric
    tree = draws.tree[0]
    counts = of_level(nodes.counts, nodes.n_parts, level)
    work = np.empty((3, _TOGETHER + 1))
    g_scale, h_scale = scales(packed.summary, 2 * PACKED_BITS if is_wide(packed) else PACKED_BITS)
    least_mass = search.min_child_weight if symmetric else 0.0
    in_sample = nodes.n_parts == 1 and not search.cosine
    origin = feature_at(features, band.begin).first_candidate
    noise = search.noise[tree] * _chance_deviation(packed.summary)
    column_key = hashing.draw(hashing.stream(draws.seed, Purpose.COLUMNS, tree), level)
    forced = hashing.high_word(column_key) % search.n_features
    threshold = draws.column_threshold
    constrained = search.n_words > 0
    winners, scores = search.best, search.scores
    noise_stream = hashing.stream(draws.seed, Purpose.NOISE, tree)
    sites = range(1) if symmetric else range(begin, end)
    for number in sites:
        site = Site(
            level=level,
            first_node=number,
            end_node=1 << level if symmetric else number + 1,
            totals_at=band.n_candidates,
            g_resolution=1.0 / g_scale,
            h_resolution=1.0 / h_scale,
            l2=search.l2,
            least_mass=least_mass,
            wide=is_wide(packed),
            width=sums.shape[4],
        )
        first = band.begin + begin if symmetric else band.begin
        stop = band.begin + end if symmetric else band.end
        search.best[number, first:stop] = -1
        if not symmetric and level and _closed(nodes.splits, counts, level, number):
            continue
        noise_key = hashing.draw(noise_stream, (1 << level) + number)
        while first < stop:
            # The sampled features from `first` to `after` are scored together.
            after = first
            at = feature_at(features, first).first_candidate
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
            together = features[first : after + 1]
            all_values = candidate_values(site, search, sums, counts, together, at - origin, work)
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
                            mass = lighter_child(site, sums, counts, start - origin + i)
                            if mass == 0 or mass * site.h_resolution < search.min_child_weight:
                                continue
                        best, winner = value, i
                if winner < 0:
                    continue
                merit = _merit(best, unsplit, search.discounts[f], search.cosine)
                if noise:
                    merit += noise * hashing.normal(hashing.draw(noise_key, f))
                candidate = start - origin + winner
                gain = best - unsplit if in_sample else split_gain(site, sums, counts, candidate)
                winners[number, f, 0] = winner
                scores[number, f, 0, Score.VALUE.value] = best
                scores[number, f, 0, Score.MERIT.value] = merit
                scores[number, f, 0, Score.GAIN.value] = gain
            first = after
