"""Fitting on several workers in threads, each with a row range of every table."""

import threading
from unittest import mock

import numpy as np
from sklearn.base import clone

from gpuboost.dataset import whole
from gpuboost.devices.sharing import on_own_device
from gpuboost.estimators.arguments import arguments_by_table, initial_model, open_tables
from gpuboost.training.fit import fit
from tests.thread_workers import in_threads

# Each worker's fraction of the rows.
DIVISIONS = {1: [1], 2: [0.71, 0.29], 7: [0.02, 0.3, 0, 0.13, 0.005, 0.4, 0.145]}


def fit_on_shards(
    estimator, X, y, arguments, fractions, watch=lambda workers: workers, small_rows=0
):
    """Each worker's fitted estimator. Evaluation sets are divided the other way round.

    Workers share the rows of every dataset of more than `small_rows`.
    """

    def row_range(rows, rank, fractions):
        ends = np.round(np.cumsum([0, *fractions]) * rows.shape[0]).astype(int)
        return rows[ends[rank] : ends[rank + 1]]

    ended = threading.Event()

    def work(workers):
        by_row = {
            name: rows
            for name, rows in arguments.items()
            if name in ("sample_weight", "offset", "group_id", "groups")
        }
        own = {
            name: row_range(rows, workers.rank, fractions)
            for name, rows in ({"X": X, "y": y} | by_row).items()
        }
        eval_set, by_set = arguments.get("eval_set"), {}
        if eval_set:
            eval_set = tuple(row_range(rows, workers.rank, fractions[::-1]) for rows in eval_set)
            by_set = {
                name: [row_range(arguments[f"{name}_eval_set"][0], workers.rank, fractions[::-1])]
                for name in by_row.keys() - {"groups"}
            }
        tables, fitted = arguments_by_table(own, eval_set, **by_set), clone(estimator)
        parameters, workers = fitted._parameters(), watch(workers)
        init_model = initial_model(arguments.get("init_model"))
        task = fitted._named_task(open_tables(tables, whole=False), workers, init_model)
        with on_own_device(parameters.device, parameters.n_jobs, workers, ended) as (
            backend,
            summing,
        ):
            fit(parameters, task, backend, fitted._adopt, summing)
        return fitted

    try:
        with mock.patch.object(whole, "MOST_ROWS", small_rows):
            return in_threads(len(fractions), work)
    finally:
        ended.set()
