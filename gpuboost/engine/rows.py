"""These functions put a dataset's targets, weights and queries on the device."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.backends.structs import LAMBDA_ONE, Queries, Rows
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.metrics.queries import ideal_gains, rank_discounts
from gpuboost.problem.problem import Problem
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.float32 import narrowed

STEP_ROWS = 1 << 20  # rows converted at a time, to bound the temporaries


def in_steps(count: int) -> Iterator[slice]:
    """Yield slices that cover `count` rows, `STEP_ROWS` at a time."""
    return (slice(begin, min(begin + STEP_ROWS, count)) for begin in range(0, count, STEP_ROWS))


def is_weighted(dataset: Dataset) -> bool:
    """Return whether the training set or any evaluation set has weights."""
    weights = [one.weights for one in dataset.sets]  # all workers must ask every set
    return any(one is not None for one in weights)


def device_rows(problem: Problem, dataset: Dataset) -> Rows:
    """Return the targets, in the units of training, and the weights of all sets."""
    backend, units, weighted = dataset.backend, problem.units, is_weighted(dataset)
    n_targets, stride = dataset.train.targets.shape[1], aligned(dataset.n_all_rows)
    targets = backend.zeros((n_targets, stride), np.float32)
    for examples, span in zip(dataset.sets, dataset.spans, strict=True):
        for step in in_steps(len(examples)):
            scaled = narrowed(problem.loss.scaled(units, examples.targets[step]))
            targets[:, span][:, step] = backend.put(scaled.T)
    weights = backend.zeros((0,), np.float32)
    if weighted:
        weights = device_weights(dataset, dataset.sets, dataset.spans)
    n_rows, has_missing = len(dataset.train), dataset.train.has_missing_targets
    return Rows(targets, weights, weighted, n_targets, n_rows, stride, has_missing)


def device_weights(dataset: Dataset, sets: Sequence[Examples], spans: Sequence[slice]) -> Array:
    """Return (stride,) float32 weights, with each set's at its span, and 1 where it has none."""
    weights = dataset.backend.zeros((aligned(dataset.n_all_rows),), np.float32)
    for examples, span in zip(sets, spans, strict=True):
        if examples.weights is None:
            weights[span] = 1.0
            continue
        for step in in_steps(len(examples)):
            weights[span][step] = dataset.backend.put(narrowed(examples.weights[step]))
    return weights


def device_queries(dataset: Dataset, n_positions: int) -> Queries:
    """Return the queries of a ranking task, with scratch space for `n_positions` predictions."""
    put = dataset.backend.put
    sizes = np.concatenate([one.group_sizes for one in dataset.sets])
    ideal = np.concatenate([ideal_gains(one, None) for one in dataset.sets])
    gains = np.concatenate([one.targets[:, 0] for one in dataset.sets])
    starts, largest = np.cumsum(np.append(0, sizes)), np.zeros(0)
    if len(sizes):
        largest = np.maximum(np.maximum.reduceat(gains, starts[:-1]), 1e-20)
    return Queries(
        query_of=put(np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)),
        starts=put(starts.astype(np.int32)),
        units=put(narrowed(np.where(ideal > 0, LAMBDA_ONE / largest, 0.0))),
        scales=put(narrowed(largest / LAMBDA_ONE / np.where(ideal > 0, ideal, np.inf))),
        discounts=put(narrowed(rank_discounts(sizes))),
        ranks=dataset.backend.zeros((n_positions,), np.int32),
        leaders=dataset.backend.zeros((n_positions,), np.int32),
    )
