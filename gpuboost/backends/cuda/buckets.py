"""Launches of `kernels/buckets.cu`."""

from gpuboost.backends.cuda.shapes import SCATTER_CHUNK, STAGED_BUCKETS
from gpuboost.backends.layout import level_buckets
from gpuboost.backends.structs import Buckets, Nodes, Packed
from gpuboost.runtime.launcher import Launcher


def fill_buckets(gpu: Launcher, nodes: Nodes, packed: Packed, buckets: Buckets, level: int) -> None:
    arguments = nodes, packed, buckets, level
    if level_buckets(nodes, level) <= STAGED_BUCKETS:
        grid = gpu.blocks(nodes.n_rows, each=SCATTER_CHUNK), nodes.n_parts
        gpu.launch("buckets.scatter_staged", grid, STAGED_BUCKETS, *arguments)
    else:
        gpu.launch("buckets.plan_buckets", 1, 256, nodes, buckets, level)
        gpu.over("buckets.scatter_direct", nodes.n_rows, *arguments, layers=(nodes.n_parts,))
