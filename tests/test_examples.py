import re

import pytest

from examples import demo
from examples.flights import late_arrivals
from tests.cards import has_card
from tests.tables import content


def test_the_demo_learns_something(capsys):
    demo.main(n_train=8_000, n_test=4_000, n_trees=30)
    assert float(re.search(r"AUC (\S+)", capsys.readouterr().out)[1]) > 0.62


@pytest.mark.parametrize("boosting_type", ["plain", "ordered"])
def test_on_the_demos_flights_the_gpu_gives_the_model_of_the_cpu(gpu, boosting_type):
    """All of the demo's fit on a card, and a slice of it on the emulator."""
    n_rows, n_trees = (demo.N_TRAIN, demo.N_TREES) if has_card() else (2_000, 3)
    X, y = (rows[:n_rows] for rows in late_arrivals())
    model = demo.untrained(n_trees).set_params(boosting_type=boosting_type)
    on_gpu, on_cpu = (content(model.set_params(device=d).fit(X, y)) for d in ("cuda", "cpu"))
    assert on_gpu == on_cpu
