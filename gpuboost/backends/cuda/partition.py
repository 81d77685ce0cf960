"""These stages launch the kernels of `kernels/partition.cu`."""

from gpuboost.backends.cuda.score import ways_at
from gpuboost.backends.cuda.shapes import PARTITION_ROWS
from gpuboost.backends.structs import Bins, Nodes, SplitSearch
from gpuboost.runtime.launcher import ROW_THREADS, Launcher

_REPEATED_CHOICES = 2048  # with more contenders, a launch is cheaper than every block choosing


def partition(gpu: Launcher, search: SplitSearch, bins: Bins, nodes: Nodes, depth: int) -> None:
    ways = ways_at(search, nodes, depth)
    if search.n_features * ways > _REPEATED_CHOICES:
        arguments = search, bins, nodes._replace(n_rows=0), depth, ways
        gpu.launch("partition.partition", 1, ROW_THREADS, *arguments)  # it only chooses
        ways = 0  # which tells `partition` that the split is chosen
    n_strips = nodes.n_rows // PARTITION_ROWS + 1
    gpu.over("partition.partition", n_strips, search, bins, nodes, depth, ways)


def route(gpu: Launcher, bins: Bins, nodes: Nodes) -> None:
    n_permutations = len(nodes.leaves)
    count = max(nodes.n_eval_rows, nodes.n_rows if n_permutations > 1 else 0)
    if count:
        gpu.over("partition.route", count, bins, nodes, layers=(n_permutations,))
