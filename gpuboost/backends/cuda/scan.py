"""These stages launch the kernels of `kernels/scan.cu`."""

from gpuboost.backends.cuda.shapes import whole_warps
from gpuboost.backends.layout import most_buckets
from gpuboost.backends.structs import Buckets, FeatureBatch, Histograms, Nodes
from gpuboost.runtime.launcher import Launcher


def scan(
    gpu: Launcher,
    histograms: Histograms,
    nodes: Nodes,
    buckets: Buckets,
    depth: int,
    batch: FeatureBatch,
) -> None:
    grid = most_buckets(nodes, buckets, depth) * (batch.end - batch.begin), histograms.n_searched
    arguments = histograms, nodes, buckets, depth, batch
    gpu.launch("scan.scan", grid, whole_warps(batch.most_bins), *arguments)
