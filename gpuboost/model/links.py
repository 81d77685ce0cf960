"""Turns raw outputs into predictions. The twin of `apply_link` in `kernels/predict.cu`."""

from enum import IntEnum

import numpy as np

from gpuboost.runtime.arithmetic import exp, sigmoid
from gpuboost.runtime.jit import jit


class Link(IntEnum):
    """The function that turns a row's raw outputs into probabilities or values."""

    IDENTITY = 0
    EXP = 1
    SORTED = 2  # several quantiles, put in order so that they never cross
    GAUSSIAN = 3  # the mean, and the logarithm of the standard deviation
    BINARY = 4  # one log-odds, giving the probabilities of both classes
    SOFTMAX = 5
    MULTILABEL = 6
    SIGMOID = 7  # a regressor's probabilities


CLASS_LINKS = (Link.BINARY, Link.SOFTMAX, Link.MULTILABEL)


def width_after(link: Link, n_outputs: int) -> int:
    """Return the number of columns that a link makes of so many raw outputs."""
    return 2 if link == Link.BINARY else n_outputs


def apply_link(link: Link, raw: np.ndarray) -> np.ndarray:
    """Apply a link to (rows, outputs), and return (rows, `width_after`)."""
    if link == Link.IDENTITY:
        return raw
    out = np.empty((len(raw), width_after(link, raw.shape[1])))
    _apply(int(link), np.ascontiguousarray(raw), out)
    return out


@jit
def _apply(link: int, raw: np.ndarray, out: np.ndarray) -> None:
    n_outputs = raw.shape[1]
    for row in range(len(raw)):
        if link == Link.BINARY:
            out[row, 0], out[row, 1] = sigmoid(-raw[row, 0]), sigmoid(raw[row, 0])
        elif link == Link.GAUSSIAN:
            out[row, 0], out[row, 1] = raw[row, 0], exp(raw[row, 1])
        elif link == Link.SOFTMAX:
            top, total = raw[row, 0], 0.0
            for k in range(n_outputs):
                top = max(top, raw[row, k])
            for k in range(n_outputs):
                out[row, k] = exp(raw[row, k] - top)
                total += out[row, k]
            for k in range(n_outputs):
                out[row, k] /= total
        elif link == Link.SORTED:
            for k in range(n_outputs):
                at = k
                while at and out[row, at - 1] > raw[row, k]:
                    out[row, at] = out[row, at - 1]
                    at -= 1
                out[row, at] = raw[row, k]
        else:
            for k in range(n_outputs):
                out[row, k] = exp(raw[row, k]) if link == Link.EXP else sigmoid(raw[row, k])


def decide(link: Link, classes: np.ndarray | None, linked: np.ndarray) -> np.ndarray:
    """Return the labels or values that `predict` gives, from the link's (rows, width)."""
    if classes is None:
        return linked[:, 0] if link == Link.GAUSSIAN else squeezed(linked)
    if link == Link.MULTILABEL:
        return (linked > 0.5).astype(classes.dtype)
    return classes[linked.argmax(axis=1)]


def squeezed(matrix: np.ndarray) -> np.ndarray:
    """Return a matrix of one column as a vector, and any other unchanged."""
    return matrix[:, 0] if matrix.shape[1] == 1 else matrix
