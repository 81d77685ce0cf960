"""These stages launch the kernels of `kernels/update.cu`."""

from gpuboost.backends.structs import Draws, Gradients, Leaves, Models, Nodes, Ring
from gpuboost.runtime.launcher import Launcher


def advance(
    gpu: Launcher, models: Models, nodes: Nodes, leaves: Leaves, gradients: Gradients
) -> None:
    arguments = models, nodes, leaves, gradients
    gpu.over("update.advance", models.n_rows // 4, *arguments, layers=(models.n_models,))


def add_tree(
    gpu: Launcher,
    models: Models,
    nodes: Nodes,
    leaves: Leaves,
    gradients: Gradients,
    ring: Ring,
    draws: Draws,
) -> None:
    count = max(models.n_rows // 4, leaves.n_leaves * models.n_outputs)
    arguments = models, nodes, leaves, gradients, ring, draws
    gpu.over("update.add_tree", count, *arguments, layers=(models.n_models,))
    if models.n_eval_rows:
        gpu.over("update.add_to_evaluation", models.n_eval_rows, models, nodes, ring, draws)
