"""Launches of `kernels/quantize.cu`."""

from gpuboost.backends.structs import Draws, Gradients, Models, Packed
from gpuboost.runtime.launcher import Launcher


def quantize(
    gpu: Launcher, models: Models, gradients: Gradients, packed: Packed, draws: Draws
) -> None:
    arguments = models, gradients, packed, draws
    gpu.over("quantize.quantize", models.n_rows, *arguments, layers=(models.n_prefixes,))
