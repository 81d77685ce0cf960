import pytest

from tests.kernels.cases import Case, numbers
from tests.tables import mixed

CASES = {
    "a side for missing values": Case(numbers(400, missing=0.2)),
    "one-hot cells": Case(mixed(), 3),
    "empty siblings": Case(numbers(30), boosting_type="ordered", max_depth=6, n_estimators=1),
}


@pytest.mark.parametrize("case", CASES)
def test_candidate_sums_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["scan"]
