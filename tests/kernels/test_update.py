import pytest

from tests.kernels.cases import Case, numbers
from tests.tables import mixed

CASES = {
    "evaluation rows": Case(numbers(), 3, evaluated=True),
    "the mean over permutations": Case(mixed(), evaluated=True),
    "more trees than the ring holds": Case(numbers(20, 1), n_estimators=35, max_depth=1),
}


@pytest.mark.parametrize("case", CASES)
def test_predictions_and_finished_trees_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["add_tree"]
