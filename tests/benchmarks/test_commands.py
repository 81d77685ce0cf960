"""The benchmarks run, at tiny sizes. No time is asserted."""

import json
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from benchmarks import (
    ablation,
    datasets,
    entities,
    gpu_check,
    gpu_parts,
    large,
    libraries,
    quality,
    runs,
    short,
    speed,
    trees,
)
from gpuboost.cluster import nccl
from gpuboost.runtime import launcher
from tests import cards
from tests.mock_card import on_mock_card
from tests.tables import mixed


@pytest.fixture
def folder(tmp_path):
    X, y = mixed(200)
    X.assign(target=y, is_test=np.arange(200) < 50).to_parquet(tmp_path / "shops.parquet")
    about = {"shops": {"task": "regression", "categorical": ["colour", "shop"]}}
    (tmp_path / "datasets.json").write_text(json.dumps(about))
    return tmp_path


def test_quality_reports_the_loss_of_a_default_fit(folder, monkeypatch):
    monkeypatch.setattr(libraries, "installed", lambda: ["gpuboost"])
    quality.main(["--data", str(folder), "--seeds", "1", "--output", str(folder / "out.json")])
    (fit,) = json.loads((folder / "out.json").read_text())["fits"]
    assert fit["rows"] == 150 and 0.3 < fit["loss"] < 1.2


@pytest.mark.parametrize("benchmark", [large, short])
def test_large_and_short_fits_are_scored_beside_lightgbm(folder, benchmark):
    pytest.importorskip("lightgbm")
    benchmark.main(["--data", str(folder), "--output", str(folder / "out.json")])
    (fit,) = json.loads((folder / "out.json").read_text())["fits"]
    constant = datasets.load("shops", folder).y_test.std()
    assert 0.3 < fit["gpuboost loss"] < fit["LightGBM loss"] < constant


def test_large_trees_are_timed_beside_peers_that_reach_a_like_loss(tmp_path, monkeypatch):
    pytest.importorskip("lightgbm")
    pytest.importorskip("xgboost")
    monkeypatch.setattr(trees, "in_fresh_process", lambda function, *given: function(*given))
    sizes = "--rows 20000 --leaves 15 --depths 4 --threads 1 --trees 10 --repeats 0"
    trees.main([*sizes.split(), "--output", str(tmp_path / "out.json")])
    fits = json.loads((tmp_path / "out.json").read_text())["fits"]
    assert [fit["loss"] / fit["peer loss"] for fit in fits] == pytest.approx([1, 1], abs=0.01)


def test_folds_are_compared_with_those_of_scikit_learn(folder, monkeypatch):
    monkeypatch.setattr(libraries, "load_compiled_code", lambda: None)
    runs.main(["--data", str(folder), "--parts", "folds", "--output", str(folder / "out.json")])
    fit, mean = json.loads((folder / "out.json").read_text())["folds"]
    assert fit["loss ratio"] == pytest.approx(mean["loss ratio"]) == pytest.approx(1, abs=0.15)


def test_the_ablation_leaves_out_exactly_one_row(folder):
    data = datasets.load("shops", folder)
    others = (data.X["shop"] == data.X["shop"].iloc[0]).to_numpy() & (np.arange(150) > 0)
    expected = (data.y[others].sum() + data.y.mean()) / (others.sum() + 1)
    assert ablation.encoded(data, "leave-one-out").X["shop"].iloc[0] == pytest.approx(expected)


def test_speed_writes_figures_and_a_chart(tmp_path):
    tiny = (
        "--device cpu --shapes categories --rows 2000 --trees 3 --repeats 1 --contenders gpuboost"
    )
    speed.main([*tiny.split(), "--output", str(tmp_path / "out.json")])
    shapes = pd.read_json(tmp_path / "out.json")["shapes"]
    assert 0 < shapes["categories: 2,000 x 12"]["gpuboost"]["loss"] < np.log(2)
    assert (tmp_path / "out.png").stat().st_size > 1_000


