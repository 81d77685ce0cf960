"""Launches of `kernels/score.cu`."""

from gpuboost.backends.cuda.shapes import SCORE_THREADS, whole_warps
from gpuboost.backends.layout import n_sites
from gpuboost.backends.structs import Band, Draws, Histograms, Nodes, Packed, Search
from gpuboost.runtime.launcher import Launcher


def ways_at(search: Search, nodes: Nodes, level: int) -> int:
    """How many blocks share a feature: a power of two, and no more than a score has terms."""
    n_prefixes = (nodes.n_parts + 1) // 2
    n_terms = n_prefixes << level if nodes.symmetric else n_prefixes
    return min(search.most_ways, 1 << (n_terms.bit_length() - 1))


def score(
    gpu: Launcher,
    search: Search,
    histograms: Histograms,
    nodes: Nodes,
    packed: Packed,
    draws: Draws,
    level: int,
    band: Band,
) -> None:
    ways = ways_at(search, nodes, level)
    grid = (band.end - band.begin) * n_sites(nodes, level), ways
    threads = min(SCORE_THREADS, whole_warps(band.most_bins + ways))
    gpu.launch("score.score", grid, threads, search, histograms, nodes, packed, draws, level, band)
