"""These stages launch the kernels of `kernels/unseen.cu`."""

from gpuboost.backends.cuda.shapes import whole_warps
from gpuboost.backends.structs import Bins, Draws, Models, Nodes, Ring, Unseen
from gpuboost.runtime.launcher import Launcher


def shift_unseen(
    gpu: Launcher,
    unseen: Unseen,
    bins: Bins,
    models: Models,
    nodes: Nodes,
    ring: Ring,
    draws: Draws,
) -> None:
    grid, threads = (unseen.n_columns, unseen.n_layers), min(256, whole_warps(nodes.most_leaves))
    gpu.launch("unseen.find_shifts", grid, threads, unseen, bins, models, nodes, ring, draws)
    gpu.over("unseen.add_shifts", models.n_eval_rows, unseen, models, bins.stride)
