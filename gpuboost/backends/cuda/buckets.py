"""These stages launch the kernels of `kernels/buckets.cu`."""

from gpuboost.backends.cuda.shapes import SCATTER_CHUNK, STAGED_BUCKETS
from gpuboost.backends.layout import buckets_at_depth
from gpuboost.backends.structs import Buckets, FixedPointGradients, Nodes
from gpuboost.runtime.launcher import Launcher


def fill_buckets(
    gpu: Launcher, nodes: Nodes, quantized: FixedPointGradients, buckets: Buckets, depth: int
) -> None:
    arguments = nodes, quantized, buckets, depth
    if buckets_at_depth(nodes, depth) <= STAGED_BUCKETS:
        grid = gpu.blocks(nodes.n_rows, each=SCATTER_CHUNK), nodes.n_segments
        gpu.launch("buckets.scatter_staged", grid, STAGED_BUCKETS, *arguments)
    else:
        gpu.launch("buckets.plan_buckets", 1, 256, nodes, buckets, depth)
        gpu.over("buckets.scatter_direct", nodes.n_rows, *arguments, layers=(nodes.n_segments,))
