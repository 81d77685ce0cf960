"""Launches of `kernels/monotone.cu`."""

from gpuboost.backends.structs import Leaves, Models, Nodes, Search
from gpuboost.runtime.launcher import Launcher


def project(
    gpu: Launcher,
    leaves: Leaves,
    search: Search,
    nodes: Nodes,
    models: Models,
    rate: float,
) -> None:
    grid = models.n_models, search.constrained_outputs
    gpu.launch("monotone.project", grid, 64, leaves, search, nodes, models, rate)
