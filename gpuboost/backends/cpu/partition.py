"""Choose each site's split among its features' best, and send rows down the splits."""

import numpy as np

from gpuboost.backends.cpu.tables import column, feature_at, first_from, part_at, split_at, u
from gpuboost.backends.layout import n_sites, of_level
from gpuboost.backends.structs import Bins, Candidates, Nodes, Score, Search
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.intrinsics import byte_at
from gpuboost.runtime.threads import Threads


def row_shares(cpu: Threads, nodes: Nodes) -> list[tuple[int, int]]:
    """The rows that each thread counts here, and then gathers into the buckets."""
    return cpu.shares(nodes.n_rows, 1.0 * nodes.n_parts**0.5)


def partition(cpu: Threads, search: Search, bins: Bins, nodes: Nodes, level: int) -> None:
    select_splits(search, nodes, level)
    shares = row_shares(cpu, nodes)
    calls = [(bins, nodes, level, thread, *rows) for thread, rows in enumerate(shares)]
    cpu.each(_partition, calls)
    if level + 1 < nodes.depth:
        _add_tallies(nodes.tallies, len(shares), level + 1, nodes.own_counts)


def route(cpu: Threads, bins: Bins, nodes: Nodes) -> None:
    cost = nodes.depth * (0.1 if nodes.symmetric else 1.0)
    for permutation in range(1, len(nodes.leaves)):
        cpu.spread(_route, nodes.n_rows, cost, bins, nodes, permutation, 0)
    if nodes.n_eval_rows:
        cpu.spread(_route, nodes.n_eval_rows, cost, bins, nodes, 0, nodes.n_rows)


@jit
def select_splits(search: Search, nodes: Nodes, level: int) -> None:
    """The first node of a symmetric level holds the gain of all."""
    best, scores, splits = search.best, search.scores, nodes.splits
    for site in range(n_sites(nodes, level)):
        winner, merit = -1, -np.inf
        for f in range(search.n_features):
            worthwhile = (
                best[site, f, 0] >= 0
                and scores[site, f, 0, Score.GAIN.value] > search.min_split_gain
            )
            if worthwhile and scores[site, f, 0, Score.MERIT.value] > merit:
                winner, merit = f, scores[site, f, 0, Score.MERIT.value]
        low, high, gain = 0, 255, 0.0
        if winner >= 0:
            candidate = best[site, winner, 0]
            feature = feature_at(search.features, winner)
            one_hot = feature.candidates == Candidates.ONE_HOT
            low = candidate if one_hot else candidate // feature.n_bins
            high = candidate % feature.n_bins
            gain = scores[site, winner, 0, Score.GAIN.value]
        for i in range(1 << level if nodes.symmetric else 1):
            at = (1 << level) - 1 + site + i
            splits[at, 0], splits[at, 1], splits[at, 2] = winner, low, high
            nodes.gains[at] = 0.0 if i else gain


@inline
def _descend_sparse(
    bins: Bins, splits: np.ndarray, column_of: np.ndarray, level: int, begin: int, mine: np.ndarray
) -> None:
    """A level at which some node splits on a sparse feature."""
    starts, features = bins.row_starts, bins.entry_features
    entry_bins, zero_bins = bins.entry_bins, bins.zero_bins
    addresses = np.zeros(1 << level, np.int64)  # of the other nodes' columns
    for node in range(len(addresses)):
        if max(splits[node, 0], 0) < bins.n_features:
            addresses[node] = column(bins, column_of[max(splits[node, 0], 0)]).ctypes.data
    for i in range(len(mine)):
        node = mine[i]
        row = begin + i
        if addresses[node]:
            found = byte_at(addresses[node] + row)
        else:
            sparse = max(splits[node, 0], 0) - bins.n_features
            end = starts[u(row + 1)]
            at = first_from(features, starts[u(row)], end, sparse)
            is_listed = at < end and features[u(at)] == sparse
            found = entry_bins[u(at)] if is_listed else zero_bins[u(sparse)]
        mine[i] |= ((found < splits[node, 1]) | (found > splits[node, 2])) << level


@inline
def _descend(bins: Bins, nodes: Nodes, permutation: int, level: int, begin: int, end: int) -> None:
    mine = nodes.leaves[permutation][begin:end]
    column_of = bins.column_of[permutation]
    if level == 0:
        mine[:] = 0
    for site in range(n_sites(nodes, level)):
        if max(split_at(nodes.splits, level, site).feature, 0) >= bins.n_features:
            _descend_sparse(bins, nodes.splits[(1 << level) - 1 :], column_of, level, begin, mine)
            return
    if nodes.symmetric:
        split = split_at(nodes.splits, level, 0)
        found = column(bins, column_of[max(split.feature, 0)])[begin:]
        bit = mine.dtype.type(1 << level)
        low, span = np.uint8(split.low), np.uint8(split.high - split.low)
        for i in range(len(mine)):
            mine[i] = mine[i] | bit if np.uint8(found[i] - low) > span else mine[i]
        return
    # By node: the address of its column, its range's low end, and the range's span.
    rules = np.empty((1 << level, 3), np.int64)
    for node in range(len(rules)):
        split = split_at(nodes.splits, level, node)
        rules[node, 0] = column(bins, column_of[max(split.feature, 0)]).ctypes.data
        rules[node, 1], rules[node, 2] = split.low, split.high - split.low
    for i in range(len(mine)):
        node = mine[i]
        shifted = u(byte_at(rules[node, 0] + begin + i) - rules[node, 1])
        mine[i] = node | (shifted > u(rules[node, 2])) << level


@jit
def _partition(bins: Bins, nodes: Nodes, level: int, thread: int, begin: int, end: int) -> None:
    _descend(bins, nodes, 0, level, begin, end)
    if level + 1 == nodes.depth:
        return
    for p in range(nodes.n_parts):
        part = part_at(nodes.parts, p)
        children = nodes.leaves[0][max(begin, part.begin) : min(end, part.end)]
        # Four counters a child, so that an increment seldom waits for the one before.
        lanes = np.zeros((2 << level, 4), np.int32)
        tally = nodes.tallies[thread, p]
        for i in range(len(children)):
            lanes[children[i], u(i & 3)] += 1
        for child in range(len(lanes)):
            tally[child] = lanes[child, 0] + lanes[child, 1] + lanes[child, 2] + lanes[child, 3]


@jit
def _add_tallies(tallies: np.ndarray, n_threads: int, level: int, all_counts: np.ndarray) -> None:
    counts = of_level(all_counts, tallies.shape[1], level)
    for thread in range(n_threads):
        for part in range(len(counts)):
            for node in range(1 << level):
                counts[part, node] += tallies[thread, part, node]


@jit
def _route(bins: Bins, nodes: Nodes, permutation: int, first: int, begin: int, end: int) -> None:
    for level in range(nodes.depth):
        _descend(bins, nodes, permutation, level, first + begin, first + end)
