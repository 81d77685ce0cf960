"""These functions find the best split of each feature, and choose among those."""

from typing import NamedTuple

import numpy as np

from gpuboost.backends.cpu.candidates import (
    SplitGroup,
    candidate_masses,
    candidate_values,
    split_gain,
    total_mass,
)
from gpuboost.backends.cpu.ranges import feature_ranges
from gpuboost.backends.cpu.scales import needs_30_bits, scales
from gpuboost.backends.cpu.tables import as_int64, feature_at, node_at, split_at, split_at_depth
from gpuboost.backends.frontier import Frontier, NodeBatch, batch_nodes, count_rows
from gpuboost.backends.layout import at_depth
from gpuboost.backends.structs import (
    GRADIENT_BITS,
    Draws,
    FeatureBatch,
    FixedPointGradients,
    Histograms,
    Nodes,
    Score,
    SplitKind,
    SplitSearch,
    Summary,
)
from gpuboost.runtime import hashing
from gpuboost.runtime.hashing import Purpose
from gpuboost.runtime.jit import inline, jit, subroutine
from gpuboost.runtime.machine.bits import double_bits
from gpuboost.runtime.machine.intrinsics import use_widest_vectors
from gpuboost.runtime.tape import in_python
from gpuboost.runtime.threads import Threads

_TOGETHER = 2048  # candidates scored at once, so that their running sums stay in the cache
_FEW_CANDIDATES = 16  # a feature of so few is scored with its neighbours, even if it is not sampled
_ALL_BUT_SIGN = (1 << 63) - 1
_BARRED = -(1 << 63)  # the key of a candidate that may not win


class Searched(NamedTuple):
    """A level of a symmetric tree, or one node of any other."""

    group: int  # its place in `SplitSearch.best`
    node: int  # for a tree level, its first
    depth: int
    buffer: int  # of `Histograms.sums`; for a tree level, the first
    n_rows: int


def score(
    cpu: Threads,
    search: SplitSearch,
    histograms: Histograms,
    nodes: Nodes,
    frontier: Frontier,
    quantized: FixedPointGradients,
    draws: Draws,
    node_batch: NodeBatch,
    batch: FeatureBatch,
) -> None:
    """Find each feature's best split. Each thread takes a range of features."""
    cost = histograms.n_searched * nodes.n_segments  # of a candidate, in one node
    arguments = search, histograms.sums, nodes, quantized, draws, batch

    @in_python
    def score_nodes() -> None:
        first, end = map(int, batch_nodes(nodes, node_batch))
        pieces = feature_ranges(cpu, histograms, batch, cost * (end - first))
        cpu.each(_score_nodes, [(*arguments, frontier, node_batch, *piece) for piece in pieces])

    if nodes.symmetric:
        pieces = feature_ranges(cpu, histograms, batch, cost * 2**node_batch.wave)
        cpu.each(_score_symmetric, [(*arguments, node_batch.wave, *piece) for piece in pieces])
    else:
        score_nodes()


@jit
def _score_symmetric(
    search: SplitSearch,
    sums: np.ndarray,
    nodes: Nodes,
    quantized: FixedPointGradients,
    draws: Draws,
    batch: FeatureBatch,
    tree_level: int,
    begin: int,
    end: int,
) -> None:
    searched = Searched(0, (1 << tree_level) - 1, tree_level, 0, nodes.n_total_rows)
    score_group(search, sums, nodes, quantized, draws, batch, searched, (begin, end))


@jit
def _score_nodes(
    search: SplitSearch,
    sums: np.ndarray,
    nodes: Nodes,
    quantized: FixedPointGradients,
    draws: Draws,
    batch: FeatureBatch,
    frontier: Frontier,
    node_batch: NodeBatch,
    begin: int,
    end: int,
) -> None:
    first, last = batch_nodes(nodes, node_batch)
    for node in range(first, last):
        searched = searched_node(nodes, frontier, node, node - first)
        score_group(search, sums, nodes, quantized, draws, batch, searched, (begin, end))


@inline
def searched_node(nodes: Nodes, frontier: Frontier, node: int, group: int) -> Searched:
    """Describe one node of a depthwise or leaf-wise tree for `score_group`."""
    found, n_rows = node_at(frontier.table, node), count_rows(nodes, frontier, node)
    return Searched(group, node, as_int64(found.depth), as_int64(found.buffer), n_rows)


