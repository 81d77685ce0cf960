"""Prediction on the CPU. The twin of `kernels/predict.cu`.

Rows go through in blocks whose bins stay in the cache. Each row adds its trees first to last, or
adds whole numbers, so its result does not depend on the rows beside it.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gpuboost.model.ensemble import Ensemble
from gpuboost.model.few_rows import FEW_ROWS
from gpuboost.model.grid import leaf_unit
from gpuboost.model.prediction.program import (
    PackedLevels,
    PackedNodes,
    compile_features,
    find_shortcuts,
    pack_levels,
    pack_nodes,
    pack_planes,
    pack_rules,
)
from gpuboost.model.prediction.steps import run_steps, single_borders
from gpuboost.model.prediction.wide_rows import Projections, SparseSteps
from gpuboost.model.trees import SymmetricTrees, Trees
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.bytewise import LANES, add_planes, find_leaves, has_feature
from gpuboost.runtime.machine.intrinsics import add_looked_up, descend, use_widest_vectors
from gpuboost.runtime.threads import Threads, check_interrupt, lazy
from gpuboost.tables.encoding import Batch

BLOCK = 256
_BLOCKS_A_RUN = 32
_SLOTS_A_RUN = 1 << 12  # of all its blocks together
_TREES_TOGETHER = 64  # whose leaves and values stay in the first cache
_LOOKUPS_A_RUN = 1 << 26  # between looks at Ctrl-C
_u = np.uint64  # an unsigned index spares Numba's test for a negative one
_AddTrees = Callable[[np.ndarray, np.ndarray], None]  # takes blocks of bins, and adds to raw


class Predictor:
    def __init__(self, ensemble: Ensemble) -> None:
        trees = ensemble.trees
        self.ensemble = ensemble
        self.n_trees = len(trees)
        self.program = compile_features(ensemble.features)
        self._projections = Projections(ensemble.features)
        self._borders = {8: self.program.reals, 4: single_borders(self.program.reals)}  # by bytes
        self._shortcuts = find_shortcuts(ensemble.features, trees)
        self.forest: PackedLevels | PackedNodes
        self._add_by_row: _AddTrees
        if isinstance(trees, SymmetricTrees) and trees.depth <= 8:  # a leaf's number fits a byte
            self.forest = pack_levels(trees)
            self._add_by_row = partial(_levels_by_row, *self.forest)
        else:
            self.forest = pack_nodes(trees.nodes)
            self._add_by_row = partial(_nodes_by_row, self.forest)

    @lazy
    def _add_by_block(self) -> _AddTrees:
        if isinstance(self.forest, PackedNodes):
            return partial(_nodes, self.forest)
        trees = self.ensemble.trees
        assert isinstance(trees, SymmetricTrees)
        rules = pack_rules(self.forest.splits, BLOCK)
        unit = leaf_unit(self.ensemble)
        if unit and trees.depth <= 6 and has_feature("avx2") and not has_feature("avx512f"):
            return partial(_planes, rules, pack_planes(trees, unit), unit)
        return partial(_levels, rules, self.forest.values)

    @lazy
    def _sparse_steps(self) -> SparseSteps:
        return SparseSteps(self.program)

    def blocks(self, batch: Batch, begin: int, end: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """(first row, end row, bins of shape (blocks, slots, rows a block)) for runs of rows."""
        width = BLOCK if end - begin > FEW_ROWS else 1
        n_slots = self.program.n_slots
        n_lookups = BLOCK * max(1, self.n_trees) * len(self.ensemble.bias)
        most_blocks = min(_BLOCKS_A_RUN, _SLOTS_A_RUN // n_slots, _LOOKUPS_A_RUN // n_lookups)
        step = width * max(1, most_blocks)
        for first in range(begin, end, step):
            check_interrupt()
            last = min(first + step, end)
            n_blocks = -(-(last - first) // width)
            bins = np.zeros((n_blocks, n_slots, width), np.uint8)
            program = self.program
            numbers = batch.numbers
            if batch.terms:
                self._projections.fill(batch.terms, first, last, bins)
            if not isinstance(numbers, np.ndarray):
                self._sparse_steps.fill(numbers, first, last, bins)
                program = self._sparse_steps.rest
                numbers = np.zeros((0, 0))
            borders = self._borders[numbers.itemsize]
            numbers = numbers[first:last]
            numbers.flags.writeable = False  # as some are, so that one compilation serves all
            run_steps(program, self._shortcuts, borders, numbers, batch.codes, first, last, bins)
            yield first, last, bins

    def add_trees(self, batch: Batch, raw: np.ndarray, threads: Threads) -> None:
        """Add every tree to `raw`, of shape (rows, outputs)."""
        cost = self.n_trees * raw.shape[1] / 2 + 5 * len(self.program.steps)
        threads.spread(self.add_to_rows, len(raw), cost, batch, raw)

    def add_to_rows(self, batch: Batch, raw: np.ndarray, begin: int, end: int) -> None:
        for first, last, bins in self.blocks(batch, begin, end):
            add = self._add_by_block if bins.shape[2] == BLOCK else self._add_by_row
            add(bins, raw[first:last])

    def each_tree(self, batches: list[Batch], trees: Trees) -> Iterator[np.ndarray]:
        """What each tree adds to the rows of `batches`."""
        runs = [run for batch in batches for run in self.blocks(batch, 0, batch.n_rows)]
        for tree in range(len(trees)):
            forest = pack_nodes(trees.nodes[tree : tree + 1])
            added = [np.zeros((last - first, trees.values.shape[-1])) for first, last, _ in runs]
            for (_, _, bins), raw in zip(runs, added, strict=True):
                add = _nodes if bins.shape[2] == BLOCK else _nodes_by_row
                add(forest, bins, raw)
            yield np.concatenate(added)


@inline
def outside(split: int, bins: np.ndarray, row: int) -> np.uint64:
    """1 if a packed split sends the row to its second child."""
    shifted = np.uint8(bins[_u((split >> 16) & 0xFFFFFF), _u(row)] - split)
    return _u(shifted > np.uint8(split >> 8))


@jit
def _levels_by_row(
    splits: np.ndarray, values: np.ndarray, blocks: np.ndarray, raw: np.ndarray
) -> None:
    for row in range(len(raw)):
        bins = blocks[row]
        for tree in range(len(splits)):
            leaf = _u(0)
            for level in range(splits.shape[1]):
                leaf |= outside(splits[tree, level], bins, 0) << _u(level)
            for k in range(raw.shape[1]):
                raw[row, k] += values[tree, leaf, k]


@inline
def _block_leaves(rules: np.ndarray, first: int, n: int, bins: np.ndarray, out: np.ndarray) -> None:
    """Write the leaves of one block under `n` symmetric trees to the rows of `out`."""
    depth = rules.shape[1]
    for t in range(n):
        for r in range(0, BLOCK, 128):
            find_leaves(out, t * BLOCK + r, bins, r, rules, (first + t) * 2 * depth, depth)


@jit
def _planes(
    rules: np.ndarray, planes: np.ndarray, unit: float, blocks: np.ndarray, raw: np.ndarray
) -> None:
    """Leaves that are whole numbers of a unit, looked up a byte at a time in vector registers."""
    leaves = np.empty((_TREES_TOGETHER, BLOCK), np.uint8)
    sums = np.empty((4, LANES), np.uint16)
    totals = np.empty((BLOCK // LANES, 4, LANES), np.int32)
    for block in range(len(blocks)):
        bins, out = blocks[block], raw[block * BLOCK : (block + 1) * BLOCK]
        totals[:] = 0
        for first in range(0, len(rules), _TREES_TOGETHER):
            n = min(_TREES_TOGETHER, len(rules) - first)
            _block_leaves(rules, first, n, bins, leaves)
            for group in range(-(-len(out) // LANES)):
                add_planes(sums, 0, planes, first * 256, leaves, group * LANES, n)
                for byte in range(4):
                    for lane in range(LANES):
                        totals[group, byte, lane] += sums[byte, lane]
        for r in range(len(out)):
            group = r // LANES
            lane = r % 2 * 16 + r % LANES // 2  # even rows come first
            total = -(len(rules) << 31)  # which `pack_planes` added
            for byte in range(4):
                total += int(totals[_u(group), byte, _u(lane)]) * (1 << (8 * byte))
            out[r, 0] += total * unit


@jit
def _levels(rules: np.ndarray, values: np.ndarray, blocks: np.ndarray, raw: np.ndarray) -> None:
    use_widest_vectors()
    leaves = np.empty((8, BLOCK), np.uint8)
    flat = values.reshape(values.shape[0], values.shape[1] * values.shape[2])
    for block in range(len(blocks)):
        bins, out = blocks[block], raw[block * BLOCK : (block + 1) * BLOCK]
        for first in range(0, len(rules), 8):
            n = min(8, len(rules) - first)
            _block_leaves(rules, first, n, bins, leaves)
            done = n == 8 and raw.shape[1] == 1 and values.shape[1] == 64 and len(out) == BLOCK
            if done:
                for r in range(0, BLOCK, 64):
                    done = add_looked_up(out, r, flat, first * 64, leaves, r)
            if done:
                continue
            if n == 8 and raw.shape[1] == 1:  # eight trees for one load and store of the sum
                for r in range(len(out)):
                    total = out[r, 0]
                    for t in range(8):
                        total += flat[_u(first + t), leaves[t, r]]
                    out[r, 0] = total
            else:
                for t in range(n):
                    for r in range(len(out)):
                        for k in range(raw.shape[1]):
                            out[r, k] += values[_u(first + t), leaves[t, r], k]


@jit
def _nodes_by_row(forest: PackedNodes, blocks: np.ndarray, raw: np.ndarray) -> None:
    starts, depths, nodes, leaf_of, values = forest
    for row in range(len(raw)):
        bins = blocks[row]
        for tree in range(len(depths)):
            root = at = _u(starts[tree])
            for _ in range(depths[tree]):
                at = root + _u(nodes[at] >> 40) + outside(nodes[at], bins, 0)
            for k in range(raw.shape[1]):
                raw[row, k] += values[_u(leaf_of[at]), k]


@jit
def _nodes(forest: PackedNodes, blocks: np.ndarray, raw: np.ndarray) -> None:
    use_widest_vectors()
    starts, depths, nodes, leaf_of, values = forest
    near = np.empty(BLOCK, np.uint8)  # each row's node in a small tree, counted from the root
    far = np.empty(BLOCK, np.uint32)  # in a large one
    for block in range(len(blocks)):
        bins, out = blocks[block], raw[block * BLOCK : (block + 1) * BLOCK]
        for tree in range(len(depths)):
            root = _u(starts[tree])
            size = starts[tree + 1] - starts[tree]
            if size <= 256:  # a place fits a byte, so visit each split with 64 rows at a time
                near[:] = 0
                for place in range(size):
                    node = nodes[root + _u(place)]
                    start = ((node >> 16) & 0xFFFFFF) * BLOCK
                    child = np.uint8(node >> 40)
                    if child != place:
                        low, span = np.uint8(node), np.uint8(node >> 8)
                        for r in range(0, BLOCK, 64):
                            descend(near, r, bins, start + r, low, span, np.uint8(place), child)
                _add_leaves(near, root, leaf_of, values, out)
            else:
                far[:] = 0
                for _ in range(depths[tree]):  # level by level, so that the rows' loads overlap
                    for r in range(len(out)):
                        node = nodes[root + far[r]]
                        far[r] = _u(node >> 40) + outside(node, bins, r)
                _add_leaves(far, root, leaf_of, values, out)


@inline
def _add_leaves(
    places: np.ndarray, root: np.uint64, leaf_of: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    if out.shape[1] == 1:
        for r in range(len(out)):
            out[r, 0] += values[_u(leaf_of[root + places[r]]), 0]
    else:
        for r in range(len(out)):
            leaf = _u(leaf_of[root + places[r]])
            for k in range(out.shape[1]):
                out[r, k] += values[leaf, k]
