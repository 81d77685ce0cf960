import numpy as np
import pytest

from tests.kernels.cases import Case
from tests.tables import mixed

CASES = {
    "pairs and triples": Case(
        mixed(), max_ctr_complexity=3, evaluated=True, n_estimators=4, max_bin=16
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_levels_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["count_keys"] and twins.calls["pair_keys"]


def test_keys_are_counted_and_numbered_as_numpy_does(either):
    keys = np.random.default_rng(0).integers(-300, 300, 1_500) << 20  # which collide in a table
    distinct, places = np.unique(keys, return_inverse=True)
    count, levels = either.zeros((1,), np.int64), either.number_keys(either.put(keys), 600)
    either.count_keys(either.put(keys), count)
    assert either.get(count) == either.get(levels.n_keys) == len(distinct)
    assert np.array_equal(either.get(levels.ids), places)
    assert np.array_equal(either.get(levels.keys)[: len(distinct)], distinct)