def test_gpu_check_rehearses_and_a_failing_part_stops_no_other(tmp_path, monkeypatch):
    failing = {
        "absent": gpu_check.Part(["no-such-sanitizer"], 5),
        "stuck": gpu_check.Part([sys.executable, "-c", "import time; time.sleep(99)"], 1),
    }
    rehearsed = {
        name: gpu_check.parts(True)[name]._replace(seconds=400) for name in ("parity", "kernels")
    }
    monkeypatch.setattr(gpu_check, "parts", lambda _: failing | rehearsed)
    assert gpu_check.main(["--emulate", "--commit", "abc", "--output", str(tmp_path / "o.json")])
    found = json.loads((tmp_path / "o.json").read_text())
    assert [part["passed"] for part in found["parts"].values()] == [False, False, True, True]
    assert found["commit"] == "abc" and "mock" in found["card"]
    assert "build_histograms" in found["parts"]["kernels"]["gpuboost"]


def test_on_a_card_gpu_check_covers_long_loops_and_keeps_the_sanitizer_seeing(monkeypatch):
    parts = gpu_check.parts(emulate=False)
    assert "5000000" in parts["long parity"].command
    assert "--report-api-errors no" in " ".join(parts["memcheck"].command)
    monkeypatch.setattr(cards, "has_card", lambda: True)
    with cards.a_gpu(cards.profiles()[-1]):
        assert launcher.usual_shapes(0).n_sms == 2


@on_mock_card()
def test_the_sanitizers_fits_take_each_array_from_the_driver(driver):
    sizes = set()
    allocate = driver.memory.allocate
    driver.memory.allocate = lambda size, card: sizes.add(size) or allocate(size, card)
    gpu_parts.small_fits(100)
    assert any(size % 512 for size in sizes)  # a pool rounds every size up to a multiple of that


def test_no_part_of_gpu_check_loses_its_time_to_another(monkeypatch):
    monkeypatch.setattr(libraries, "installed", list)
    parts = gpu_check.parts(emulate=False)
    checks, timings = (gpu_check.chosen([group], parts) for group in ("checks", "timings"))
    assert sorted(checks + timings) == sorted(parts) and "peers" in timings
    for group in (checks, timings):
        assert sum(parts[name].seconds for name in group) <= gpu_check.GROUP_SECONDS


def test_gpu_check_adds_to_the_results_of_the_same_code_alone(tmp_path, monkeypatch):
    parts = {name: gpu_check.Part([sys.executable, "-c", ""], 60) for name in ("parity", "trees")}
    monkeypatch.setattr(gpu_check, "parts", lambda _: parts)

    def parts_after(group, commit):
        options = ["--emulate", "--parts", group, "--commit", commit]
        gpu_check.main([*options, "--output", str(tmp_path / "o.json")])
        return [*json.loads((tmp_path / "o.json").read_text())["parts"]]

    assert parts_after("checks", "abc") == ["parity"]
    assert parts_after("timings", "abc") == ["parity", "trees"]
    assert parts_after("timings", "def") == ["trees"]


def test_the_shap_part_times_both_devices_and_fails_if_they_differ(gpu, monkeypatch):
    found = gpu_parts.shap(20)
    assert json.loads(json.dumps(found))["passed"] and found["depthwise, rows a second"]["cuda"] > 0
    monkeypatch.setattr("gpuboost.explain.cuda.to_host", lambda values: values.get() * 1.001)
    assert not gpu_parts.shap(20)["passed"]


@on_mock_card(n_cards=2, proven=True)
def test_the_workers_part_fails_if_nccl_gives_wrong_sums(driver):
    library = nccl.library()

    def with_a_bit_lost(operation, arrays):
        result = operation.reduce(arrays)
        return result & ~4 if result.size > 5_000 else result  # only histograms are so large

    for driver.n_cards in (2, 1):
        found = gpu_parts.workers(200)
        assert found["passed"] and found["nccl_ranks"] == driver.n_cards
        with mock.patch.object(library, "reduced", with_a_bit_lost):
            assert gpu_parts.workers(200)["equal"] == {
                "through the host": True,
                "through NCCL": False,
            }


def test_entities_are_tested_as_known_and_as_new(tmp_path):
    entities.main(["--tables", "150 products", "--peers", "--output", str(tmp_path / "out.json")])
    losses = json.loads((tmp_path / "out.json").read_text())["losses"]["150 products"]
    known, new = losses["gpuboost, declared"]
    assert known < 2 < 9 < new < losses["gpuboost"][1]
