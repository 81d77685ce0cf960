"""One pass of the linear fits of a text's or a vector's terms."""

import numpy as np

from gpuboost.backends.cpu.tables import u
from gpuboost.backends.feature_structs import FITS, Fits, Terms
from gpuboost.runtime.jit import jit
from gpuboost.runtime.machine.intrinsics import use_widest_vectors
from gpuboost.runtime.threads import Threads


def term_sums(cpu: Threads, terms: Terms, fits: Fits) -> np.ndarray:
    cost = 10 * len(terms.places) / max(1, terms.n_rows)
    return np.sum(cpu.spread(_term_sums, terms.n_rows, cost, terms, fits), axis=0)


@jit
def _term_sums(terms: Terms, fits: Fits, begin: int, end: int) -> np.ndarray:
    use_widest_vectors()
    places, values, weights = terms.places, terms.values, fits.weights
    totals = np.zeros(weights.shape, np.int64)
    sums = np.empty(FITS, np.int64)
    amounts = np.empty(FITS, np.int32)
    for row in range(begin, end):
        first, last = u(terms.row_starts[row]), u(terms.row_starts[row + 1])
        sums[:] = 0
        for at in range(first, last):
            value, place = np.int64(np.int8(values[at])), u(places[at])
            for fit in range(FITS):
                sums[fit] += value * weights[place, fit]
        a, b, c = fits.factors[terms.folds[row]]
        for fit in range(FITS):
            unweighted = a[fit] * terms.targets[row] + b[fit] * sums[fit] + c[fit]
            amounts[fit] = np.int32(terms.row_weights[row] * unweighted)
        for at in range(first, last):
            value, place = np.int64(np.int8(values[at])), u(places[at])
            value = value * value if fits.squared else value
            for fit in range(FITS):
                totals[place, fit] += value * amounts[fit]
    return totals
