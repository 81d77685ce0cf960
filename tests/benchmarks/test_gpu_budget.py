"""What a tree may cost a GPU: plain, symmetric, log loss, 28 features, depth 6."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np

from benchmarks import gpu_budget, report, sass
from gpuboost import GPUBoostRegressor
from gpuboost.backends.cuda import CudaBackend
from gpuboost.backends.protocol import Levels
from gpuboost.runtime import kernels
from tests.emulator import PROFILES, emulated
from tests.tables import content, linear

LIMITS = {
    "histogram_loop_instructions": 220,
    "float64_operations_a_row": 12,
    "launches_a_tree": 34,
    "bytes_a_row": 260,
    "graph_launches_a_tree": 1,
    "allocations_a_tree": 0,
    "waits_a_tree": 0,
    "histogram_atomics_a_row": 2 * 32 * 3.5,  # two for each column of the rows that are visited
    "histogram_bank_conflicts": 0,
    "scatter_registers": 64,
    "launches_a_tree_255_leaves": 460,
    "bytes_a_row_255_leaves": 450,
    "graph_launches_a_tree_255_leaves": 1,
    "allocations_a_tree_255_leaves": 0,
    "waits_a_tree_255_leaves": 0,
    "table_uploads": 1.1,
    "waits_a_refresh": 4,
    "sorts_a_combination": 1,
    "launches_a_refresh": 30,
    "waits_to_finish": 20,
    "waits_a_tree_with_unseen_levels": 0,
    "scatter_bank_conflicts_a_row": 0.4,
    "float64_instructions_an_evaluation_row": 32,
    **{f"float64_operations_a_row_{name}": 12 for name in gpu_budget.VARIANTS},
}


def test_a_tree_keeps_to_its_budget(tmp_path):
    gpu_budget.main(["--output", str(tmp_path / "budget.json"), "--fit-rows", "2000"])
    figures = json.loads((tmp_path / "budget.json").read_text())
    assert {key: figures[key] for key, limit in LIMITS.items() if figures[key] > limit} == {}
    assert min(figures["table_uploads"], figures["waits_a_refresh"]) >= 1
    assert figures["launches_a_refresh"] > 15 and figures["waits_to_finish"] >= 2
    assert figures["launches_a_tree_subsampled"] > figures["launches_a_tree"]
    assert figures["bytes_a_row"] > 112  # reading the tiles alone takes that
    assert (
        figures["histogram_atomics_a_row"] > 28 * 3.5
        and figures["histogram_loop_instructions"] > 64
    )
    assert figures.keys() == json.loads((report.RESULTS / "gpu-budget.json").read_text()).keys()


def test_constant_columns_cause_no_bank_conflict():
    X = gpu_budget.uniform(4_096)
    X[1:, gpu_budget.DEPTH :] = 0  # but for one row, or the columns would be dropped
    counts = gpu_budget.one_tree(X)["build_histograms"]
    assert counts["shared_atomics"] and counts["bank_conflicts"] == 0


def test_float64_in_a_function_that_a_row_loop_calls_would_be_counted():
    read = kernels.read
    with mock.patch.object(
        kernels, "read", lambda name: read(name).replace("x * 1.44269504f", "x * 1.44269504")
    ):
        assert gpu_budget.float64_in_row_loops("gradients") > 12


def test_with_unit_hessians_a_count_stands_in_for_the_second_sum():
    instructions = sass.disassembled(kernels.source("histogram"), 90)["build_histograms"]
    assert sum(one.operation.startswith("ATOMS.POPC.INC") for one in instructions) >= 16


def test_a_common_level_does_not_queue_at_global_memory():
    ids, amounts = np.zeros(20_000, np.int32), np.ones((20_000, 2), np.int64)
    with emulated() as card:
        gpu = CudaBackend(0)
        totals = gpu.level_totals(Levels(gpu.put(ids), 1), gpu.put(amounts))
        assert totals.get().tolist() == [[20_000] * 3]
        assert card.totals["global_atomics"] < 100


def test_the_residuals_of_a_quantile_tree_do_not_queue_at_global_memory():
    X = gpu_budget.uniform(16_384)[:, :6]
    counts = gpu_budget.one_tree(X, 0, False, loss="quantile", quantile=0.9, max_depth=2)
    assert counts["count_digits"]["global_atomics"] < len(X)  # four passes over the rows


def test_no_block_of_a_small_table_flushes_one_bucket_after_another():
    """A planted fault ends a block at its first flush, and must then change nothing."""
    X, y = linear(3_000)
    model = GPUBoostRegressor(n_estimators=1, max_depth=5, boosting_type="plain", max_bin=15)
    expected, read = content(model.set_params(device="cpu").fit(X, y)), kernels.read
    assert "at = stop;" in read("histogram.cu")
    with (
        mock.patch.dict(PROFILES, sm_90=replace(PROFILES["sm_90"], n_sms=132)),
        mock.patch.object(kernels, "read", lambda name: read(name).replace("at = stop;", "break;")),
        emulated(),
    ):
        assert content(model.set_params(device="cuda").fit(X, y)) == expected
