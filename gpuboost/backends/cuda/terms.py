"""These stages launch the kernels of `kernels/terms.cu`."""

import numpy as np

from gpuboost.backends.feature_structs import FITS, Fits, Terms
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.launcher import Launcher


def term_sums(gpu: Launcher, terms: Terms, fits: Fits) -> Array:
    totals = gpu.cupy.zeros(fits.weights.shape, np.int64)
    gpu.over("terms.term_sums", terms.n_rows * FITS, terms, fits, totals)
    return totals