@inline
def _allowed(constraints: np.ndarray, nodes: Nodes, f: int, searched: Searched) -> bool:
    """Whether one interaction group holds this feature and all those above the node."""
    for word in range(constraints.shape[1]):
        interactions, node = constraints[f, word], searched.node
        for tree_level in range(searched.depth):
            if nodes.symmetric:
                used = split_at_depth(nodes.splits, tree_level).feature
            else:
                used = split_at(nodes.splits, (node - 1) >> 1).feature
                node = nodes.split_nodes[(node - 1) >> 1]
            if used >= 0:
                interactions &= constraints[used, word]
        if interactions:
            return True
    return False


class _Sample(NamedTuple):
    """The features that a tree, or one depth of it, may split on. One is always among them."""

    key: np.uint64
    threshold: int
    forced: int


@inline
def _holds(sample: _Sample, f: int) -> bool:
    drawn = hashing.high_word(hashing.draw(sample.key, f))
    return bool((f == sample.forced) | (drawn < sample.threshold))


@inline
def _samples(draws: Draws, n_features: int, depth: int) -> tuple[_Sample, _Sample]:
    """Return the tree's sample and the depth's. A feature must be in both."""
    key = hashing.stream(draws.seed, Purpose.TREE_COLUMNS, draws.tree[0])
    of_tree = _Sample(key, draws.tree_column_threshold, hashing.high_word(key) % n_features)
    key = hashing.draw(hashing.stream(draws.seed, Purpose.COLUMNS, draws.tree[0]), depth)
    forced = hashing.high_word(key) % n_features
    if not _holds(of_tree, forced):
        forced = of_tree.forced
    return of_tree, _Sample(key, draws.depth_column_threshold, forced)


@inline
def _sampled(samples: tuple[_Sample, _Sample], f: int) -> bool:
    return _holds(samples[0], f) & _holds(samples[1], f)


@inline
def _chance_deviation(summary: np.ndarray) -> float:
    """The size of the square root of a gain that comes from chance alone."""
    g_scale, h_scale = scales(summary, GRADIENT_BITS)
    squares, mass = summary[Summary.SQUARE_SUM.value], summary[Summary.HESSIAN_SUM.value]
    return np.sqrt(squares * h_scale / mass) / g_scale if mass else 0.0


@inline
def _adjusted_score(best: float, unsplit: float, multiplier: float, cosine: bool) -> float:
    value = unsplit + multiplier * (best - unsplit)
    if cosine:
        return value
    return np.sqrt(value) if value > 0.0 else -np.sqrt(-value)


@inline
def _least_child(search: SplitSearch, whole: int, n_rows: int, h_scale: float) -> int:
    """Return the least sum of hessians in a child, of a node that has the sum `whole`."""
    least = search.min_child_weight * h_scale
    if search.min_samples_leaf > 1:
        least = max(least, (search.min_samples_leaf - 0.5) / n_rows * whole)
    return max(1, int(np.ceil(min(least, 2.0**62))))


@inline
def _fill_keys(
    values: np.ndarray, masses: np.ndarray, least: int, most: int, keys: np.ndarray
) -> None:
    """Write integers in the order of the values, of which the last is that of not splitting.

    Unlike the largest float, the largest integer is found with vectors. A candidate is barred if
    its first child's hessians, in `masses`, are not from `least` to `most`.
    """
    use_widest_vectors()
    unsplit = values[-1]
    for i in range(len(keys)):
        bits = double_bits(values[i] + 0.0)  # which turns -0 into 0
        is_valid = (values[i] > -np.inf) & (values[i] != unsplit)
        is_valid &= (least <= masses[i]) & (masses[i] <= most)
        keys[i] = bits ^ ((bits >> 63) & _ALL_BUT_SIGN) if is_valid else _BARRED


@inline
def _winner(keys: np.ndarray) -> int:
    """Return the place of the first of the largest keys, or -1 if all are barred."""
    largest = _BARRED
    for i in range(len(keys)):
        largest = max(largest, keys[i])
    if largest == _BARRED:
        return -1
    winner = len(keys)
    for i in range(len(keys)):
        winner = min(winner, i if keys[i] == largest else len(keys))
    return winner


