"""These stages launch the kernels of `kernels/quantize.cu`."""

from gpuboost.backends.structs import Draws, FixedPointGradients, Gradients, Models
from gpuboost.runtime.launcher import Launcher


def quantize(
    gpu: Launcher,
    models: Models,
    gradients: Gradients,
    quantized: FixedPointGradients,
    draws: Draws,
) -> None:
    arguments = models, gradients, quantized, draws
    gpu.over("quantize.quantize", models.n_rows, *arguments, layers=(models.n_prefixes,))
