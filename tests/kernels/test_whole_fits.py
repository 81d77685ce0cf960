import pytest
from sklearn.datasets import load_digits

from gpuboost.devices import probe
from tests.kernels.cases import Case, numbers
from tests.tables import content, mixed


def assert_same_on_both(case):
    on_gpu, on_cpu = case.fit(device="cuda"), case.fit(device="cpu")
    assert (on_gpu.device_, on_cpu.device_) == ("cuda:0", "cpu")
    assert content(on_gpu) == content(on_cpu)
    assert on_gpu.evals_result_ == on_cpu.evals_result_


@pytest.mark.parametrize("task", ["regression", 2, 3, "ranking"])
@pytest.mark.parametrize("boosting_type", ["plain", "ordered"])
def test_the_gpu_gives_the_model_of_the_cpu(each_gpu, task, boosting_type):
    derived = {"max_ctr_complexity": 3, "rotated_splits": True, "max_bin": 60}
    assert_same_on_both(
        Case(
            mixed(),
            task,
            weighted=True,
            evaluated=True,
            boosting_type=boosting_type,
            n_estimators=4,
            **derived,
        )
    )


def test_they_agree_after_the_pool_is_refreshed(gpu):
    assert_same_on_both(
        Case(mixed(150), n_estimators=28, max_depth=2, max_ctr_complexity=3, rotated_splits=True)
    )


def test_they_agree_on_handwritten_digits(gpu):
    X, y = load_digits(return_X_y=True)
    assert_same_on_both(Case((X, y * 1.0), 10, grow_policy="depthwise", subsample=0.8))


def test_a_loss_written_with_array_operations_runs_on_device_arrays(gpu):
    import cupy

    kinds = set()

    def squared(y, raw):
        kinds.add(type(raw))
        return raw - y, 1.0

    assert_same_on_both(Case(numbers(), boosting_type="ordered", loss=squared))
    assert cupy.ndarray in kinds


def test_an_array_on_the_device_gives_the_same_model(gpu):
    import cupy

    X, y = numbers(missing=0.1)
    on_device = Case((cupy.asarray(X), cupy.asarray(y)), rotated_splits=True).fit()
    assert content(on_device) == content(Case((X, y), rotated_splits=True).fit(device="cpu"))


def test_single_launches_give_the_same_model_as_a_graph(gpu, monkeypatch):
    monkeypatch.setitem(probe.memory.verdicts, 0, probe.Verdict(graphs=False))
    assert_same_on_both(Case(mixed(), 2, evaluated=True, boosting_type="ordered"))
