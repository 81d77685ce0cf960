"""Launches of `kernels/score.cu`."""

from gpuboost.backends.cuda.shapes import SCORE_THREADS, whole_warps
from gpuboost.backends.frontier import Batch, Frontier
from gpuboost.backends.structs import Band, Draws, Histograms, Nodes, Packed, Search
from gpuboost.runtime.launcher import Launcher


def ways_at(search: Search, nodes: Nodes, level: int) -> int:
    """How many blocks share a feature: a power of two, and no more than a score has terms."""
    n_prefixes = (nodes.n_parts + 1) // 2
    n_terms = n_prefixes << level if nodes.symmetric else n_prefixes
    return min(search.most_ways, 1 << (n_terms.bit_length() - 1))


def most_sites(nodes: Nodes, batch: Batch) -> int:
    return 1 if nodes.symmetric or batch.wave == 0 else 2 * batch.size


def score(
    gpu: Launcher,
    search: Search,
    histograms: Histograms,
    nodes: Nodes,
    frontier: Frontier,
    packed: Packed,
    draws: Draws,
    batch: Batch,
    band: Band,
) -> None:
    ways = ways_at(search, nodes, batch.wave)
    grid = (band.end - band.begin) * most_sites(nodes, batch), ways
    threads = min(SCORE_THREADS, whole_warps(band.most_bins + ways))
    arguments = search, histograms, nodes, frontier, packed, draws, batch, band
    gpu.launch("score.score", grid, threads, *arguments)
