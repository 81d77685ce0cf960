import json

import numpy as np
import pandas as pd
import pytest

from tests.kernels.cases import Case


@pytest.mark.parametrize(
    ("values", "conditions"),
    [
        ([1.0, 2.0], ["x <= 1.5 or missing"]),
        ([np.nan, 2.0], ["x is missing"]),
        (["ash", "oak"], ["x is 'ash'"]),
        (
            pd.to_datetime(["2020-01-06", "2026-07-06"]),
            ["x (instant) <= 2023-04-06T12:00:00 or missing"],
        ),
    ],
)
def test_the_json_dump_states_a_split_in_words(values, conditions, tmp_path):
    table = pd.DataFrame({"x": list(values) * 50}), np.array([0.0, 8.0] * 50)
    exact = {"learning_rate": 1.0, "reg_lambda": 0, "random_strength": 0}
    Case(table, n_estimators=1, max_depth=1, **exact).fit().model_.export_json(tmp_path / "m.json")
    dump = json.loads((tmp_path / "m.json").read_text())
    (tree,) = dump["trees"]
    assert [tree["if"]] == conditions
    assert dump["bias"] == [4]
    assert (tree["then"], tree["else"]) == tuple({"value": [v], "weight": 50} for v in (-4, 4))
