"""Takes blocks of binned rows through trees of any shape, on the CPU.

A tree's *top* is its busiest splits, which a whole block of rows passes in vector registers. Rows
that are then not yet in a leaf walk on side by side, so that their loads overlap, and each stops at
its leaf. A single row walks all the trees side by side instead.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.model.program import PackedNodes, Program, outside
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.bytewise import BLOCK, descend
from gpuboost.runtime.machine.intrinsics import use_widest_vectors
from gpuboost.runtime.threads import lazy

_TOP_SPLITS = 255  # so that a row's place among their children fits a byte
_LEAST_FRACTION = 1 / BLOCK  # of a tree's weight: a split in the top costs about one row's step
_TREES_A_LINE = 16  # whose leaves fill a cache line of a row
_u = np.uint64  # an unsigned index spares Numba's test for a negative one


class TreeTops(NamedTuple):
    """The top splits of every tree, packed for `descend`.

    A row's position in a top is a byte, its *place*. A first child keeps its parent's place, and
    the second child of split `i` has place i + 1.
    """

    sizes: np.ndarray  # by tree
    splits: np.ndarray  # (trees, most splits, 2) int32, as `descend` takes them
    exits: np.ndarray  # (trees, most splits + 1) by place: a packed leaf, or a node's index


class NodeForest:
    """Finds and sums the leaves of trees that are stored node by node."""

    def __init__(self, program: Program) -> None:
        self.program, self.forest = program, program.nodes
        starts = self.forest.starts
        self._first_leaves = (starts + np.arange(len(starts))) // 2  # a tree has (nodes + 1) / 2

    def add(self, blocks: np.ndarray, raw: np.ndarray) -> None:
        """Add every tree to `raw`, (rows, outputs). `blocks` is (blocks, slots, rows a block)."""
        if blocks.shape[2] == BLOCK:
            _add_by_block(self.forest, self._tops, blocks, raw)
        else:
            _add_by_row(self.forest, blocks, raw)

    def find_leaves(self, first_tree: int, blocks: np.ndarray, out: np.ndarray) -> None:
        """Fill `out`, of shape (rows, trees), with leaf numbers from `first_tree` on."""
        if blocks.shape[2] == BLOCK:
            _leaves_by_block(self.forest, self._tops, first_tree, blocks, out)
        else:
            _leaves_by_row(self.forest, first_tree, blocks, out)
        out -= self._first_leaves[first_tree:][: out.shape[1]].astype(out.dtype)

    def values_of(self, tree: int) -> np.ndarray:
        """Return one tree's leaf values, of shape (leaves, outputs)."""
        return self.forest.values[self._first_leaves[tree] : self._first_leaves[tree + 1]]

    @lazy
    def _tops(self) -> TreeTops:
        n_nodes = np.diff(self.forest.starts)
        most = min(_TOP_SPLITS, n_nodes.max(initial=0) // 2)
        tops = TreeTops(
            np.zeros(len(n_nodes), np.int64),
            np.zeros((len(n_nodes), most, 2), np.int32),
            np.zeros((len(n_nodes), most + 1), np.int64),
        )
        _fill_tops(self.forest, np.ascontiguousarray(self.program.trees.weights), tops)
        return tops


@jit
def _fill_tops(forest: PackedNodes, weights: np.ndarray, tops: TreeTops) -> None:
    for tree in range(len(tops.sizes)):
        root = forest.starts[tree]
        nodes = forest.nodes[root : forest.starts[tree + 1]]
        cover = np.empty(len(nodes))
        for n in range(len(nodes) - 1, -1, -1):
            child = n + (nodes[n] >> 40)
            cover[n] = weights[~nodes[n]] if nodes[n] < 0 else cover[child] + cover[child + 1]
        least = _least_cover(nodes, cover)
        places, exits, size = np.empty(len(nodes), np.int64), tops.exits[tree], 0
        places[:] = -1  # for the nodes that are neither in the top nor right below it
        places[0] = 0
        for n in range(len(nodes)):
            node, place = nodes[n], places[n]
            if node >= 0 and cover[n] > least:
                shift, limit = (128 - node) & 255, ((node >> 8) - 128) & 255
                tops.splits[tree, size, 0] = ((node >> 16) & 0xFFFFFF) * BLOCK
                tops.splits[tree, size, 1] = shift | limit << 8 | place << 16 | (size + 1) << 24
                size += 1
                places[n + (node >> 40)], places[n + (node >> 40) + 1] = place, size
            elif place >= 0:
                exits[place] = node if node < 0 else root + n
        tops.sizes[tree] = size


@inline
def _least_cover(nodes: np.ndarray, cover: np.ndarray) -> float:
    """Return the training weight that a split must exceed to be in the top."""
    least = cover[0] * _LEAST_FRACTION
    while True:
        count = 0
        for n in range(len(nodes)):
            count += (nodes[n] >= 0) & (cover[n] > least)
        if count <= _TOP_SPLITS:
            return least
        least = max(least * 1.1, 1e-300)


@inline
def _walk(
    nodes: np.ndarray, bins: np.ndarray, reached: np.ndarray, walkers: np.ndarray, stride: int
) -> None:
    """Replace each node's index in `reached` by the packed leaf that it leads to. Entry `i` is of
    row `i * stride`. `walkers` is scratch."""
    n_walkers = 0
    for i in range(len(reached)):
        walkers[_u(n_walkers)] = i
        n_walkers += reached[i] >= 0
    while n_walkers:
        n_left = 0
        for w in range(n_walkers):
            i = walkers[w]
            at = reached[i]
            split = nodes[_u(at)]
            at += (split >> 40) + np.int64(outside(split, bins, i * stride))
            child = nodes[_u(at)]
            reached[i] = at if child >= 0 else child
            walkers[_u(n_left)] = i
            n_left += child >= 0
        n_walkers = n_left


@inline
def _reach_in_trees(
    forest: PackedNodes, first_tree: int, bins: np.ndarray, reached: np.ndarray, walkers: np.ndarray
) -> None:
    """Write one row's packed leaf in each of some trees."""
    for t in range(len(reached)):
        root = forest.starts[_u(first_tree + t)]
        node = forest.nodes[_u(root)]
        reached[t] = root if node >= 0 else node
    _walk(forest.nodes, bins, reached, walkers, 0)


@inline
def _reach_in_block(
    forest: PackedNodes,
    tops: TreeTops,
    tree: int,
    bins: np.ndarray,
    reached: np.ndarray,
    walkers: np.ndarray,
) -> None:
    """Write the packed leaf of each row of a block in one tree. `walkers` is (BLOCK,) uint8."""
    size, exits = tops.sizes[tree], tops.exits[tree]
    descend(walkers, 0, bins, 0, tops.splits, 2 * tree * tops.splits.shape[1], size)
    for r in range(len(reached)):
        reached[r] = exits[walkers[r]]
    if 2 * size + 1 < forest.starts[tree + 1] - forest.starts[tree]:
        _walk(forest.nodes, bins, reached, walkers, 1)


@jit
def _add_by_row(forest: PackedNodes, blocks: np.ndarray, raw: np.ndarray) -> None:
    n_trees = len(forest.starts) - 1
    reached, walkers = np.empty(n_trees, np.int64), np.empty(n_trees, np.uint32)
    for row in range(len(raw)):
        _reach_in_trees(forest, 0, blocks[row], reached, walkers)
        for k in range(raw.shape[1]):
            total = raw[row, k]
            for tree in range(n_trees):
                total += forest.values[_u(~reached[tree]), k]
            raw[row, k] = total


@jit
def _add_by_block(forest: PackedNodes, tops: TreeTops, blocks: np.ndarray, raw: np.ndarray) -> None:
    use_widest_vectors()
    values = forest.values
    reached, walkers = np.empty(BLOCK, np.int64), np.empty(BLOCK, np.uint8)
    for tree in range(len(tops.sizes)):
        for block in range(len(blocks)):
            out = raw[block * BLOCK : (block + 1) * BLOCK]
            _reach_in_block(forest, tops, tree, blocks[block], reached[: len(out)], walkers)
            if out.shape[1] == 1:
                for r in range(len(out)):
                    out[r, 0] += values[_u(~reached[r]), 0]
            else:
                for r in range(len(out)):
                    for k in range(out.shape[1]):
                        out[r, k] += values[_u(~reached[r]), k]


@jit
def _leaves_by_row(
    forest: PackedNodes, first_tree: int, blocks: np.ndarray, out: np.ndarray
) -> None:
    reached, walkers = np.empty(out.shape[1], np.int64), np.empty(out.shape[1], np.uint32)
    for row in range(len(out)):
        _reach_in_trees(forest, first_tree, blocks[row], reached, walkers)
        for t in range(len(reached)):
            out[row, t] = ~reached[t]


@jit
def _leaves_by_block(
    forest: PackedNodes, tops: TreeTops, first_tree: int, blocks: np.ndarray, out: np.ndarray
) -> None:
    use_widest_vectors()
    reached, walkers = np.empty((_TREES_A_LINE, BLOCK), np.int64), np.empty(BLOCK, np.uint8)
    for first in range(0, out.shape[1], _TREES_A_LINE):
        n_trees = min(_TREES_A_LINE, out.shape[1] - first)
        for block in range(len(blocks)):
            bins, rows = blocks[block], out[block * BLOCK : (block + 1) * BLOCK]
            for t in range(n_trees):
                tree = first_tree + first + t
                _reach_in_block(forest, tops, tree, bins, reached[t][: len(rows)], walkers)
            for r in range(len(rows)):
                for t in range(n_trees):
                    rows[r, _u(first + t)] = ~reached[t, r]
