"""Fitting on several workers in threads, each with a stretch of every table."""

import threading
from unittest import mock

import numpy as np
from sklearn.base import clone

from gpuboost.dataset import whole
from gpuboost.devices.sharing import on_own_device
from gpuboost.estimators.arguments import call_of
from gpuboost.training.fit import fit
from tests.thread_workers import in_threads

# Each worker's share of the rows.
DIVISIONS = {1: [1], 2: [0.71, 0.29], 7: [0.02, 0.3, 0, 0.13, 0.005, 0.4, 0.145]}


def fit_on_shards(estimator, X, y, arguments, shares, watch=lambda workers: workers, small_rows=0):
    """Each worker's fitted estimator. Evaluation sets are divided the other way round.

    Workers share the rows of every dataset of more than `small_rows`.
    """

    def stretch(rows, rank, shares):
        ends = np.round(np.cumsum([0, *shares]) * rows.shape[0]).astype(int)
        return rows[ends[rank] : ends[rank + 1]]

    ended = threading.Event()

    def work(workers):
        by_row = {
            name: rows
            for name, rows in arguments.items()
            if name in ("sample_weight", "offset", "group_id", "groups")
        }
        own = {
            name: stretch(rows, workers.rank, shares)
            for name, rows in ({"X": X, "y": y} | by_row).items()
        }
        eval_set, by_set = arguments.get("eval_set"), {}
        if eval_set:
            eval_set = tuple(stretch(rows, workers.rank, shares[::-1]) for rows in eval_set)
            by_set = {
                name: [stretch(arguments[f"{name}_eval_set"][0], workers.rank, shares[::-1])]
                for name in by_row.keys() - {"groups"}
            }
        call, fitted = (
            call_of(own, eval_set, arguments.get("init_model"), **by_set),
            clone(estimator),
        )
        parameters, workers = fitted._parameters(), watch(workers)
        task = fitted._named_task(*call.opened(whole=False), call.init_model, workers)
        with on_own_device(parameters.device, parameters.n_jobs, workers, ended) as (
            backend,
            summing,
        ):
            fit(parameters, task, backend, fitted._adopt, summing)
        return fitted

    try:
        with mock.patch.object(whole, "MOST_ROWS", small_rows):
            return in_threads(len(shares), work)
    finally:
        ended.set()
