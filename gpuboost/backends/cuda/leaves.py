"""Launches of `kernels/leaves.cu`."""

from gpuboost.backends.cuda.shapes import STAGED_LEAVES
from gpuboost.backends.structs import Draws, Gradients, Leaves, Models, Nodes, Quantiles, Rows
from gpuboost.runtime.launcher import Launcher


def sum_leaves(
    gpu: Launcher,
    leaves: Leaves,
    gradients: Gradients,
    rows: Rows,
    models: Models,
    nodes: Nodes,
    draws: Draws,
) -> None:
    n_sums = models.n_outputs + 1
    grid = gpu.blocks(rows.n_rows, models.n_models * n_sums, each=1024), models.n_models, n_sums
    shared = 16 * leaves.n_leaves if leaves.n_leaves <= STAGED_LEAVES else 0
    arguments = leaves, gradients, rows, models, nodes, draws
    gpu.launch("leaves.sum_leaves", grid, 256, *arguments, shared=shared)


def leaf_values(
    gpu: Launcher,
    leaves: Leaves,
    gradients: Gradients,
    quantiles: Quantiles,
    models: Models,
    refining: bool,
    rate: float,
) -> None:
    arguments = leaves, gradients, quantiles, models, refining, rate
    gpu.over("leaves.leaf_values", leaves.sums.size // 2, *arguments)
