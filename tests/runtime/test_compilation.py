"""Real cubins from NVRTC, which needs no GPU, and what the disassembler shows in them."""

import re

import pytest

from benchmarks.sass import compiled, disassembled
from gpuboost.runtime import kernels

FILES = sorted(path.stem for path in kernels.folder().glob("*.cu"))
ARCHITECTURES = [75, 80, 90, 120]


def operations(code, architecture):
    by_kernel = disassembled(code, architecture).values()
    return " ".join(one.operation for instructions in by_kernel for one in instructions)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("file", FILES)
def test_every_kernel_compiles_without_a_spill(file, architecture):
    varies = re.search("Nodes|number_t", kernels.read(f"{file}.cu"))
    for types in [("u8", "f32"), ("u16", "f64")][: 2 if varies else 1]:
        report = compiled(kernels.source(file, *types), architecture)[1]
        spills = re.findall(r"(\d+) bytes spill stores", report)
        assert len(spills) >= len(kernels.signatures(file)) > 0
        assert set(spills) == {"0"}, report


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("file", ["histogram", "leaves"])
def test_sums_use_native_atomics(file, architecture):
    code = operations(kernels.source(file), architecture)
    assert "ATOMS.ADD" in code
    assert not re.search(r"\.CAS", code)


def test_a_compare_and_swap_loop_would_be_seen():
    code = """extern "C" __global__ void sum(double* out) {
        __shared__ double total; atomicAdd(&total, out[threadIdx.x]); out[0] = total; }"""
    assert re.search(r"\.CAS", operations(code, 90))
