"""Real cubins from NVRTC, which needs no GPU, and what the disassembler shows in them."""

import io
import re
import subprocess
from importlib.metadata import files

import pytest

from gpuboost.runtime import kernels

FILES = sorted(path.stem for path in kernels.folder().glob("*.cu"))
ARCHITECTURES = [75, 80, 90, 120]


def compiled(code, architecture):
    """The cubin, and the assembler's report."""
    from cupy.cuda.compiler import _NVRTCProgram

    log = io.StringIO()
    options = (*kernels.OPTIONS, "-ftz=true", f"-arch=sm_{architecture}", "--ptxas-options=-v")
    cubin = _NVRTCProgram(code, "kernel.cu", method="cubin").compile(options, log)[0]
    return cubin + b"\0", log.getvalue()  # CuPy drops the last byte


def instructions(code, architecture, folder):
    (folder / "kernel.cubin").write_bytes(compiled(code, architecture)[0])
    tool = next(f for f in files("nvidia-cuda-nvdisasm") if f.name == "nvdisasm").locate()
    return subprocess.check_output([tool, "-c", folder / "kernel.cubin"], text=True)


@pytest.fixture(autouse=True)
def no_driver_cache(monkeypatch):
    """A cached compilation reports nothing."""
    monkeypatch.setenv("CUDA_CACHE_DISABLE", "1")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("file", FILES)
def test_every_kernel_compiles_without_a_spill(file, architecture):
    varies = re.search("leaf_t|number_t", kernels.read(f"{file}.cu"))
    for types in [("u8", "f32"), ("u16", "f64")][: 2 if varies else 1]:
        report = compiled(kernels.source(file, *types), architecture)[1]
        spills = re.findall(r"(\d+) bytes spill stores", report)
        assert len(spills) >= len(kernels.signatures(file)) > 0
        assert set(spills) == {"0"}, report


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("file", ["histogram", "leaves"])
def test_sums_use_native_atomics(file, architecture, tmp_path):
    code = instructions(kernels.source(file), architecture, tmp_path)
    assert "ATOMS.ADD" in code
    assert not re.search(r"\.CAS", code)


def test_a_compare_and_swap_loop_would_be_seen(tmp_path):
    code = """extern "C" __global__ void sum(double* out) {
        __shared__ double total; atomicAdd(&total, out[threadIdx.x]); out[0] = total; }"""
    assert re.search(r"\.CAS", instructions(code, 90, tmp_path))