@subroutine
def score_group(
    search: SplitSearch,
    sums: np.ndarray,
    nodes: Nodes,
    quantized: FixedPointGradients,
    draws: Draws,
    batch: FeatureBatch,
    searched: Searched,
    own: tuple[int, int],
) -> None:
    """Find one split group's best split on each feature in the range `own` of the batch."""
    use_widest_vectors()
    features, symmetric = search.features, nodes.symmetric
    winners, scores = search.best[searched.group], search.scores[searched.group]
    first, stop = batch.begin + own[0], batch.begin + own[1]
    for f in range(first, stop):
        winners[f, 0] = -1
    if searched.buffer < 0:
        return
    tree_level = searched.depth if symmetric else 0
    counts = at_depth(nodes.counts, nodes.n_segments, tree_level)
    has_30_bits = needs_30_bits(quantized)
    g_scale, h_scale = scales(quantized.summary, GRADIENT_BITS * (2 if has_30_bits else 1))
    counts_rows = symmetric and search.min_samples_leaf > 1
    group = SplitGroup(
        tree_level=tree_level,
        first_buffer=searched.buffer,
        end_buffer=searched.buffer + (1 << tree_level),
        totals_at=batch.n_candidates,
        g_resolution=1.0 / g_scale,
        h_resolution=1.0 / h_scale,
        l1=search.l1,
        l2=search.l2,
        least_mass=search.min_child_weight if symmetric else 0.0,
        least_rows=search.min_samples_leaf - 0.5 if counts_rows else 0.0,
        n_total_rows=nodes.n_total_rows,
        has_30_bits=has_30_bits,
        width=sums.shape[4],
    )
    least, most = _BARRED, _ALL_BUT_SIGN
    if not symmetric:
        whole = total_mass(sums, searched.buffer, batch.n_candidates)
        least = _least_child(search, whole, searched.n_rows, h_scale)
        most = whole - least
    if least > most:
        return
    work, integers = np.empty((3, _TOGETHER + 1)), np.empty((2, _TOGETHER), np.int64)
    in_sample = nodes.n_segments == 1 and not search.cosine
    origin = feature_at(features, batch.begin).first_candidate
    samples = _samples(draws, search.n_features, searched.depth)
    tree = draws.tree[0]
    noise = search.noise[tree] * _chance_deviation(quantized.summary)
    noise_key = hashing.draw(hashing.stream(draws.seed, Purpose.NOISE, tree), searched.node + 1)
    while first < stop:
        # The sampled features from `first` to `after` are scored together.
        after = first
        at = feature_at(features, first).first_candidate
        while (
            after < stop
            and feature_at(features, after + 1).first_candidate - at <= _TOGETHER
            and (feature_at(features, after).n_bins <= _FEW_CANDIDATES or _sampled(samples, after))
        ):
            after += 1
        if after == first:
            first += 1
            continue
        together = features[first : after + 1]
        values = candidate_values(group, search, sums, counts, together, at - origin, work)
        unsplit, keys = values[-1], integers[0][: len(values) - 1]
        masses = sums[0, 0, 0, 1]  # any will do for a symmetric tree, which has no bounds
        if not symmetric:
            masses = candidate_masses(sums, searched.buffer, at - origin, integers[1][: len(keys)])
        _fill_keys(values, masses, least, most, keys)
        for f in range(first, after):
            start = feature_at(features, f).first_candidate
            winner = _winner(keys[start - at : feature_at(features, f + 1).first_candidate - at])
            if winner < 0 or not _sampled(samples, f):
                continue
            if search.n_words and not _allowed(search.constraints, nodes, f, searched):
                continue
            best = values[start - at + winner]
            adjusted = _adjusted_score(best, unsplit, search.gain_multipliers[f], search.cosine)
            if noise:
                adjusted += noise * hashing.normal(hashing.draw(noise_key, f))
            candidate = start - origin + winner
            gain = best - unsplit if in_sample else split_gain(group, sums, counts, candidate)
            winners[f, 0] = winner
            scores[f, 0, Score.VALUE.value] = best
            scores[f, 0, Score.ADJUSTED.value] = adjusted
            scores[f, 0, Score.GAIN.value] = gain
        first = after


@inline
def choose(search: SplitSearch, group: int) -> tuple[int, int, int, float]:
    """Return the best split of a split group as (feature, low, high, gain), with feature -1 for
    none.
    """
    best, scores = search.best[group], search.scores[group]
    winner, adjusted = -1, -np.inf
    for f in range(search.n_features):
        worthwhile = best[f, 0] >= 0 and scores[f, 0, Score.GAIN.value] > search.min_split_gain
        if worthwhile and scores[f, 0, Score.ADJUSTED.value] > adjusted:
            winner, adjusted = f, scores[f, 0, Score.ADJUSTED.value]
    if winner < 0:
        return -1, 0, 255, 0.0
    candidate, feature = int(best[winner, 0]), feature_at(search.features, winner)
    low = candidate if feature.split_kind == SplitKind.ONE_HOT else candidate // feature.n_bins
    return winner, low, candidate % feature.n_bins, scores[winner, 0, Score.GAIN.value]
