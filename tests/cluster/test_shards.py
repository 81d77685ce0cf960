"""However the rows are divided among workers, the model is the same, bit for bit.

Every feature of training belongs in `cases`, or in `OTHERS`.
"""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from gpuboost import CustomMetric, GPUBoostClassifier, GPUBoostRegressor
from gpuboost.engine.replay import Replay
from gpuboost.engine.round import Round
from gpuboost.runtime.cards import to_host
from gpuboost.runtime.launcher import Launcher
from tests.emulator import emulated
from tests.kernels.cases import Case, numbers, one_hots, with_outlier, with_target
from tests.properties import cases, examples
from tests.shards import DIVISIONS, fit_on_shards
from tests.tables import (
    censored,
    content,
    customers,
    daily,
    embedded,
    floats_with_nan,
    linear,
    mixed,
    reviews,
    sparse_table,
)


def outcome(fitted):
    logs = fitted.evals_result_, fitted.validation_scores_, fitted.best_iteration_
    return content(fitted), logs, getattr(fitted, "oob_improvement_", np.zeros(0)).tolist()


def assert_shards_change_nothing(estimator, X, y, arguments, device="cpu"):
    expected = outcome(estimator.set_params(device="cpu").fit(X, y, **arguments))
    for shares in DIVISIONS.values():
        for fitted in fit_on_shards(estimator.set_params(device=device), X, y, arguments, shares):
            assert outcome(fitted) == expected


@st.composite
def calls(draw, lengths):
    estimator, X, y, arguments = draw(cases()).call(n_estimators=draw(st.sampled_from(lengths)))
    if draw(st.booleans()):  # copies, far apart
        rows = np.append(np.arange(len(y)), np.arange(len(y))[::3])
        X, y = X.iloc[rows], y[rows]
        arguments |= {
            name: arguments[name][rows]
            for name in ("sample_weight", "group_id")
            if name in arguments
        }
    if "sample_weight" in arguments and draw(st.booleans()):
        arguments["sample_weight"] = np.where(
            np.arange(len(y)) % 40 < 9, 0, arguments["sample_weight"]
        )
    if "group_id" not in arguments and draw(st.booleans()):
        arguments["groups"] = np.arange(len(y)) % 23
    if "eval_set" not in arguments and draw(st.booleans()):
        estimator.set_params(validation_fraction=0.2)
    return estimator, X, y, arguments


@pytest.mark.filterwarnings("ignore:has_time")
@examples(50)
@given(calls(lengths=[3, 28]))
def test_shards_change_nothing_on_the_cpu(call):
    assert_shards_change_nothing(*call)


@examples(4)
@given(calls(lengths=["auto"]))
def test_shards_change_nothing_that_trials_choose(call):
    call[0].set_params(boosting_type="auto", rotated_splits="auto", max_depth=2, learning_rate=0.9)
    assert_shards_change_nothing(*call)


@examples(7)
@given(calls(lengths=[2]))
def test_shards_change_nothing_on_the_gpu(gpu, call):
    call[0].set_params(max_bin=7, max_depth=2)
    assert_shards_change_nothing(*call, device="cuda")


def test_shards_change_nothing_that_trials_choose_on_the_gpu(gpu):
    model = GPUBoostRegressor(
        max_depth=1,
        learning_rate=1,
        has_time=True,
        rotated_splits=False,
        max_bin=4,
        boosting_type="plain",
        max_ctr_complexity=1,
    )
    assert_shards_change_nothing(model, *linear(40), {}, device="cuda")


def late_kinds():
    """Only the last rows show that a column is text, and that there is a third class."""
    X, y = mixed()
    X["note"] = pd.Series([None] * 290 + ["late"] * 10, dtype=object)
    return X, np.where(np.arange(300) >= 290, "c", np.where(y > 0, "a", "b"))


def stacked():
    X, y = daily(100, 3)
    X.loc[::40, "when"] = None
    rows = np.argsort(X["shop"], kind="stable")
    return X.iloc[rows], y[rows]


def with_a_late_clash():
    """Only the last worker has a row in which two of the one-hot columns are both set."""
    X, y = one_hots(9_000)
    X[-1, 1:3] = 1
    return X, y


