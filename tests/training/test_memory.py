import re

import numpy as np
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.engine import cache, memory, planning
from gpuboost.runtime import container
from tests.emulator import emulated
from tests.tables import classes_of, content, linear, mixed

SMALL = {"n_estimators": 1, "max_depth": 3, "grow_policy": "symmetric", "device": "cuda"}


def needed_bytes(problem, dataset, plan):
    return dataset.bins.nbytes + dataset.codes.nbytes + memory.run_bytes(problem, dataset, plan)


@pytest.fixture
def planned(monkeypatch):
    """The problem, the dataset and the plan of each fit."""
    seen = []

    def note(problem, dataset, plan, n_fixed):
        seen.append((problem, dataset, plan))
        return memory.fitting_plan(problem, dataset, plan, n_fixed)

    monkeypatch.setattr(cache, "fitting_plan", note)
    return seen


@pytest.mark.parametrize(
    ("n_columns", "n_outputs"), [(1, 1), (13, 1), (17, 1), (28, 1), (33, 1), (50, 10), (9, 100)]
)
def test_plain_mode_keeps_to_its_bytes_a_row(planned, monkeypatch, n_columns, n_outputs):
    monkeypatch.setattr(memory, "STEP_ROWS", 0)  # a bounded buffer
    for n in (3_200, 6_400):
        X = np.random.default_rng(0).normal(size=(n, n_columns))
        kind = GPUBoostRegressor if n_outputs == 1 else GPUBoostClassifier
        model = kind(**SMALL | {"device": "cpu"}, boosting_type="plain")
        model.fit(X, np.arange(n) % max(2, n_outputs))
    small, large = planned
    a_row = (needed_bytes(*large) - needed_bytes(*small)) / 3_200
    assert a_row <= 2 * len(large[2].layout.features) + 40 + 12 * n_outputs


@pytest.mark.parametrize("table", [linear(5_000), mixed(5_000)], ids=["numbers", "categories"])
@pytest.mark.parametrize("boosting_type", ["plain", "ordered"])
def test_the_estimate_covers_the_peak_and_all_is_given_back(
    planned, monkeypatch, table, boosting_type
):
    monkeypatch.setattr(planning, "MOST_BATCHED", 4)  # which this table's combinations fill
    with emulated() as card:
        GPUBoostRegressor(**SMALL, boosting_type=boosting_type).fit(*table, eval_set=table)
        assert card.peak <= needed_bytes(*planned[0]) <= 1.5 * card.peak
        planned.clear()
        assert card.used == 0


def test_a_card_with_no_room_for_a_batch_of_statistics_gives_the_same_model():
    model, table = GPUBoostRegressor(**SMALL), mixed(3_000)
    with emulated() as card:
        expected = content(model.fit(*table))
    with emulated(memory=card.peak * 2 // 3):
        assert content(model.fit(*table)) == expected


def test_a_fit_too_large_gets_both_figures_and_settings_that_do_fit():
    (X, y), model = linear(5_000), GPUBoostRegressor(**SMALL, boosting_type="ordered")
    with emulated(memory=1 << 20) as card:
        with pytest.raises(MemoryError, match=r'needs .* MiB.* has 1.0 MiB.*="plain"') as raised:
            model.fit(X, y)
        assert card.used == 0
        cure = re.search(r"fit with: (.*?);", str(raised.value))[1]
        assert model.set_params(**eval(f"dict({cure})")).fit(X, y).n_estimators_ == 1


def test_less_room_for_histograms_changes_no_tree(planned, monkeypatch):
    X, signal = mixed()
    model = GPUBoostClassifier(**SMALL | {"n_estimators": 3}, boosting_type="ordered")
    expected = content(model.set_params(device="cpu").fit(X, classes_of(signal, 3)))
    monkeypatch.setattr(memory, "_SMALLEST_HISTOGRAM_BYTES", 1)
    with emulated(memory=needed_bytes(*planned[0]) // 2):
        assert content(model.set_params(device="cuda").fit(X, classes_of(signal, 3))) == expected


def test_a_fit_that_fails_gives_its_memory_back_while_the_error_is_still_held():
    def fail(progress):
        raise ZeroDivisionError

    with emulated() as card:
        with pytest.raises(ZeroDivisionError) as held:
            GPUBoostRegressor(**SMALL, callbacks=[fail]).fit(*mixed())
        assert held.value and card.used == 0 < card.peak


def test_the_cpu_checks_its_need_too(monkeypatch):
    (X, y), model = (
        linear(5_000),
        GPUBoostRegressor(**SMALL | {"device": "cpu"}, boosting_type="ordered"),
    )
    monkeypatch.setattr(container, "free_bytes", lambda: 1 << 20)
    with pytest.raises(MemoryError, match=r'needs .* MiB on cpu, which has 1.0 MiB.*="plain"'):
        model.fit(X, y)
    assert model.set_params(boosting_type="plain").fit(X, y).n_estimators_ == 1


def test_a_table_too_large_is_refused_before_it_is_read_or_tried(monkeypatch):
    monkeypatch.setattr(container, "free_bytes", lambda: 1 << 30)
    huge = np.broadcast_to(np.float32(1), (1_000_000, 2_000))
    with pytest.raises(MemoryError, match=r"needs at least 3,8.* MiB on cpu"):
        GPUBoostRegressor(device="cpu").fit(huge, np.zeros(1_000_000))
