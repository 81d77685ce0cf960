"""These stages launch the kernels of `kernels/frontier.cu`."""

from gpuboost.backends.cuda.score import most_split_groups
from gpuboost.backends.cuda.shapes import whole_warps
from gpuboost.backends.frontier import Frontier, NodeBatch
from gpuboost.backends.structs import Buckets, Nodes, SplitSearch
from gpuboost.runtime.launcher import Launcher

_ITEMS_A_THREAD = 4  # in a single block, whose barriers cost more with more warps


def _one_block(n_items: int) -> int:
    return min(1024, whole_warps(1 + n_items // _ITEMS_A_THREAD))


def open_nodes(
    gpu: Launcher, nodes: Nodes, frontier: Frontier, buckets: Buckets, node_batch: NodeBatch
) -> None:
    threads = _one_block(node_batch.size * nodes.n_segments)
    gpu.launch("frontier.open_nodes", 1, threads, nodes, frontier, buckets, node_batch)


def propose_splits(
    gpu: Launcher, search: SplitSearch, nodes: Nodes, frontier: Frontier, node_batch: NodeBatch
) -> None:
    grid, threads = most_split_groups(nodes, node_batch), min(128, whole_warps(search.n_features))
    gpu.launch("frontier.propose_splits", grid, threads, search, nodes, frontier, node_batch)


def pick_splits(gpu: Launcher, nodes: Nodes, frontier: Frontier, wave: int, size: int) -> None:
    threads = _one_block(min(2 << wave, 2 * nodes.most_leaves))
    gpu.launch("frontier.pick_splits", 1, threads, nodes, frontier, wave, size)
