"""Launches of `kernels/sparse.cu`."""

from gpuboost.backends.layout import most_buckets
from gpuboost.backends.structs import Band, Bins, Buckets, Histograms, Nodes, Packed
from gpuboost.runtime.launcher import Launcher

_THREADS_A_ROW = 4  # so that a warp has several rows


def add_sparse_histograms(
    gpu: Launcher,
    bins: Bins,
    packed: Packed,
    nodes: Nodes,
    buckets: Buckets,
    histograms: Histograms,
    level: int,
    band: Band,
) -> None:
    planes = (packed.n_searched,)
    n_buckets = most_buckets(nodes, buckets, level)
    arguments = bins, packed, nodes, buckets, histograms, level, band
    gpu.over("sparse.add_entries", _THREADS_A_ROW * packed.n_slots, *arguments, layers=planes)
    n_sums = 2 * n_buckets * (band.end - band.begin)
    filled = bins, nodes, buckets, histograms, level, band
    gpu.over("sparse.fill_zero_bins", n_sums, *filled, layers=planes)
    gpu.over("sparse.clear_totals", 2 * n_buckets, histograms, n_buckets, band, layers=planes)
