import pytest

from tests import devices


@pytest.fixture
def gpu():
    with devices.a_gpu():
        yield


@pytest.fixture(params=devices.profiles())
def each_gpu(request):
    with devices.a_gpu(request.param):
        yield
