"""These structs and functions serve the stages that grow a depthwise or leaf-wise tree.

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
    buffer: int  # of `Histograms.sums`; -1 if it is too deep or too small to be searched


@struct
class Frontier(NamedTuple):
    """Holds the nodes of the growing tree, and the rows of each.

    `order` has two halves. The rows of a (segment, node) are one range in one half, within the
    segment's own positions. A split moves them to the same range of the other half, with the first
    child's rows first, so a node's half is the parity of its depth. The root's rows are not stored.
    """

    table: Annotated[Array, "Node*"]
    gains: F64  # by node: of its best split
    priorities: I32  # by node: the upper bits of that gain; 0 unless it is a leaf that may split
    order: I32  # (2 * n_positions,)
    begins: I32  # (splits, segments): where the rows of the node that is split begin
    own_counts: I32  # (splits, segments, 2): this worker's rows in each child
    counts: I32  # the same, of all workers' rows; alone, the same array
    starts: I32  # as `Buckets.starts`, for each (split, segment) of the last wave
    n_used: I32  # (1,): how many of the kept buffers the tree has taken
    n_positions: Long
    n_kept: int  # the first buffers of `Histograms.sums`, which outlast a batch
    least_kept_rows: int  # that a smaller child needs to get one; so many that they never run out
    max_depth: int
    least_rows: int  # that a node must have to be searched


@struct
class NodeBatch(NamedTuple):
    """Names the nodes that are searched together: the root, or children from the last wave."""

    wave: int  # how many waves there have been, which is the level of a symmetric tree
    first: int  # of the last wave's splits
    size: int  # the most splits


@portable
def batch_splits(nodes: Nodes, node_batch: NodeBatch) -> tuple[int, int]:
    """Return the range of the splits whose children are searched, in a batch below the root."""
    end = nodes.wave_starts[node_batch.wave]
    begin = min(end, nodes.wave_starts[node_batch.wave - 1] + node_batch.first)
    return begin, min(end, begin + node_batch.size)


@portable
def batch_nodes(nodes: Nodes, node_batch: NodeBatch) -> tuple[int, int]:
    """Return the range of the nodes that are searched."""
    if node_batch.wave == 0:
        return 0, 1
    begin, end = batch_splits(nodes, node_batch)
    return 2 * begin + 1, 2 * end + 1


@portable
def count_rows(nodes: Nodes, frontier: Frontier, node: int) -> int:
    """Return a node's training rows among all workers, which the last prefix holds."""
    if node == 0:
        return nodes.n_total_rows
    total = 0
    for segment in range(max(0, nodes.n_segments - 2), nodes.n_segments):
        total += frontier.counts[(node - 1) >> 1, segment, (node - 1) & 1]
    return total


@portable
def row_range(nodes: Nodes, frontier: Frontier, node: int, segment: int) -> tuple[int, int]:
    """Return the start, in their half, and the count of this worker's rows of a (segment, node)."""
    if node == 0:
        start, begin = nodes.segments[segment, 0], nodes.segments[segment, 1]
        return start + begin, nodes.segments[segment, 2] - begin
    split, side = (node - 1) >> 1, (node - 1) & 1
    before = frontier.own_counts[split, segment, 0] if side else 0
    return frontier.begins[split, segment] + before, frontier.own_counts[split, segment, side]
