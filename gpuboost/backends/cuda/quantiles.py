"""These stages launch the kernels of `kernels/quantiles.cu`."""

from gpuboost.backends.structs import Draws, Leaves, Models, Nodes, Quantiles, Rows
from gpuboost.runtime.launcher import Launcher

_ROWS_A_BLOCK = 2048  # fewer would not repay the flush of its sums


def count_digits(
    gpu: Launcher,
    quantiles: Quantiles,
    rows: Rows,
    models: Models,
    nodes: Nodes,
    draws: Draws,
    shift: int,
) -> None:
    arguments = quantiles, rows, models, nodes, draws, shift
    layers = models.n_models, models.n_outputs
    blocks = gpu.blocks(rows.n_rows, models.n_models * models.n_outputs, each=_ROWS_A_BLOCK)
    gpu.launch("quantiles.count_digits", (blocks, *layers), 256, *arguments)


def pick_digits(
    gpu: Launcher, quantiles: Quantiles, leaves: Leaves, models: Models, nodes: Nodes, shift: int
) -> None:
    arguments = quantiles, leaves, models, nodes, shift
    gpu.launch("quantiles.pick_digits", leaves.steps.size, 32, *arguments)
