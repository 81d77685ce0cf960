"""These stages launch the kernels of `kernels/score.cu`."""

from gpuboost.backends.cuda.shapes import SCORE_THREADS, whole_warps
from gpuboost.backends.frontier import Frontier, NodeBatch
from gpuboost.backends.structs import (
    Draws,
    FeatureBatch,
    FixedPointGradients,
    Histograms,
    Nodes,
    SplitSearch,
)
from gpuboost.runtime.launcher import Launcher


def ways_at(search: SplitSearch, nodes: Nodes, tree_level: int) -> int:
    """Return how many blocks share a feature: a power of two, up to a score's number of terms."""
    n_prefixes = (nodes.n_segments + 1) // 2
    n_terms = n_prefixes << tree_level if nodes.symmetric else n_prefixes
    return min(search.most_ways, 1 << (n_terms.bit_length() - 1))


def most_split_groups(nodes: Nodes, node_batch: NodeBatch) -> int:
    """Return the most split groups that a batch of nodes can have."""
    return 1 if nodes.symmetric or node_batch.wave == 0 else 2 * node_batch.size


def score(
    gpu: Launcher,
    search: SplitSearch,
    histograms: Histograms,
    nodes: Nodes,
    frontier: Frontier,
    quantized: FixedPointGradients,
    draws: Draws,
    node_batch: NodeBatch,
    batch: FeatureBatch,
) -> None:
    ways = ways_at(search, nodes, node_batch.wave)
    grid = (batch.end - batch.begin) * most_split_groups(nodes, node_batch), ways
    threads = min(SCORE_THREADS, whole_warps(batch.most_bins + ways))
    arguments = search, histograms, nodes, frontier, quantized, draws, node_batch, batch
    gpu.launch("score.score", grid, threads, *arguments)
