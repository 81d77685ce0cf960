"""The tests of `tests/kernels/` must fail when a kernel loses a barrier or has an index shifted."""

import re
from importlib import import_module
from unittest import mock

import pytest

from gpuboost.runtime import kernels
from tests.emulator import KernelFault, emulated
from tests.kernels import test_shap
from tests.kernels.lockstep import in_lockstep

BARRIERS = [
    (path.name, found.start())
    for path in sorted(kernels.folder().glob("*.cu*"))
    for found in re.finditer(r"__syncthreads\(\);", path.read_text())
]
USED_BY = {"reduce.cuh": "binning", "cached_sums.cuh": "quantiles"}
SHIFTS = [
    ("binning.cu", "FOR_EACH(row, n_rows)", "FOR_EACH(row, n_rows + 1)"),
    (
        "buckets.cu",
        "staged_values[place] = values[q].at[j]",
        "staged_values[place] = values[q].at[j ^ 1]",
    ),
    ("frontier.cu", "first_split + before)", "first_split + before / 2 * 2)"),
    ("bundles.cu", "bundle.place + i / 2", "bundle.place + (i + 1) / 2"),
    ("node_rows.cu", "second_place + before", "second_place + before / 2"),
    ("gradients.cu", "weight_of(rows, row)", "weight_of(rows, row + 1)"),
    ("histogram.cu", "byte = step ^ lane / 8", "byte = step | lane / 8"),
    ("histogram.cu", "odd < (mine < 8", "odd <= (mine < 8"),
    ("leaves.cu", "quad_at(leaf_of, quad)", "quad_at(leaf_of, quad + 1)"),
    ("partition.cu", "0), row)) << depth", "0), row + 1)) << depth"),
    ("scan.cu", "bin == 0) missing", "bin == 1) missing"),
    ("score.cu", "other * columns + column", "other * columns + column / 2"),
    ("statistics.cu", "first + level, first + group", "first + level, first + i"),
    ("update.cu", "i % n_outputs * n_leaves", "(i + 1) % n_outputs * n_leaves"),
]


def assert_caught(file, text):
    assert text != kernels.read(file)
    read, stage = kernels.read, USED_BY.get(file, file.removesuffix(".cu"))
    with (
        mock.patch.object(kernels, "read", lambda name: text if name == file else read(name)),
        emulated("sm_75"),
        in_lockstep(),
        pytest.raises((KernelFault, AssertionError)),
    ):
        for case in import_module(f"tests.kernels.test_{stage}").CASES.values():
            case.fit()


@pytest.mark.parametrize(("file", "at"), BARRIERS)
def test_a_lost_barrier_is_caught(file, at):
    text = kernels.read(file)
    assert_caught(file, text[:at] + text[at:].replace("__syncthreads()", "", 1))


@pytest.mark.parametrize(("file", "right", "wrong"), SHIFTS, ids=[shift[0] for shift in SHIFTS])
def test_a_shifted_index_is_caught(file, right, wrong):
    assert_caught(file, kernels.read(file).replace(right, wrong))


@pytest.mark.parametrize(
    ("case", "right", "wrong"),
    [
        ("tables of leaves, classes", "own[number * gridDim.y]", "own[number]"),
        ("depthwise, classes", "paths.earlier[node])", "0)"),
        ("tables of leaves", "(u32)codes[cell] :", "codes[cell] :"),
    ],
)
def test_a_fault_in_the_shap_kernels_is_caught(case, right, wrong):
    read, text = kernels.read, kernels.read("shap.cu")
    assert right in text
    faulty = text.replace(right, wrong)
    with (
        mock.patch.object(
            kernels, "read", lambda name: faulty if name == "shap.cu" else read(name)
        ),
        emulated("sm_75"),
        pytest.raises((KernelFault, AssertionError), match=r"shap|not equal"),
    ):
        test_shap.assert_explained_as_on_the_cpu(test_shap.CASES[case])