BRIEF = {"learning_rate": 0.9, "max_depth": 2}
WORST = CustomMetric("worst", lambda y, raw, weights: abs(y - raw).max())
OTHERS = {
    "AUC and F1": Case(mixed(), 2, weighted=True, evaluated=True, eval_metric=["f1", "auc"]).call(),
    "R2 and a metric of one's own": Case(mixed(), evaluated=True, eval_metric=["r2", WORST]).call(),
    "a loss of one's own": Case(mixed(), loss=lambda y, raw: (np.tanh(raw - y), 1.0)).call(),
    "a wide tree": Case(with_target(numbers(3_000), with_outlier), boosting_type="ordered").call(),
    "several targets": Case(with_target(mixed(), lambda y: np.c_[y, y * y])).call(),
    "censored times, with their scale from trials": Case(
        censored(mixed(80)), weighted=True, evaluated=True, loss="aft", boosting_type="ordered"
    ).call(),
    "censored times in trials": (GPUBoostRegressor(**BRIEF, loss="aft"), *censored(mixed(60)), {}),
    "probabilities": Case(
        with_target(mixed(), expit), loss="log_loss", boosting_type="ordered"
    ).call(),
    "gaps": Case(floats_with_nan(mixed()), evaluated=True, eval_metric=["mape", "r2"]).call(),
    "gaps in trials": (
        GPUBoostRegressor(**BRIEF, loss="absolute_error"),
        *floats_with_nan(mixed(40)),
        {},
    ),
    "areas of several classes, on the training rows too": Case(
        mixed(),
        3,
        evaluated=True,
        eval_metric=["auc", "average_precision", "brier", "neg_log_loss"],
        return_train_score=True,
    ).call(),
    "MAP": Case(mixed(), "ranking", weighted=True, evaluated=True, eval_metric="map@3").call(),
    "early stopping": Case(mixed(), n_estimators=200, early_stopping_rounds=3).call(),
    "a callback that stops": Case(
        mixed(), n_estimators=50, callbacks=[lambda p: p.iteration > 9]
    ).call(),
    "an offset": (
        GPUBoostRegressor(n_estimators=3, loss="poisson"),
        mixed()[0],
        np.exp(mixed()[1]),
        {"offset": mixed()[1] / 3},
    ),
    "kinds and classes that one worker sees": (
        GPUBoostClassifier(n_estimators=3),
        *late_kinds(),
        {},
    ),
    "a table that is not permuted": (
        GPUBoostRegressor(learning_rate=1, max_depth=1),
        np.repeat(linear(34_000)[0], 3, axis=0),
        np.repeat(np.sign(linear(34_000, 1)[1]), 3),
        {},
    ),
    "adjacent rows of customers": (GPUBoostClassifier(**BRIEF), *customers(300)[:2], {}),
    "a forecast": (GPUBoostRegressor(**BRIEF), *daily(100, 3), {}),
    "a forecast of stacked series, with gaps": (GPUBoostRegressor(**BRIEF), *stacked(), {}),
    "unseen levels in the evaluation set": (
        GPUBoostRegressor(**BRIEF),
        *mixed(),
        {"eval_set": (mixed(90)[0].assign(colour=["red"] * 70 + ["blue"] * 20), mixed(90)[1])},
    ),
    "text, weights and classes": Case(reviews(), 3, weighted=True, evaluated=True).call(),
    "text in trials": (GPUBoostRegressor(**BRIEF), *reviews(120), {}),
    "text in ranking": Case(reviews(), "ranking", boosting_type="ordered").call(),
    "vectors in time": Case(embedded(), has_time=True, evaluated=True).call(),
    "sparse rows": Case(
        sparse_table(), 3, weighted=True, evaluated=True, boosting_type="ordered"
    ).call(),
    "sparse rows in trials": (GPUBoostRegressor(**BRIEF), *sparse_table(dense=0), {}),
    "an outer quantile": Case(mixed(), loss="quantile", quantile=0.99, n_estimators=4).call(),
    "more buckets than are always sent": Case(
        numbers(2_000), grow_policy="lossguide", max_leaves=900, max_depth=30, max_bin=30
    ).call(),
    "shared lanes": Case(with_a_late_clash(), grow_policy="lossguide", max_depth=6).call(),
    "an empty first worker": Case(mixed(20), max_ctr_complexity=2, boosting_type="ordered").call(),
}


@pytest.mark.parametrize("name", OTHERS)
def test_shards_change_nothing_with(name):
    assert_shards_change_nothing(*OTHERS[name])


@pytest.mark.parametrize(
    "case",
    [
        Case(censored(numbers(90)), evaluated=True, loss="aft", aft_loss_distribution_scale=0.5),
        Case(floats_with_nan(numbers(90)), boosting_type="ordered"),
        Case(numbers(90), 3, evaluated=True, eval_metric="auc"),
        Case(numbers(90), grow_policy="lossguide", boosting_type="ordered", shrink_to_parent=True),
    ],
    ids=["censored times", "gaps", "AUC of three classes", "leaf-wise trees"],
)
def test_shards_change_nothing_on_the_gpu_with(gpu, case):
    assert_shards_change_nothing(*case.call(max_bin=7, max_depth=2), device="cuda")


def test_shards_change_nothing_in_a_continued_model():
    first = GPUBoostRegressor(n_estimators=3).fit(*mixed(60))
    assert_shards_change_nothing(
        GPUBoostRegressor(n_estimators=3), *mixed(seed=1), {"init_model": first}
    )


