"""Runs are given to threads and workers, and no result depends on where they ran."""

import threading
from collections import Counter

import numpy as np
import pytest
from sklearn.base import clone

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from gpuboost.engine import side_by_side
from gpuboost.engine.run import Run
from tests.shards import DIVISIONS, fit_on_shards
from tests.tables import content, daily, linear, mixed, reviews, sparse_table

X, Y = mixed(150)
BRIEF = {"learning_rate": 0.9, "max_depth": 2, "device": "cpu"}
SHORT = BRIEF | {"n_estimators": 4}
CALLS = {
    "trials and a constant": (GPUBoostRegressor(**BRIEF, loss="quantile", quantile=0.7), X, Y, {}),
    "a forecast": (GPUBoostRegressor(**BRIEF, validation_split="last"), *daily(60, 2), {}),
    "members, with groups and a set": (
        GPUBoostClassifier(**SHORT, n_models=3, subsample=0.8, eval_metric="auc"),
        X,
        Y > 0,
        {"groups": np.arange(150) % 23, "eval_set": (X[:70], Y[:70] > 0)},
    ),
    "folds, with text and weights": (
        GPUBoostRegressor(**SHORT, cv=3, n_models=2),
        *reviews(150),
        {"sample_weight": np.arange(150) % 4},
    ),
    "folds of sparse rows": (GPUBoostRegressor(**SHORT, cv=2), *sparse_table(150), {}),
    "ranking": (GPUBoostRanker(**SHORT, cv=2, n_models=2), X, Y > 0, {"group_id": X["hour"].array}),
}


def outcome(fitted):
    folds = getattr(fitted, "cv_scores_", 0), getattr(fitted, "oof_predictions_", Y).tobytes()
    return content(fitted), fitted.evals_result_, fitted.learning_curves_, folds


@pytest.mark.parametrize("name", CALLS)
def test_placement_changes_nothing_with(name):
    model, table, y, arguments = CALLS[name]
    expected = outcome(clone(model).set_params(n_jobs=1).fit(table, y, **arguments))
    model = clone(model).set_params(n_jobs=2)
    assert outcome(model.fit(table, y, **arguments)) == expected
    # The workers hold all the rows, and then they share those of every run.
    for small_rows in (1_000, 0) if model.n_estimators != "auto" else (1_000,):
        on_workers = fit_on_shards(model, table, y, arguments, [0.7, 0, 0.3], small_rows=small_rows)
        assert outcome(on_workers[0]) == expected


class Counting:
    def __init__(self, workers, counts):
        self.workers, self.counts = workers, counts
        self.rank, self.count = workers.rank, workers.count

    def __getattr__(self, name):
        self.counts[self.rank] += 1
        return getattr(self.workers, name)


def test_a_small_fit_sends_no_message_by_tree(monkeypatch):
    monkeypatch.setattr(side_by_side, "_REPORT_SECONDS", 1e9)
    found = []
    for n_trees in (2, 200):
        counts, model = Counter(), GPUBoostRegressor(**BRIEF, n_estimators=n_trees, n_jobs=1, cv=2)
        watch = lambda workers, counts=counts: Counting(workers, counts)  # noqa: E731
        fit_on_shards(model, X, Y, {}, DIVISIONS[2], watch, small_rows=1_000)
        found.append(counts[0])
    assert found[0] == found[1]


@pytest.fixture
def built(monkeypatch):
    """For each run: its thread, its rows, and how many workers share them."""
    seen, build = [], Run.__init__

    def noted(run, cache, *arguments, **options):
        shard = cache.dataset.train.shard
        seen.append((threading.get_ident(), shard.total, shard.workers.count))
        build(run, cache, *arguments, **options)

    monkeypatch.setattr(Run, "__init__", noted)
    return seen


def test_the_trials_of_a_large_table_are_dealt_to_the_workers(monkeypatch, built):
    monkeypatch.setattr("gpuboost.training.tuning.search.MOST_ROWS", 100)
    model = GPUBoostRegressor(**BRIEF | {"max_depth": 1}, n_jobs=1)
    expected = content(model.fit(X, Y))
    built.clear()
    assert content(fit_on_shards(model, X, Y, {}, DIVISIONS[2], small_rows=120)[1]) == expected
    assert {(n_rows == 150, n_sharing) for _, n_rows, n_sharing in built} == {(False, 1), (True, 2)}
    assert len({thread for thread, n_rows, _ in built if n_rows < 150}) == 2


@pytest.mark.parametrize(
    ("parameters", "free_bytes", "leaves_the_thread"),
    [
        ({}, 1 << 30, True),
        ({}, 400_000, False),
        ({"loss": lambda y, raw: (raw - y, 1.0)}, 1 << 30, False),
    ],
    ids=["usually", "not if memory is short", "not with a user's function"],
)
def test_folds_go_to_other_threads(monkeypatch, built, parameters, free_bytes, leaves_the_thread):
    monkeypatch.setattr("gpuboost.runtime.container.free_bytes", lambda: free_bytes)
    GPUBoostRegressor(**SHORT, cv=4, n_jobs=2, **parameters).fit(*linear())
    assert {thread != threading.get_ident() for thread, _, _ in built[1:]} == {leaves_the_thread}


def test_an_error_on_one_thread_ends_the_other_runs(monkeypatch):
    def failing(run, *arguments):
        if len(run.dataset.train) == 100:
            raise ZeroDivisionError
        for trees in batches(run, *arguments):
            grown[len(run.dataset.train)] = trees.stop
            yield trees

    batches, grown, rows = Run.batches, {}, np.arange(400)
    monkeypatch.setattr(Run, "batches", failing)
    folds = [(rows[:200], rows[300:]), (rows[:100], rows[300:])]
    model = GPUBoostRegressor(n_estimators=5_000, max_depth=1, cv=folds, n_jobs=2, device="cpu")
    with pytest.raises(ZeroDivisionError):
        model.fit(*linear())
    assert grown.get(200, 0) < 5_000
    assert not [one for one in threading.enumerate() if one.name.startswith("gpuboost-run")]
