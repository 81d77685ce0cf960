import subprocess
import sys
import warnings
from contextlib import contextmanager
from unittest import mock

import pytest

from gpuboost import GPUBoostRegressor
from gpuboost.backends.cpu import CpuBackend
from gpuboost.devices import known_answers, probe
from gpuboost.devices.inventory import Card, Inventory
from gpuboost.runtime import kernels
from tests.emulator import emulated, facade
from tests.tables import content, linear

LONG, CLASSES, MEDIAN, OUTLIER, RANKING, SPARSE, UNSEEN, BEST_LEAVES = known_answers.FITS
DIGEST = "binning.hash_rows"  # names a checkpoint's table, and has no part in a model
# By kernel: a fit that it spoils, the right text and the wrong. No fault makes a kernel crash.
FAULTS = {
    "binning.sample_rows": (MEDIAN, "rows[i] * n_inputs + f", "rows[i / 2] * n_inputs + f"),
    "binning.find_borders": (MEDIAN, "else light_rows -= at - bin_start;", ""),
    "binning.bin_rows": (MEDIAN, "32LL * blockIdx.y", "33LL * blockIdx.y"),
    "binning.bin_rotated": (LONG, "table[256 + second[row]]", "table[second[row]]"),
    "bundles.find_clashes": (BEST_LEAVES, "      last = place;\n", ""),
    "bundles.fill_tiles": (MEDIAN, "bundle >= tiles.n_bundles", "bundle + 1 >= tiles.n_bundles"),
    "bundles.decode_histograms": (BEST_LEAVES, "total += by_code", "total = by_code"),
    "frontier.open_nodes": (MEDIAN, "n_second) >= frontier.least_rows", "n_second) >= 99"),
    "frontier.propose_splits": (BEST_LEAVES, "(choice.gain) >> 32", "(choice.gain) >> 56"),
    "frontier.pick_splits": (BEST_LEAVES, "rank = wanted - 1", "rank = 0"),
    "node_rows.split_rows": (CLASSES, "split.feature, rows[i])", "split.feature, rows[i] / 2)"),
    "node_rows.mark_leaves": (MEDIAN, "table[node].leaf;", "table[node].leaf / 2;"),
    "node_rows.route_by_node": (
        CLASSES,
        "bins.column_of + permutation * bins.n_features",
        "bins.column_of",
    ),
    "binning.bin_codes": (UNSEEN, "+ own_codes[row]]", "+ own_codes[row] / 2]"),
    "levels.stack_codes": (CLASSES, "inputs[blockIdx.y], row)", "inputs[blockIdx.y], row / 2)"),
    "levels.count_levels": (CLASSES, "key_of(row)) == row;", "key_of(row)) >= 0;"),
    "levels.claim_levels": (
        CLASSES,
        "id = ~owner;",
        "id = ~table.owner_of(row / 2, table.key_of(row / 2));",
    ),
    "levels.follow_owners": (CLASSES, "= own_ids[~", "= row + 50 > n_rows ? 0 : own_ids[~"),
    "levels.pair_keys": (CLASSES, "extension.factor, row);", "extension.factor, row) * 2;"),
    "levels.mark_new_keys": (
        CLASSES,
        "sorted[i] != sorted[i - 1]",
        "sorted[i] / 2 != sorted[i - 1] / 2",
    ),
    "levels.number_keys": (CLASSES, "ids[order[i]] =", "ids[i] ="),
    "statistics.level_totals": (CLASSES, "n_amounts + a] : 1)", "n_amounts + a] / 2 : 1)"),
    "statistics.gather_amounts": (CLASSES, "amounts[(i64)row * sums", "amounts[row / 2 * sums"),
    "statistics.scan_levels": (
        CLASSES,
        "first + group, first + after",
        "first + i, first + after",
    ),
    "statistics.statistics": (CLASSES, "rows[i], 0)", "rows[i / 9], 0)"),
    "statistics.statistic_borders": (CLASSES, ": count / 500", ": count / 5"),
    "statistics.bin_statistics": (CLASSES, "row, permutation));", "row, permutation % 2));"),
    "statistics.bin_levels": (CLASSES, "is_seen ? sums[0] : 0", "is_seen ? sums[0] / 2 : 0"),
    "ranking.rank_rows": (RANKING, "&& j < i", "&& j > i"),
    "ranking.lambdas": (RANKING, "* in_order.yes", ""),
    "gradients.gradients": (CLASSES, "p * rest}", "p}"),
    "quantize.quantize": (OUTLIER, "(g_fixed & 0x7FFF) << 16", "(g_fixed & 0x0FFF) << 16"),
    "buckets.scatter_staged": (LONG, "base += gridDim.x *", "base += 2 * gridDim.x *"),
    "buckets.plan_buckets": (RANKING, "starts[b + 1] = end;", "starts[b + 1] = end + b / 99;"),
    "buckets.scatter_direct": (
        RANKING,
        "quantized.values[segment.start + row]",
        "quantized.values[row / 2]",
    ),
    "histogram.build_histograms": (LONG, "quad += stride", "quad += 2 * stride"),
    "sparse.add_entries": (SPARSE, "g_total += g;", "g_total = g;"),
    "sparse.fill_zero_bins": (SPARSE, "int bin = 0; bin <", "int bin = 2; bin <"),
    "sparse.clear_totals": (SPARSE, "[i % 2] = 0", "[i % 2] = 9999"),
    "terms.term_sums": (SPARSE, "terms.folds[row] * 3", "0 * 3"),
    "scan.scan": (MEDIAN, "parent[at] - sum;", "parent[at] - sum / 2;"),
    "score.score": (LONG, "other < ways", "other < ways - 1"),
    "partition.partition": (
        LONG,
        "(common, found.at[j])",
        "(common, found.at[strip < 512 ? j : 0])",
    ),
    "partition.route": (LONG, "leaves[row] = node;", "leaves[row] = node / 2;"),
    "quantiles.count_digits": (MEDIAN, "row) - predicted", "row) + predicted"),
    "quantiles.pick_digits": (MEDIAN, "+= 2 * resting", "+= 9 * resting"),
    "leaves.sum_leaves": (LONG, "if (bag.holds(4 * quad + j))", ""),
    "leaves.leaf_values": (CLASSES, "g - l2 * (before - prior)", "g - (before - prior)"),
    "monotone.project": (RANKING, "v[lower] > v[upper]", "v[lower] < v[upper]"),
    "update.advance": (CLASSES, "leaves, gradients.g);", "leaves, gradients.h);"),
    "update.add_tree": (
        MEDIAN,
        "source, ring.rate)",
        "source, ring.rate * 1.001)",
    ),
    "update.add_to_evaluation": (RANKING, "row] += leaf[k]", "row] -= leaf[k]"),
    "unseen.find_shifts": (
        UNSEEN,
        "? first.unseen : second.unseen",
        "? second.unseen : first.unseen",
    ),
    "unseen.add_shifts": (UNSEEN, "row] += unseen", "row] -= unseen"),
    "metrics.pointwise": (LONG, "FOR_ROWS(i, n_rows)", "FOR_ROWS(i, lesser(512, n_rows))"),
    "ranking_metrics.score_keys": (CLASSES, "top) / total", "top) * total"),
    "ranking_metrics.weights_by_label": (
        LONG,
        "label == 0 ? weight : 0",
        "label == 0 ? weight : 1 << 29",
    ),
    "ranking_metrics.area": (LONG, "+ running[after - 1]", "* 2"),
    "ranking_metrics.by_query": (RANKING, "credit / tied", "credit / (tied + 1)"),
}


