"""The two layouts in which a model stores its trees: symmetric, and node by node.

A split sends a row to its first child if `low <= bin <= high`, and else to its second.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from gpuboost.runtime.threads import lazy

NO_SPLIT = -1


@dataclass(frozen=True, eq=False)
class SymmetricTrees:
    """Trees with one split a level. Bit `d` of a leaf's number is the side taken at level `d`."""

    feature: np.ndarray  # (trees, depth) int32; NO_SPLIT sends every row to the first child
    low: np.ndarray  # (trees, depth) uint8
    high: np.ndarray
    gain: np.ndarray  # (trees, depth) float64
    values: np.ndarray  # (trees, 2**depth, outputs) float64
    weights: np.ndarray  # (trees, 2**depth) float64: the training weight in each leaf

    def __len__(self) -> int:
        return len(self.feature)

    @property
    def depth(self) -> int:
        return self.feature.shape[1]

    def __getitem__(self, trees: slice) -> "SymmetricTrees":
        return SymmetricTrees(*(getattr(self, field.name)[trees] for field in fields(self)))

    @lazy
    def nodes(self) -> "NodeTrees":
        """The same trees, node by node."""
        level_of_node = np.repeat(np.arange(self.depth), 1 << np.arange(self.depth))
        splits = (a[:, level_of_node] for a in (self.feature, self.low, self.high, self.gain))
        return from_levels(*splits, values=self.values, weights=self.weights)

    @lazy
    def _fractions(self) -> list[np.ndarray]:
        """By level, (trees, 2, nodes): each child's fraction of its parent's training weight."""
        cover = self.weights
        fractions = []
        for _ in range(self.depth):
            children = cover.reshape(len(cover), 2, cover.shape[1] // 2)
            cover = children[:, 0] + children[:, 1]
            fractions.append(_fraction(children, cover[:, None]))
        return fractions[::-1]

    def expectation(self, known_bins: np.ndarray) -> np.ndarray:
        """Return what `NodeTrees.expectation` would, without building the nodes."""
        known = np.append(known_bins, 0)[self.feature]  # every bin is inside NO_SPLIT's range
        inside = (self.low <= known) & (known <= self.high)
        reach = np.ones((len(self), 1))
        for level, fractions in enumerate(self._fractions):
            decided = np.flatnonzero(known[:, level] >= 0)
            children = reach[:, None] * fractions
            children[decided, 0] = reach[decided] * inside[decided, level, None]
            children[decided, 1] = reach[decided] * ~inside[decided, level, None]
            reach = children.reshape(len(self), 2 << level)
        return _in_one_order((reach[..., None] * self.values).reshape(-1, self.values.shape[2]))


@dataclass(frozen=True, eq=False)
class NodeTrees:
    """Trees with one split a node. Each is in breadth-first order, which fixes the children."""

    starts: np.ndarray  # (trees + 1,) int64: each tree's first node
    feature: np.ndarray  # (nodes,) int32; NO_SPLIT marks a leaf
    low: np.ndarray
    high: np.ndarray
    gain: np.ndarray
    values: np.ndarray  # (leaves, outputs), in the order of the nodes
    weights: np.ndarray  # (leaves,)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, trees: slice) -> "NodeTrees":
        first, last, _ = trees.indices(len(self))
        begin, end = self.starts[first], self.starts[last]
        leaves = slice((begin + first) // 2, (end + last) // 2)  # a tree has (nodes + 1) / 2
        return NodeTrees(
            self.starts[first : last + 1] - begin,
            self.feature[begin:end],
            self.low[begin:end],
            self.high[begin:end],
            self.gain[begin:end],
            self.values[leaves],
            self.weights[leaves],
        )

    @property
    def nodes(self) -> "NodeTrees":
        return self

    @lazy
    def tree(self) -> np.ndarray:
        """The tree of each node."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @lazy
    def target(self) -> np.ndarray:
        """For a split the node of its first child, which the second follows; for a leaf its row
        of `values`."""
        splits = self.feature != NO_SPLIT
        before = np.cumsum(splits) - splits
        return np.where(splits, 2 * before + self.tree + 1, np.arange(len(splits)) - before)

    @lazy
    def splits_by_depth(self) -> list[np.ndarray]:
        """The split nodes at each depth."""
        levels: list[np.ndarray] = []
        nodes = self.starts[:-1]
        while len(splits := nodes[self.feature[nodes] != NO_SPLIT]):
            levels.append(splits)
            nodes = (self.target[splits, None] + [0, 1]).ravel()
        return levels

    @lazy
    def fraction(self) -> np.ndarray:
        """Each node's fraction of its parent's training weight; a half below an empty parent."""
        cover = np.zeros(len(self.feature))
        fraction = np.ones(len(self.feature))
        cover[self.feature == NO_SPLIT] = self.weights
        for splits in reversed(self.splits_by_depth):
            first = self.target[splits]
            cover[splits] = total = cover[first] + cover[first + 1]
            for child in (first, first + 1):
                fraction[child] = _fraction(cover[child], total)
        return fraction

    def expectation(self, known_bins: np.ndarray) -> np.ndarray:
        """Return the trees' mean (outputs,) by training weight, given the bins of some features.

        `known_bins` has an entry for each feature: a bin, or -1 to average over it.
        """
        reach = np.ones(len(self.feature))
        for splits in self.splits_by_depth:
            known = known_bins[self.feature[splits]]
            first = self.target[splits]
            inside = (self.low[splits] <= known) & (known <= self.high[splits])
            for child, taken in ((first, inside), (first + 1, ~inside)):
                reach[child] = reach[splits] * np.where(known < 0, self.fraction[child], taken)
        return _in_one_order(reach[self.feature == NO_SPLIT, None] * self.values)


Trees = SymmetricTrees | NodeTrees


def _fraction(child: np.ndarray, parent: np.ndarray) -> np.ndarray:
    return np.where(parent > 0, child / np.where(parent, parent, 1), 0.5)


def _in_one_order(terms: np.ndarray) -> np.ndarray:
    """Return the sum of the rows, as a running sum, which has one order on every machine."""
    return np.cumsum(terms, axis=0)[-1] if len(terms) else np.zeros(terms.shape[1])


def from_levels(*splits: np.ndarray, values: np.ndarray, weights: np.ndarray) -> NodeTrees:
    """Build trees from full levels of (feature, low, high, gain), each (trees, 2**depth - 1).

    Node `i` of level `d` is at `2**d - 1 + i`, and its children are `i` and `i + 2**d`. A node
    that does not split passes its rows to its first child, and is left out.
    """
    feature = splits[0]
    n_trees = len(feature)
    depth = feature.shape[1].bit_length()
    tree = np.arange(n_trees)
    level, index = np.zeros(n_trees, int), np.zeros(n_trees, int)
    generations: list[tuple] = []
    while len(tree) or not generations:
        for _ in range(depth):
            at = np.minimum((1 << level) - 1 + index, feature.shape[1] - 1)
            level = level + ((level < depth) & (feature[tree, at] == NO_SPLIT))
        generations.append((tree, level, index))
        inner = level < depth
        index = np.stack([index[inner], index[inner] + (1 << level[inner])], axis=1).ravel()
        tree, level = np.repeat(tree[inner], 2), np.repeat(level[inner] + 1, 2)
    tree, level, index = (np.concatenate(arrays) for arrays in zip(*generations, strict=True))
    order = np.argsort(tree, kind="stable")
    tree, level, index = tree[order], level[order], index[order]
    leaf = level == depth
    at = np.where(leaf, 0, (1 << level) - 1 + index)
    node_feature, low, high, gain = (
        np.where(leaf, blank, array[tree, at]).astype(array.dtype)
        for array, blank in zip(splits, (NO_SPLIT, 0, 255, 0), strict=True)
    )
    starts = np.searchsorted(tree, np.arange(n_trees + 1))
    leaves = tree[leaf], index[leaf]
    return NodeTrees(starts, node_feature, low, high, gain, values[leaves], weights[leaves])


def renumbered(trees: Trees, numbers: np.ndarray) -> Trees:
    """Return the trees with feature `f` renumbered `numbers[f]`."""
    return replace(trees, feature=np.append(numbers, NO_SPLIT).astype(np.int32)[trees.feature])


def concatenate(forests: list[Trees]) -> Trees:
    """Join sequences of trees. The result is symmetric only if all are, with one depth."""

    def joined(parts: list, names: list[str]) -> list[np.ndarray]:
        return [np.concatenate([getattr(part, name) for part in parts]) for name in names]

    names = [field.name for field in fields(SymmetricTrees)]
    depths = {trees.depth if isinstance(trees, SymmetricTrees) else None for trees in forests}
    if len(depths) == 1 and None not in depths:
        return SymmetricTrees(*joined(forests, names))
    parts = [trees.nodes for trees in forests]
    starts = np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)]))
    return NodeTrees(starts, *joined(parts, names))
