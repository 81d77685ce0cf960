"""These stages launch the kernels of `kernels/sparse.cu`."""

from gpuboost.backends.layout import most_buckets
from gpuboost.backends.structs import (
    Bins,
    Buckets,
    FeatureBatch,
    FixedPointGradients,
    Histograms,
    Nodes,
)
from gpuboost.runtime.launcher import Launcher

_THREADS_A_ROW = 4  # so that a warp has several rows


def add_sparse_histograms(
    gpu: Launcher,
    bins: Bins,
    quantized: FixedPointGradients,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    depth: int,
    batch: FeatureBatch,
) -> None:
    channels = (quantized.n_searched,)
    n_buckets = most_buckets(nodes, buckets, depth)
    arguments = bins, quantized, nodes, buckets, histograms, depth, batch
    n_threads = _THREADS_A_ROW * quantized.n_positions
    gpu.over("sparse.add_entries", n_threads, *arguments, layers=channels)
    n_sums = 2 * n_buckets * (batch.end - batch.begin)
    filled = bins, nodes, buckets, histograms, depth, batch
    gpu.over("sparse.fill_zero_bins", n_sums, *filled, layers=channels)
    gpu.over("sparse.clear_totals", 2 * n_buckets, histograms, n_buckets, batch, layers=channels)
