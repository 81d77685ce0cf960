import pytest

from tests import cards


@pytest.fixture
def gpu():
    with cards.a_gpu():
        yield


@pytest.fixture(params=cards.profiles())
def each_gpu(request):
    with cards.a_gpu(request.param):
        yield
