"""Launches of `kernels/quantiles.cu`."""

from gpuboost.backends.structs import Draws, Leaves, Models, Nodes, Quantiles, Rows
from gpuboost.runtime.launcher import Launcher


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
    gpu.over("quantiles.count_digits", rows.n_rows, *arguments, layers=layers)


def pick_digits(
    gpu: Launcher, quantiles: Quantiles, leaves: Leaves, models: Models, shift: int
) -> None:
    gpu.over("quantiles.pick_digits", leaves.steps.size, quantiles, leaves, models, shift)
