import pytest

from tests.kernels.cases import Case, numbers

CASES = {
    "several chunks a block": Case(numbers(70_000, 1), n_estimators=1, max_depth=2),
    "every segment": Case(numbers(1001), boosting_type="ordered", max_depth=5),
    "empty leaves": Case(numbers(9), max_depth=6),
    "too many buckets to stage": Case(numbers(2500, 1), n_estimators=1, max_depth=12, max_bin=8),
}


@pytest.mark.parametrize("case", CASES)
def test_buckets_hold_the_rows_of_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["fill_buckets"]