@contextmanager
def a_new_card(file="", right="", wrong="", fits=known_answers.FITS):
    """One whose compiler turns `right` into `wrong`."""
    read = kernels.read
    assert not file or right in read(file)
    found = Inventory([Card("A card")], "580.1", 13)
    with (
        mock.patch.dict("os.environ", CUDA_VISIBLE_DEVICES="0"),
        mock.patch.object(probe, "inventory", lambda: found),
        mock.patch.object(known_answers, "FITS", {name: known_answers.FITS[name] for name in fits}),
        mock.patch.object(
            kernels,
            "read",
            lambda name: read(name).replace(right, wrong) if name == file else read(name),
        ),
        emulated("sm_75", proven=False) as card,
    ):
        yield card


def fitted(device="auto"):
    return GPUBoostRegressor(n_estimators=2, max_depth=2, device=device).fit(*linear(50))


def test_the_cpu_gives_the_stored_answers():
    """If models are meant to change, run `python -m gpuboost.devices.known_answers`."""
    assert known_answers.answers(CpuBackend()) == known_answers.stored()


def test_a_sound_card_passes_without_any_compiling_for_the_cpu(pytestconfig):
    script = """
import gc, numba, warnings
from tests.devices.test_known_answers import *
warnings.simplefilter("error")
with a_new_card() as card:
    assert probe.verdict_on(0) == probe.Verdict(graphs=True)
    assert not [f for f in gc.get_objects() if numba.extending.is_jitted(f) and f.signatures]
    assert card.used == 0 and card.totals["graph_launches"]
    print(*card.by_kernel)
"""
    launched = subprocess.check_output(
        [sys.executable, "-c", script], cwd=pytestconfig.rootpath, text=True
    )
    assert set(launched.split()) == {name.partition(".")[2] for name in (*FAULTS, DIGEST)}


