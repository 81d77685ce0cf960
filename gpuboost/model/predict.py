"""Prediction on the CPU. The twin of `kernels/predict.cu`.

Rows go through in blocks whose bins stay in the first-level cache. Each row adds its trees
first to last, so its result does not depend on the rows beside it.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gpuboost.data.bins import SCRATCH, find_bins
from gpuboost.data.schema import Batch
from gpuboost.model.features import Feature
from gpuboost.model.program import (
    Operation,
    Program,
    Shortcuts,
    compile_features,
    find_shortcuts,
    pack_levels,
    pack_nodes,
)
from gpuboost.model.trees import SymmetricTrees, Trees
from gpuboost.model.wide_rows import Projections, SparseSteps
from gpuboost.runtime.intrinsics import add_looked_up, descend, mark_outside, use_widest_vectors
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.threads import Threads, lazy

BLOCK = 256
FEW_ROWS = 8  # up to here, walking each row alone beats filling a block
_u = np.uint64  # an unsigned index spares Numba's test for a negative one


class Predictor:
    def __init__(self, features: tuple[Feature, ...], trees: Trees) -> None:
        self.program = compile_features(features)
        self._shortcuts = find_shortcuts(features, trees)
        self._projections = Projections(features)
        self.n_trees = len(trees)
        self._few: Callable[..., None]
        self._many: Callable[..., None]
        if isinstance(trees, SymmetricTrees) and trees.depth <= 8:
            self.forest, self._few, self._many = pack_levels(trees), _levels_by_row, _levels
        else:
            self.forest, self._few, self._many = pack_nodes(trees.nodes), _nodes_by_row, _nodes

    @lazy
    def _sparse_steps(self) -> SparseSteps:
        return SparseSteps(self.program)

    def blocks(self, batch: Batch, begin: int, end: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """(first row, end row, bins of shape (blocks, slots, rows a block)) for runs of rows."""
        width = BLOCK if end - begin > FEW_ROWS else 1
        step = width * max(1, min(32, (1 << 14) // self.program.n_slots))
        for first in range(begin, end, step):
            last = min(first + step, end)
            bins = np.zeros((-((first - last) // width), self.program.n_slots, width), np.uint8)
            program, numbers = self.program, batch.numbers
            if batch.terms:
                self._projections.fill(batch.terms, first, last, bins)
            if not isinstance(numbers, np.ndarray):
                self._sparse_steps.fill(numbers, first, last, bins)
                program, numbers = self._sparse_steps.rest, np.zeros((0, 0))
            _bin_rows(program, self._shortcuts, numbers, batch.codes, first, last, bins)
            yield first, last, bins

    def add_trees(self, batch: Batch, raw: np.ndarray, threads: Threads) -> None:
        """Add every tree to `raw`, of shape (rows, outputs)."""
        cost = self.n_trees * raw.shape[1] / 2 + 5 * len(self.program.steps)
        threads.spread(self.add_to_rows, len(raw), cost, batch, raw)

    def add_to_rows(self, batch: Batch, raw: np.ndarray, begin: int, end: int) -> None:
        for first, last, bins in self.blocks(batch, begin, end):
            (self._many if bins.shape[2] == BLOCK else self._few)(
                *self.forest, bins, raw[first:last]
            )

    def each_tree(self, batches: list[Batch], trees: Trees) -> Iterator[np.ndarray]:
        """What each tree adds to the rows of `batches`."""
        runs = [run for batch in batches for run in self.blocks(batch, 0, batch.n_rows)]
        for tree in range(len(trees)):
            forest = pack_nodes(trees.nodes[tree : tree + 1])
            added = [np.zeros((last - first, trees.values.shape[-1])) for first, last, _ in runs]
            for (_, _, bins), raw in zip(runs, added, strict=True):
                add: Callable[..., None] = _nodes if bins.shape[2] == BLOCK else _nodes_by_row
                add(*forest, bins, raw)
            yield np.concatenate(added)


@jit
def _bin_rows(
    program: Program,
    shortcuts: Shortcuts,
    numbers: np.ndarray,
    codes: np.ndarray,
    begin: int,
    end: int,
    blocks: np.ndarray,
) -> None:
    use_widest_vectors()
    steps, reals, ranges, known_codes, table_bins, _, n_tables = program
    starts, cuts, axes, n_axes = shortcuts
    width = blocks.shape[2]
    entries, values = np.empty((n_tables, width), np.int32), np.empty(width + SCRATCH)
    coordinates, filled_for = np.empty((n_axes, width)), np.empty(n_axes, np.int64)
    filled_for[:] = -1
    for block in range(len(blocks)):
        bins, first = blocks[block], begin + block * width
        n = min(width, end - first)
        for s in range(len(steps)):
            operation, out = steps[s, 0], _u(steps[s, 1])
            a, b, c, d = steps[s, 2], steps[s, 3], steps[s, 4], steps[s, 5]
            if operation == Operation.NUMERIC:
                for r in range(n):
                    values[r] = numbers[_u(first + r), _u(a)]
                find_bins(reals, b, values, n, bins, steps[s, 1] * width)
            elif operation == Operation.ROTATED:
                for side in range(2):
                    axis, source = _u(axes[out, side]), _u(b if side else a)
                    for r in range(n if filled_for[axis] != block else 0):
                        coordinates[axis, r] = reals[_u(d + side), bins[source, r]]
                    filled_for[axis] = block
                one, other = _u(axes[out, 0]), _u(axes[out, 1])
                for r in range(n):
                    values[r] = coordinates[one, r] + coordinates[other, r]
                    bins[out, r] = values[r] == values[r]
                for at in range(starts[out], starts[out + _u(1)]):
                    border, above = reals[_u(c), _u(cuts[at] - 1)], np.uint8(cuts[at] + 1)
                    for r in range(n):
                        bins[out, r] = above if values[r] > border else bins[out, r]
            elif operation == Operation.CATEGORY:
                for r in range(n):
                    code = codes[_u(a), _u(first + r)]
                    entries[out, r] = code if code < b else -1
            elif operation == Operation.LOOKUP:
                for r in range(n):
                    entry = entries[_u(a), r]
                    bins[out, r] = table_bins[_u(b + (c if entry < 0 else entry))]
            else:
                for r in range(n):
                    code = (
                        int(np.int32(bins[b, r]))
                        if operation == Operation.BY_BIN
                        else entries[b, r]
                    )
                    entries[out, r] = _entry(ranges, c, known_codes, d, entries[a, r], code)


@inline
def _entry(
    ranges: np.ndarray, at: int, codes: np.ndarray, start: int, parent: int, code: int
) -> int:
    if parent < 0:
        return -1
    entry = np.int64(ranges[_u(at + parent)])
    count = ranges[_u(at + parent + 1)] - entry
    while count > 1:
        half = count >> 1
        entry += half * (codes[_u(start + entry + half)] <= code)
        count -= half
    return int(entry) if count == 1 and codes[_u(start + entry)] == code else -1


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
def block_leaves(splits: np.ndarray, tree: int, bins: np.ndarray, out: np.ndarray, at: int) -> None:
    """Write the leaves of one block under one symmetric tree to row `at` of `out`."""
    for r in range(BLOCK):
        out[_u(at), r] = 0
    for level in range(splits.shape[1]):
        split = splits[_u(tree), level]
        start, low, span = (split >> 16) * BLOCK, np.uint8(split), np.uint8(split >> 8)
        for r in range(0, BLOCK, 64):
            mark_outside(out, at * BLOCK + r, bins, start + r, low, span, np.uint8(1 << level))


@jit
def _levels(splits: np.ndarray, values: np.ndarray, blocks: np.ndarray, raw: np.ndarray) -> None:
    use_widest_vectors()
    leaves = np.empty((8, BLOCK), np.uint8)
    flat = values.reshape(values.shape[0], values.shape[1] * values.shape[2])
    for block in range(len(blocks)):
        bins, out = blocks[block], raw[block * BLOCK : (block + 1) * BLOCK]
        for first in range(0, len(splits), 8):
            n = min(8, len(splits) - first)
            for t in range(n):
                block_leaves(splits, first + t, bins, leaves, t)
            done = n == 8 and raw.shape[1] == 1 and values.shape[1] == 64 and len(out) == BLOCK
            for r in range(0, BLOCK if done else 0, 64):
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
def _nodes_by_row(
    starts: np.ndarray,
    depths: np.ndarray,
    nodes: np.ndarray,
    leaf_of: np.ndarray,
    values: np.ndarray,
    blocks: np.ndarray,
    raw: np.ndarray,
) -> None:
    for row in range(len(raw)):
        bins = blocks[row]
        for tree in range(len(depths)):
            root = at = _u(starts[tree])
            for _ in range(depths[tree]):
                at = root + _u(nodes[at] >> 40) + outside(nodes[at], bins, 0)
            for k in range(raw.shape[1]):
                raw[row, k] += values[_u(leaf_of[at]), k]


@jit
def _nodes(
    starts: np.ndarray,
    depths: np.ndarray,
    nodes: np.ndarray,
    leaf_of: np.ndarray,
    values: np.ndarray,
    blocks: np.ndarray,
    raw: np.ndarray,
) -> None:
    use_widest_vectors()
    near, far = np.empty(BLOCK, np.uint8), np.empty(BLOCK, np.uint32)
    for block in range(len(blocks)):
        bins, out = blocks[block], raw[block * BLOCK : (block + 1) * BLOCK]
        for tree in range(len(depths)):
            root, size = _u(starts[tree]), starts[tree + 1] - starts[tree]
            if size <= 256:  # a place fits a byte, so visit each split with 64 rows at a time
                near[:] = 0
                for place in range(size):
                    node = nodes[root + _u(place)]
                    start, child = ((node >> 16) & 0xFFFFFF) * BLOCK, np.uint8(node >> 40)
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
