import pytest
from threadpoolctl import threadpool_limits

from gpuboost.engine.run import Run


@pytest.fixture
def divisions(monkeypatch):
    """For each run with held-out rows, the offsets of its training rows and of those."""
    seen, batches = [], Run.batches

    def noted(run):
        if run.dataset.evals:
            seen.append([one.offset[:, 0] for one in run.dataset.sets])
        return batches(run)

    monkeypatch.setattr(Run, "batches", noted)
    return seen


@pytest.fixture(autouse=True)
def one_thread_for_the_peer():
    """scikit-learn's threads spin while they wait, which starves the other tests."""
    with threadpool_limits(1, "openmp"):
        yield