def test_workers_with_unequal_memory_agree_on_their_bands(monkeypatch):
    monkeypatch.setattr("gpuboost.engine.memory._SMALLEST_HISTOGRAM_BYTES", 1)
    model, (X, y), bands = (
        GPUBoostRegressor(n_estimators=2, max_depth=7, device="cpu"),
        linear(),
        set(),
    )
    expected, boost, amounts = (
        content(model.fit(X, y)),
        Round.boost,
        iter([10**9] * 3 + [1_000_000]),
    )
    monkeypatch.setattr("gpuboost.runtime.container.free_bytes", lambda: next(amounts))
    monkeypatch.setattr(
        Round,
        "boost",
        lambda one, *rest: bands.add(len(one.plan.histograms.feature_batches)) or boost(one, *rest),
    )
    assert {*map(content, fit_on_shards(model, X, y, {}, DIVISIONS[2]))} == {expected}
    assert len(bands) == 1 and bands != {1}


def test_a_checkpoint_resumes_on_another_number_of_workers(tmp_path):
    def fail(progress):
        if progress.iteration == 55:
            raise ZeroDivisionError

    (X, y), arguments, seen = mixed(), {"eval_set": mixed(seed=1)}, []
    model = GPUBoostRegressor(n_estimators=70, boosting_type="ordered", device="cpu")
    expected = outcome(model.fit(X, y, **arguments))
    model.set_params(checkpoint_path=tmp_path / "fit.checkpoint", checkpoint_interval=0)
    with pytest.raises(ZeroDivisionError):
        fit_on_shards(model.set_params(callbacks=[fail]), X, y, arguments, DIVISIONS[7])
    resumed = fit_on_shards(
        model.set_params(callbacks=[lambda p: seen.append(p.iteration)]),
        X,
        y,
        arguments,
        DIVISIONS[2],
    )
    assert outcome(resumed[1]) == expected and min(seen) >= 50


class Counting:
    """Notes the size of all that the first worker sends while a tree is grown."""

    def __init__(self, workers, sizes):
        self.workers, self.sizes, self.rank, self.count = (
            workers,
            sizes,
            workers.rank,
            workers.count,
        )

    def __getattr__(self, name):
        def send(message):
            if self.rank == 0 and self.sizes["growing"]:
                is_array = hasattr(message, "nbytes")
                self.sizes[name] += (
                    to_host(message).nbytes if is_array else len(pickle.dumps(message))
                )
            return getattr(self.workers, name)(message)

        return send


@pytest.mark.parametrize(
    "settings",
    [
        {"task": 3, "boosting_type": "ordered", "newton_steps": 2, "subsample": 0.8},
        {"loss": "quantile", "quantile": 0.8, "quantile_shift": 0.0, "grow_policy": "depthwise"},
        {"task": "ranking"},
    ],
)
def test_no_message_of_a_tree_grows_with_the_rows(settings, monkeypatch):
    grow, found = Replay._grow_one, []

    def noted(replay, tree):
        if replay.dataset.workers.rank == 0:
            sizes["growing"] = 1
        grow(replay, tree)
        if replay.dataset.workers.rank == 0:
            sizes["growing"] = 0

    monkeypatch.setattr(Replay, "_grow_one", noted)
    monkeypatch.setattr("gpuboost.engine.run._BATCH_SECONDS", 0)
    for n_rows in (1_000, 10_000):
        sizes, case = Counter(), Case(numbers(n_rows), weighted=True, evaluated=True, **settings)
        estimator, X, y, arguments = case.call(n_estimators=5, device="cpu")
        arguments["eval_set"] = X, y
        arguments |= {
            f"{name}_eval_set": [arguments[name]]
            for name in ("sample_weight", "group_id")
            if name in arguments
        }
        fit_on_shards(
            estimator,
            X,
            y,
            arguments,
            DIVISIONS[2],
            lambda workers, sizes=sizes: Counting(workers, sizes),
        )
        found.append(sizes)
    assert found[0] == found[1] and found[0]["sum"] > 10_000


def test_a_sharded_tree_is_checked_once_and_then_replayed_between_its_sums(monkeypatch):
    launch, checked, graphs = Launcher.launch, [], []
    monkeypatch.setattr(
        Launcher, "launch", lambda *args, **shared: checked[-1].append(1) or launch(*args, **shared)
    )
    for n_trees in (1, 4):
        checked.append([])
        estimator, X, y, _ = Case(numbers(60)).call(n_estimators=n_trees, device="cuda", max_bin=7)
        with emulated() as card:
            fit_on_shards(estimator, X, y, {}, DIVISIONS[2])
        graphs.append(card.totals["graph_launches"])
    assert len(checked[0]) == len(checked[1]) and graphs[1] == 4 * graphs[0] > 0
