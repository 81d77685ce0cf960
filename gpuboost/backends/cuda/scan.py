"""Launches of `kernels/scan.cu`."""

from gpuboost.backends.cuda.shapes import whole_warps
from gpuboost.backends.layout import most_buckets
from gpuboost.backends.structs import Band, Buckets, Histograms, Nodes
from gpuboost.runtime.launcher import Launcher


def scan(
    gpu: Launcher, histograms: Histograms, nodes: Nodes, buckets: Buckets, level: int, band: Band
) -> None:
    grid = most_buckets(nodes, buckets, level) * (band.end - band.begin), histograms.n_searched
    arguments = histograms, nodes, buckets, level, band
    gpu.launch("scan.scan", grid, whole_warps(band.most_bins), *arguments)
