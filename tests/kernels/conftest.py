import pytest

from tests.kernels.lockstep import in_lockstep


@pytest.fixture
def twins(each_gpu):
    """Every fit runs each stage on both back ends, and fails at the first array that differs."""
    with in_lockstep() as backend:
        yield backend
