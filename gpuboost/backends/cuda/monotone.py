"""These stages launch the kernels of `kernels/monotone.cu`."""

from gpuboost.backends.structs import Leaves, Models, Nodes, SplitSearch
from gpuboost.runtime.launcher import Launcher


def project(
    gpu: Launcher, leaves: Leaves, search: SplitSearch, nodes: Nodes, models: Models, rate: float
) -> None:
    grid = models.n_models, search.constrained_outputs
    gpu.launch("monotone.project", grid, 64, leaves, search, nodes, models, rate)
