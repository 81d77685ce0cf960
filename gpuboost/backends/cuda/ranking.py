"""These stages launch the kernels of `kernels/ranking.cu`."""

from gpuboost.backends.structs import Gradients, Models, Queries, Rows
from gpuboost.runtime.launcher import Launcher


def rank_gradients(
    gpu: Launcher, queries: Queries, rows: Rows, models: Models, out: Gradients
) -> None:
    layers = (models.n_models,)
    gpu.over("ranking.rank_rows", rows.n_rows, queries, models, layers=layers)
    gpu.over("ranking.lambdas", rows.n_rows, queries, rows, models, out, layers=layers)
