"""The leaf that each row reaches in each tree."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from gpuboost.model.prediction.cpu import Predictor, outside
from gpuboost.model.prediction.program import PackedLevels, PackedNodes, pack_levels
from gpuboost.model.trees import SymmetricTrees
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads
from gpuboost.tables.encoding import Batch

_TREES_TOGETHER = 16  # whose leaves fill a cache line of a row
_u = np.uint64  # an unsigned index spares Numba's test for a negative one


def find_leaves(
    predictor: Predictor, batches: Iterable[Batch], n_rows: int, threads: Threads
) -> np.ndarray:
    """(rows, trees): a leaf's place among those of its tree, in the order of the model's file."""
    trees, forest = predictor.ensemble.trees, predictor.forest
    fill: Callable[[np.ndarray, np.ndarray], None]
    if isinstance(forest, PackedLevels):
        fill = partial(_of_levels, forest.splits)
    elif isinstance(trees, SymmetricTrees):  # too deep for the predictor to keep as levels
        fill = partial(_of_levels, pack_levels(trees).splits)
    else:
        fill = partial(_of_nodes, forest)

    def fill_rows(batch: Batch, part: np.ndarray, begin: int, end: int) -> None:
        for first, last, blocks in predictor.blocks(batch, begin, end):
            fill(blocks, part[first:last])

    out, begin = np.empty((n_rows, len(trees)), np.int32), 0
    for batch in batches:
        threads.spread(fill_rows, batch.n_rows, len(trees), batch, out[begin:])
        begin += batch.n_rows
    return out


@inline
def _write_turned(leaves: np.ndarray, n_trees: int, out: np.ndarray, first_tree: int) -> None:
    for r in range(len(out)):
        for t in range(n_trees):
            out[r, _u(first_tree + t)] = leaves[t, r]


@jit
def _of_levels(splits: np.ndarray, blocks: np.ndarray, out: np.ndarray) -> None:
    width = blocks.shape[2]
    leaves = np.empty((_TREES_TOGETHER, width), np.uint16)
    for block in range(len(blocks)):
        bins = blocks[block]
        for first in range(0, len(splits), _TREES_TOGETHER):
            n_trees = min(_TREES_TOGETHER, len(splits) - first)
            leaves[:] = 0
            for t in range(n_trees):
                for level in range(splits.shape[1]):
                    split, bit = splits[first + t, level], np.uint16(1 << level)
                    for r in range(width):
                        leaves[t, r] |= bit if outside(split, bins, r) else np.uint16(0)
            _write_turned(leaves, n_trees, out[block * width : (block + 1) * width], first)


@jit
def _of_nodes(forest: PackedNodes, blocks: np.ndarray, out: np.ndarray) -> None:
    starts, depths, nodes, leaf_of, _ = forest
    width = blocks.shape[2]
    places = np.empty((_TREES_TOGETHER, width), np.uint32)
    for block in range(len(blocks)):
        bins = blocks[block]
        for first in range(0, len(depths), _TREES_TOGETHER):
            n_trees = min(_TREES_TOGETHER, len(depths) - first)
            places[:] = 0
            for t in range(n_trees):
                root = _u(starts[first + t])
                for _ in range(depths[first + t]):
                    for r in range(width):
                        node = nodes[root + places[t, r]]
                        places[t, r] = _u(node >> 40) + outside(node, bins, r)
                first_leaf = (starts[first + t] + first + t) // 2  # a tree has (nodes + 1) / 2
                for r in range(width):
                    places[t, r] = leaf_of[root + places[t, r]] - first_leaf
            _write_turned(places, n_trees, out[block * width : (block + 1) * width], first)
