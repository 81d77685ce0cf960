import pytest

from tests.kernels.cases import Case, numbers
from tests.tables import mixed

CASES = {
    "several ranges a warp": Case(
        numbers(12_000, 1), grow_policy="depthwise", n_estimators=1, max_depth=2, evaluated=True
    ),
    "every segment, and other permutations": Case(
        mixed(), grow_policy="lossguide", max_leaves=6, boosting_type="ordered", evaluated=True
    ),
    "one row": Case(numbers(1), grow_policy="depthwise"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_rows_of_nodes_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["split_rows"] and twins.calls["find_leaves"]
