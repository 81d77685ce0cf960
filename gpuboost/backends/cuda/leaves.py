"""These stages launch the kernels of `kernels/leaves.cu`."""

import math

from gpuboost.backends.cuda.shapes import STAGED_LEAVES, whole_warps
from gpuboost.backends.structs import Draws, Gradients, Leaves, Models, Nodes, Quantiles, Rows
from gpuboost.runtime.launcher import Launcher

_ROWS_A_COPY = 8  # of a leaf, in one block


def sum_leaves(
    gpu: Launcher,
    leaves: Leaves,
    gradients: Gradients,
    rows: Rows,
    models: Models,
    nodes: Nodes,
    draws: Draws,
) -> None:
    layers = models.n_models, models.n_outputs
    blocks = gpu.blocks(rows.n_rows, math.prod(layers), each=1024)
    # More copies spare conflicts, but each has to be cleared and added up.
    worthwhile = max(1, rows.n_rows // blocks // (_ROWS_A_COPY * leaves.n_leaves))
    copies = min(STAGED_LEAVES // leaves.n_leaves, 1 << (worthwhile.bit_length() - 1), 32)
    arguments = leaves, gradients, rows, models, nodes, draws, copies
    shared = 24 * leaves.n_leaves * copies
    gpu.launch("leaves.sum_leaves", (blocks, *layers), 256, *arguments, shared=shared)


def leaf_values(
    gpu: Launcher,
    leaves: Leaves,
    gradients: Gradients,
    quantiles: Quantiles,
    models: Models,
    nodes: Nodes,
    refining: bool,
    rate: float,
) -> None:
    n_outputs, threads = models.n_outputs, min(256, whole_warps(leaves.n_leaves))
    launches = [(0, n_outputs + 1)]  # each with its first output and their number
    if leaves.least_weight:  # the weights must then be known first
        launches = [(n_outputs, 1), (0, n_outputs)]
    for first, count in launches:
        arguments = leaves, gradients, quantiles, models, nodes, first, refining, rate
        gpu.launch("leaves.leaf_values", (models.n_models, count), threads, *arguments)