def test_every_training_kernel_has_a_planted_fault():
    files = {path.stem for path in kernels.folder().glob("*.cu")} - {"predict", "shap"}
    names = {f"{file}.{name}" for file in files for name in kernels.signatures(file)}
    assert set(FAULTS) == names - {DIGEST}


@pytest.mark.parametrize("kernel", FAULTS)
def test_a_planted_fault_fails_the_check_and_auto_gives_the_right_model(kernel):
    fit, right, wrong = FAULTS[kernel]
    with a_new_card(kernel.partition(".")[0] + ".cu", right, wrong, [fit]):
        with pytest.warns(
            UserWarning, match=f"on the CPU.*wrong models.*{fit}.*report.*580.1, A card"
        ):
            model = fitted()
        with pytest.raises(RuntimeError, match=r"wrong models.*report"):
            fitted("cuda")
    assert model.device_ == "cpu" and content(model) == content(fitted("cpu"))


def test_a_kernel_that_crashes_fails_the_check():
    with (
        a_new_card("scan.cu", "histograms.by_bin +", "histograms.by_bin - 99999 +", [MEDIAN]),
        pytest.warns(match="failed.*out of bounds.*report"),
    ):
        assert fitted().device_ == "cpu"


def test_a_difference_in_the_last_bits_stops_auto_but_not_cuda():
    with a_new_card("float32.cuh", "1.0f / (1.0f + odds)", "1.0f - odds / (1.0f + odds)", [LONG]):
        with pytest.warns(UserWarning, match=r"on the CPU.*last bits.*report"):
            assert fitted().device_ == "cpu"
        with pytest.warns(UserWarning, match=r"on cuda:0.*last bits.*report"):
            assert fitted("cuda").device_ == "cuda:0"


def refuse(_stream):
    raise RuntimeError("cudaErrorStreamCaptureUnsupported")


def drop_a_launch(_stream, end_capture=facade.cuda.Stream.end_capture):
    """Drop `quantize`. Without the next one, `open_nodes`, a walk down the tree would never end."""
    del facade.machine.current.capture[1]
    return end_capture(_stream)


@pytest.mark.parametrize(
    ("method", "fault"),
    [("begin_capture", refuse), ("end_capture", drop_a_launch), ("synchronize", None)],
    ids=["no capture", "a wrong graph", "sound"],
)
def test_trees_are_graphs_only_where_the_check_passes_that_way(method, fault):
    with (
        a_new_card(fits=[MEDIAN]) as card,
        mock.patch.object(facade.cuda.Stream, method, fault),
        warnings.catch_warnings(action="error"),
    ):
        probe.verdict_on(0)
        card.totals.clear()
        assert content(fitted("cuda")) == content(fitted("cpu"))
        assert card.totals["graph_launches"] == (0 if fault else 2)
