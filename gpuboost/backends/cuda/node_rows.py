"""These stages launch the kernels of `kernels/node_rows.cu`."""

from gpuboost.backends.cuda.shapes import ROWS_A_LANE
from gpuboost.backends.frontier import Frontier
from gpuboost.backends.structs import Bins, Nodes
from gpuboost.runtime.launcher import Launcher


def split_rows(gpu: Launcher, bins: Bins, nodes: Nodes, frontier: Frontier, wave: int) -> None:
    n_threads = frontier.n_positions // ROWS_A_LANE
    gpu.over("node_rows.split_rows", n_threads, bins, nodes, frontier, wave)


def find_leaves(gpu: Launcher, bins: Bins, nodes: Nodes, frontier: Frontier) -> None:
    gpu.over("node_rows.mark_leaves", nodes.n_rows, nodes, frontier)
    n_permutations = len(nodes.leaves)
    count = max(nodes.n_eval_rows, nodes.n_rows if n_permutations > 1 else 0)
    if count:
        gpu.over("node_rows.route_by_node", count, bins, nodes, frontier, layers=(n_permutations,))
