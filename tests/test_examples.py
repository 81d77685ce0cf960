import re

import pytest

from examples import demo
from examples.flights import late_arrivals
from gpuboost import GPUBoostClassifier
from tests.tables import content


def test_the_demo_learns_something(capsys):
    demo.main(n_train=8_000, n_test=4_000, n_trees=30)
    assert float(re.search(r"AUC (\S+)", capsys.readouterr().out)[1]) > 0.62


@pytest.mark.parametrize("boosting_type", ["plain", "ordered"])
def test_on_2000_real_flights_the_gpu_gives_the_model_of_the_cpu(gpu, boosting_type):
    X, y = (rows[:2_000] for rows in late_arrivals())
    model = GPUBoostClassifier(n_estimators=3, boosting_type=boosting_type)
    on_gpu, on_cpu = (
        content(model.set_params(device=device).fit(X, y, X["distance"]))
        for device in ("cuda", "cpu")
    )
    assert on_gpu == on_cpu
