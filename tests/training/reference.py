"""Ordered boosting in float64, written to be read. Rows are in the order of the permutation."""

from itertools import pairwise

import numpy as np


def squared(y, raw):
    return y - raw, np.ones_like(raw)


def logistic(y, raw):
    p = 1 / (1 + np.exp(-raw))
    return y - p, p * (1 - p)


def softmax(y, raw):
    p = np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True)
    return y - p, p * (1 - p)


def boost(X, y, derivatives, start, ordered, cosine, n_trees, depth, rate, l2):
    """The final model's raw output for the training rows. `y` is (rows, outputs)."""
    n = len(X)
    prefixes = [*pairwise([n // 16, n // 8, n // 4, n // 2, n])] if ordered else [(n, n)]
    models = [(body, np.tile(start, (end, 1))) for body, end in [*prefixes, (n, n)]]
    candidates = [X[:, f] > value for f in range(X.shape[1]) for value in np.unique(X[:, f])[:-1]]
    for _ in range(n_trees):
        slopes = [derivatives(y[: len(raw)], raw) for _, raw in models]
        leaves, unused = np.zeros(n, int), list(candidates)
        for _ in range(depth):
            scores = [_score(2 * leaves + side, prefixes, slopes, cosine, l2) for side in unused]
            leaves = 2 * leaves + unused.pop(int(np.argmax(scores)))
        for (body, raw), (g, h) in zip(models, slopes, strict=True):
            raw += rate * _weights(leaves[:body], g[:body], h[:body], l2)[leaves[: len(raw)]]
    return models[-1][1]


def _sums(leaves, values):
    return np.array([values[leaves == leaf].sum(axis=0) for leaf in range(16)])


def _weights(leaves, g, h, l2):
    return _sums(leaves, g) / (_sums(leaves, h) + l2)


def _score(leaves, prefixes, slopes, cosine, l2):
    agreement = size = 0.0
    for (body, end), (g, h) in zip(prefixes, slopes, strict=False):
        w = _weights(leaves[:body], g[:body], h[:body], l2)
        tail = slice(body, end) if body < end else slice(end)
        agreement += np.sum(w * _sums(leaves[tail], g[tail]))
        size += np.sum(w * w * _sums(leaves[tail], h[tail]))
    if cosine:
        return agreement / np.sqrt(size)
    return agreement - size / 2 if body < end else agreement  # XGBoost's G * G / (H + l2)
