import pytest

from tests.kernels.cases import Case, numbers
from tests.tables import mixed

CASES = {
    "rows not a multiple of four": Case(numbers(203), evaluated=True),
    "other views": Case(mixed(), boosting_type="ordered"),
    "leaves of two bytes, counted in global memory": Case(
        numbers(400, 1),
        n_estimators=1,
        max_depth=11,
        max_bin=8,
        boosting_type="ordered",
        evaluated=True,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_leaves_of_rows_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["partition"] and twins.calls["route"]
