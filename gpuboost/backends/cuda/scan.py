"""Launches of `kernels/scan.cu`."""

from gpuboost.backends.cuda.shapes import whole_warps
from gpuboost.backends.layout import buckets_a_part
from gpuboost.backends.structs import Band, Histograms, Nodes
from gpuboost.runtime.launcher import Launcher


def scan(gpu: Launcher, histograms: Histograms, nodes: Nodes, level: int, band: Band) -> None:
    n_buckets = nodes.n_parts * buckets_a_part(nodes, level)
    grid = n_buckets * (band.end - band.begin), histograms.n_searched
    gpu.launch("scan.scan", grid, whole_warps(band.most_bins), histograms, nodes, level, band)
