"""Launches of `kernels/frontier.cu`."""

from gpuboost.backends.cuda.score import most_sites
from gpuboost.backends.cuda.shapes import whole_warps
from gpuboost.backends.frontier import Batch, Frontier
from gpuboost.backends.structs import Buckets, Nodes, Search
from gpuboost.runtime.launcher import Launcher

_ITEMS_A_THREAD = 4  # in a single block, whose barriers cost more with more warps


def _one_block(n_items: int) -> int:
    return min(1024, whole_warps(1 + n_items // _ITEMS_A_THREAD))


def open_nodes(
    gpu: Launcher, nodes: Nodes, frontier: Frontier, buckets: Buckets, batch: Batch
) -> None:
    threads = _one_block(batch.size * nodes.n_parts)
    gpu.launch("frontier.open_nodes", 1, threads, nodes, frontier, buckets, batch)


def propose_splits(
    gpu: Launcher, search: Search, nodes: Nodes, frontier: Frontier, batch: Batch
) -> None:
    grid, threads = most_sites(nodes, batch), min(128, whole_warps(search.n_features))
    gpu.launch("frontier.propose_splits", grid, threads, search, nodes, frontier, batch)


def pick_splits(gpu: Launcher, nodes: Nodes, frontier: Frontier, wave: int, size: int) -> None:
    threads = _one_block(min(2 << wave, 2 * nodes.most_leaves))
    gpu.launch("frontier.pick_splits", 1, threads, nodes, frontier, wave, size)
