"""Takes blocks of binned rows through symmetric trees, on the CPU."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuboost.model.program import Program, outside
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.bytewise import (
    BLOCK,
    add_leaf_bytes,
    find_leaves,
    has_byte_permute,
)
from gpuboost.runtime.machine.codegen import has_feature
from gpuboost.runtime.machine.intrinsics import add_looked_up, use_widest_vectors
from gpuboost.runtime.threads import lazy

_TREES_TOGETHER = 64  # whose leaves and values stay in the first cache
_GROUP = 64  # the rows that `add_leaf_bytes` takes
_TREES_A_LINE = 16  # whose leaves fill a cache line of a row
_u = np.uint64  # an unsigned index spares Numba's test for a negative one


class SymmetricForest:
    """Finds and sums the leaves of symmetric trees, by the quickest method that the CPU has."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.splits, self.values = program.symmetric

    def add(self, blocks: np.ndarray, raw: np.ndarray) -> None:
        """Add every tree to `raw`, (rows, outputs). `blocks` is (blocks, slots, rows a block)."""
        if blocks.shape[2] == BLOCK:
            self._add_by_block(blocks, raw)
        else:
            _add_by_row(self.splits, self.values, blocks, raw)

    def find_leaves(self, first_tree: int, blocks: np.ndarray, out: np.ndarray) -> None:
        """Fill `out`, of shape (rows, trees), with leaf numbers from `first_tree` on."""
        _find_leaves(self.splits[first_tree : first_tree + out.shape[1]], blocks, out)

    def values_of(self, tree: int) -> np.ndarray:
        """Return one tree's leaf values, of shape (leaves, outputs)."""
        return self.values[tree]

    @lazy
    def _add_by_block(self) -> Callable[[np.ndarray, np.ndarray], None]:
        depth, values = self.splits.shape[1], self.values
        if depth > 8:  # a leaf's number does not fit a byte
            return partial(_add_deep, self.splits, values)
        rules = _pack_rules(self.splits)
        if depth <= 6 and values.shape[2] == 1:
            values = np.pad(values, [(0, 0), (0, 64 - values.shape[1]), (0, 0)])
            unit = self.program.leaf_unit
            has_only_avx2 = has_feature("avx2") and not has_feature("avx512f")
            if unit and (has_byte_permute() or has_only_avx2):
                return partial(_add_leaf_bytes, rules, _pack_leaf_bytes(values, unit), unit)
        return partial(_add_values, rules, values)


def _pack_rules(splits: np.ndarray) -> np.ndarray:
    """Return packed splits as the intrinsic `find_leaves` takes them."""
    splits = splits[:, ::-1]
    shift = (128 - splits) & 255
    limit = ((splits >> 8) - 128) & 255
    rules = np.stack([(splits >> 16) * BLOCK, shift | limit << 8], axis=2)
    return rules.astype(np.int32, order="C")


def _pack_leaf_bytes(values: np.ndarray, unit: float) -> np.ndarray:
    """Return the leaves of trees of depth 6 as (trees, 4 bytes, 64 leaves), for `add_leaf_bytes`.

    A leaf is its number of units, plus 2**31.
    """
    words = (values[..., 0] / unit + 2**31).astype("<u4")
    leaf_bytes = words.view(np.uint8).reshape(-1, 64, 4).transpose(0, 2, 1).copy()
    if not has_byte_permute():
        leaf_bytes[..., 16:] ^= leaf_bytes[..., :-16].copy()
    return leaf_bytes


@jit
def _add_by_row(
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
def _add_leaf_bytes(
    rules: np.ndarray, leaf_bytes: np.ndarray, unit: float, blocks: np.ndarray, raw: np.ndarray
) -> None:
    """Add leaves that are whole units, looking them up a byte at a time in vector registers."""
    use_widest_vectors()
    leaves = np.empty((_TREES_TOGETHER, BLOCK), np.uint8)
    sums = np.empty((4, _GROUP), np.uint16)
    totals = np.empty((BLOCK // _GROUP, 4, _GROUP), np.int32)
    for block in range(len(blocks)):
        bins, out = blocks[block], raw[block * BLOCK : (block + 1) * BLOCK]
        totals[:] = 0
        for first in range(0, len(rules), _TREES_TOGETHER):
            n = min(_TREES_TOGETHER, len(rules) - first)
            _block_leaves(rules, first, n, bins, leaves)
            for group in range(-(-len(out) // _GROUP)):
                add_leaf_bytes(sums, 0, leaf_bytes, first * 256, leaves, group * _GROUP, n)
                for byte in range(4):
                    for lane in range(_GROUP):
                        totals[group, byte, lane] += sums[byte, lane]
        for r in range(len(out)):
            group = r // _GROUP
            lane = r % 2 * (_GROUP // 2) + r % _GROUP // 2  # even rows come first
            total = -(len(rules) << 31)  # which `_pack_leaf_bytes` added
            for byte in range(4):
                total += int(totals[_u(group), byte, _u(lane)]) * (1 << (8 * byte))
            out[r, 0] += total * unit


@jit
def _add_values(rules: np.ndarray, values: np.ndarray, blocks: np.ndarray, raw: np.ndarray) -> None:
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


@inline
def _wide_leaves(splits: np.ndarray, bins: np.ndarray, leaves: np.ndarray) -> None:
    """Write the leaves of one block under one tree of any depth."""
    leaves[:] = 0
    for level in range(len(splits)):
        split, bit = splits[level], np.uint16(1 << level)
        for r in range(len(leaves)):
            leaves[r] |= bit if outside(split, bins, r) else np.uint16(0)


@jit
def _add_deep(splits: np.ndarray, values: np.ndarray, blocks: np.ndarray, raw: np.ndarray) -> None:
    leaves = np.empty(BLOCK, np.uint16)
    for tree in range(len(splits)):
        for block in range(len(blocks)):
            _wide_leaves(splits[tree], blocks[block], leaves)
            out = raw[block * BLOCK : (block + 1) * BLOCK]
            for k in range(out.shape[1]):
                for r in range(len(out)):
                    out[r, k] += values[tree, leaves[r], k]


@jit
def _find_leaves(splits: np.ndarray, blocks: np.ndarray, out: np.ndarray) -> None:
    width = blocks.shape[2]
    leaves = np.empty((_TREES_A_LINE, width), np.uint16)
    for block in range(len(blocks)):
        rows = out[block * width : (block + 1) * width]
        for first in range(0, len(splits), _TREES_A_LINE):
            n_trees = min(_TREES_A_LINE, len(splits) - first)
            for t in range(n_trees):
                _wide_leaves(splits[first + t], blocks[block], leaves[t])
            for r in range(len(rows)):
                for t in range(n_trees):
                    rows[r, _u(first + t)] = leaves[t, r]
