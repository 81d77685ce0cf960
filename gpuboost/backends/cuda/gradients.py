"""These stages launch the kernels of `kernels/gradients.cu`."""

from gpuboost.backends.structs import Draws, Gradients, Models, Objective, Rows
from gpuboost.runtime.launcher import Launcher


def gradients(
    gpu: Launcher,
    objective: Objective,
    rows: Rows,
    models: Models,
    out: Gradients,
    draws: Draws,
    refining: bool,
) -> None:
    arguments = objective, rows, models, out, draws, refining
    gpu.over("gradients.gradients", rows.n_rows, *arguments, layers=(models.n_models,))
