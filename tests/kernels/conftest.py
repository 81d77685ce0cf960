import pytest

from gpuboost.backends.cpu import CpuBackend
from gpuboost.backends.cuda import CudaBackend
from tests.kernels.lockstep import in_lockstep


@pytest.fixture
def twins(each_gpu):
    """Every fit runs each stage on both back ends, and fails at the first array that differs."""
    with in_lockstep() as backend:
        yield backend


@pytest.fixture(params=["cpu", "cuda"])
def either(request, gpu):
    """Each back end in turn."""
    return CpuBackend(1) if request.param == "cpu" else CudaBackend(0)
