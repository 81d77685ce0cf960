"""Whole fits through the real CuPy, on the PTX that NVRTC makes of the kernels."""

from unittest import mock

import pytest

from examples.flights import late_arrivals
from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.devices import probe
from gpuboost.runtime import kernels
from tests import mock_card
from tests.mock_card import on_mock_card
from tests.tables import content, mixed


def verdict_and_graph_launches(driver):
    return probe.verdict_on(0), driver.calls["cudaGraphLaunch"]


@pytest.mark.parametrize("capability", [75, 90])
def test_the_known_answer_check_passes_with_single_launches_and_with_graphs(capability):
    verdict, n_graph_launches = mock_card.run(verdict_and_graph_launches, capability=capability)
    assert verdict == probe.Verdict(graphs=True) and n_graph_launches


@on_mock_card()
def test_the_known_answer_check_notices_fused_arithmetic(_driver):
    fused = tuple(option.replace("--fmad=false", "--fmad=true") for option in kernels.OPTIONS)
    with mock.patch.object(kernels, "OPTIONS", fused):
        fault = probe.verdict_on(0).fault
    assert "gave wrong models" in fault or "in their last bits" in fault


@on_mock_card(capability=75, n_sms=2, proven=True)
def test_a_default_fit_with_categories_and_an_unseen_level_gives_the_cpus_model(_driver):
    X, y = mixed(150)
    X_eval, y_eval = mixed(40, seed=1)
    X_eval["shop"] = ["a new shop", *X_eval["shop"][1:]]
    on_card, on_cpu = (
        GPUBoostRegressor(device=device).fit(X, y, eval_set=(X_eval, y_eval))
        for device in ("cuda", "cpu")
    )
    assert (content(on_card), on_card.evals_result_) == (content(on_cpu), on_cpu.evals_result_)


@on_mock_card()
def test_a_slice_of_the_demos_flights_trains_by_default_to_the_cpus_model(driver):
    X, y = (rows[:200] for rows in late_arrivals())
    by_default = GPUBoostClassifier().fit(X, y)
    assert by_default.device_ == "cuda:0"
    assert driver.calls["cudaGraphLaunch"] > by_default.best_iteration_ > 20
    assert content(by_default) == content(GPUBoostClassifier(device="cpu").fit(X, y))
