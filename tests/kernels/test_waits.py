"""Only a user's own loss or metric makes the host wait for a tree."""

from unittest import mock

import pytest

from gpuboost import CustomMetric
from gpuboost.engine.replay import Replay
from tests.emulator import emulated
from tests.kernels.cases import Case, numbers
from tests.shards import DIVISIONS, fit_on_shards
from tests.tables import censored, mixed
from tests.thread_workers import ThreadWorker

TABLE = numbers(90)
OPTIONS = {
    "subsample": Case(TABLE, 2, subsample=0.5, colsample_bylevel=0.5),
    "AUC of classes": Case(TABLE, 3, evaluated=True, eval_metric=["auc", "average_precision"]),
    "a metric of scikit-learn": Case(TABLE, 2, evaluated=True, eval_metric="balanced_accuracy"),
    "concordance": Case(
        censored(TABLE),
        evaluated=True,
        loss="aft",
        aft_loss_distribution_scale=1.0,
        eval_metric="concordance",
    ),
    "an outer quantile": Case(TABLE, loss="quantile", quantile=0.99),
    "ranking": Case(TABLE, "ranking", weighted=True, evaluated=True),
    "constraints": Case(TABLE, monotone_constraints=[1, 0, 0], interaction_constraints=[[0], [1]]),
    "ordered and depthwise": Case(
        TABLE, 2, boosting_type="ordered", grow_policy="depthwise", newton_steps=2
    ),
    "leaf-wise trees": Case(TABLE, grow_policy="lossguide", max_leaves=4, evaluated=True),
    "watching": Case(
        TABLE, evaluated=True, return_train_score=True, callbacks=[lambda progress: False]
    ),
}


def waits_of_trees(fit):
    grow, waits = Replay._grow_one, []

    def counted(replay, tree):
        before = card.totals["waits"]
        grow(replay, tree)
        waits.append(card.totals["waits"] - before)

    with emulated() as card, mock.patch.object(Replay, "_grow_one", counted):
        fit(device="cuda", max_bin=7, max_depth=2)
    return set(waits)


@pytest.mark.parametrize("option", OPTIONS)
def test_no_tree_waits_with(option):
    assert waits_of_trees(OPTIONS[option].fit) == {0}


def test_no_tree_waits_with_an_unseen_level():
    def fit(**settings):
        estimator, X, y, _ = Case(mixed(90)).call(**settings)
        estimator.fit(X, y, eval_set=(X.assign(colour="new"), y))

    assert waits_of_trees(fit) == {0}


def test_a_users_own_metric_is_seen_to_wait():
    mean = CustomMetric("mean", lambda y, raw, weights: raw.mean())
    assert min(waits_of_trees(Case(TABLE, evaluated=True, eval_metric=mean).fit)) > 0


def test_a_sharded_tree_with_auc_needs_only_sums_which_nccl_takes_on_the_card(monkeypatch):
    grow, gather, growing, callers = Replay._grow_one, ThreadWorker.gather, set(), []

    def marked(replay, tree):
        growing.add(replay.dataset.workers.rank)
        grow(replay, tree)
        growing.remove(replay.dataset.workers.rank)

    def noted(worker, value):
        if worker.rank in growing:
            callers.append(value.dtype.kind)
        return gather(worker, value)

    monkeypatch.setattr(Replay, "_grow_one", marked)
    monkeypatch.setattr(ThreadWorker, "gather", noted)
    case = Case(TABLE, 2, evaluated=True, eval_metric="auc")
    fit_on_shards(*case.call(device="cpu"), DIVISIONS[2])
    assert set(callers) == {"i"}  # the integers of a sum, and no scores
