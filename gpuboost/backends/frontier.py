"""What the stages take that grow a tree node by node, depthwise or leaf-wise.

`structs.Nodes` says how splits, leaves and nodes are numbered. `kernels/frontier.cuh` has the twins
of the functions here.
"""

from typing import Annotated, NamedTuple

from gpuboost.backends.structs import Nodes
from gpuboost.runtime.declarations import F64, I32, Array, Long, struct
from gpuboost.runtime.jit import portable


@struct
class Node(NamedTuple):
    """A row of `Frontier.table`."""

    feature: int  # these three are its best `Split`, once it has been searched
    low: int
    high: int
    split: int  # the number of that split once it is made, or else -1
    leaf: int  # its number while it is a leaf
    depth: int
    slot: int  # of `Histograms.sums`; -1 if it is too deep or too small to be searched


@struct
class Frontier(NamedTuple):
    """The nodes of the growing tree, and the rows of each.

    The rows of a (part, node) are one range of `order`, within the part's own range of slots. A
    split moves them to the same range of the other half, with its first child's rows first. So a
    node's half is the parity of its depth. The root's rows are not stored.
    """

    table: Annotated[Array, "Node*"]
    gains: F64  # by node: of its best split
    priorities: I32  # by node: the upper bits of that gain; 0 unless it is a leaf that may split
    order: I32  # (2 * n_slots,)
    begins: I32  # (splits, parts): where the rows of the node that is split begin
    own_counts: I32  # (splits, parts, 2): this worker's rows in each child
    counts: I32  # the same, of all workers' rows; alone, the same array
    starts: I32  # as `Buckets.starts`, for each (split, part) of the last wave
    n_used: I32  # (1,): how many of the kept slots the tree has taken
    n_slots: Long
    n_kept: int  # the first slots of `Histograms.sums`, which outlast a batch
    least_kept_rows: int  # that a smaller child needs to get one; so many that they never run out
    max_depth: int
    least_rows: int  # that a node must have to be searched


@struct
class Batch(NamedTuple):
    """The nodes that are searched together: the root, or children that the last wave has made."""

    wave: int  # how many waves there have been, which is the level of a symmetric tree
    first: int  # of the last wave's splits
    size: int  # the most splits


@portable
def batch_splits(nodes: Nodes, batch: Batch) -> tuple[int, int]:
    """Return the range of the splits whose children are searched, in a batch below the root."""
    end = nodes.wave_starts[batch.wave]
    begin = min(end, nodes.wave_starts[batch.wave - 1] + batch.first)
    return begin, min(end, begin + batch.size)


@portable
def batch_nodes(nodes: Nodes, batch: Batch) -> tuple[int, int]:
    """Return the range of the nodes that are searched."""
    if batch.wave == 0:
        return 0, 1
    begin, end = batch_splits(nodes, batch)
    return 2 * begin + 1, 2 * end + 1


@portable
def count_rows(nodes: Nodes, frontier: Frontier, node: int) -> int:
    """Return a node's training rows among all workers, which the last prefix holds."""
    if node == 0:
        return nodes.n_total_rows
    total = 0
    for part in range(max(0, nodes.n_parts - 2), nodes.n_parts):
        total += frontier.counts[(node - 1) >> 1, part, (node - 1) & 1]
    return total


@portable
def row_range(nodes: Nodes, frontier: Frontier, node: int, part: int) -> tuple[int, int]:
    """Return where this worker's rows of a (part, node) begin in their half, and their number."""
    if node == 0:
        start, begin, end = nodes.parts[part, 0], nodes.parts[part, 1], nodes.parts[part, 2]
        return start + begin, end - begin
    split, side = (node - 1) >> 1, (node - 1) & 1
    before = frontier.own_counts[split, part, 0] if side else 0
    return frontier.begins[split, part] + before, frontier.own_counts[split, part, side]
