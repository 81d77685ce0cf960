"""Launches of `kernels/partition.cu`."""

from gpuboost.backends.cuda.score import ways_at
from gpuboost.backends.cuda.shapes import PARTITION_ROWS, whole_warps
from gpuboost.backends.layout import n_sites
from gpuboost.backends.structs import Bins, Nodes, Search
from gpuboost.runtime.launcher import Launcher

_REPEATED_CHOICES = 2048  # with more contenders, a launch is cheaper than every block choosing


def partition(gpu: Launcher, search: Search, bins: Bins, nodes: Nodes, level: int) -> None:
    ways = ways_at(search, nodes, level)
    if not nodes.symmetric or search.n_features * ways > _REPEATED_CHOICES:
        threads = min(128, whole_warps(search.n_features))
        grid = n_sites(nodes, level)
        gpu.launch("partition.select_splits", grid, threads, search, nodes, level, ways)
        ways = 0  # which tells `partition` that the splits are chosen
    rows_a_thread = PARTITION_ROWS if nodes.symmetric else 4
    gpu.over(
        "partition.partition", nodes.n_rows // rows_a_thread + 1, search, bins, nodes, level, ways
    )


def route(gpu: Launcher, bins: Bins, nodes: Nodes) -> None:
    n_permutations = len(nodes.leaves)
    count = max(nodes.n_eval_rows, nodes.n_rows if n_permutations > 1 else 0)
    if count:
        gpu.over("partition.route", count, bins, nodes, layers=(n_permutations,))
