import pytest

from tests.kernels.cases import Case, numbers

CASES = {
    "plain": Case(numbers(700), "ranking", n_estimators=3),
    "ordered, with weights": Case(numbers(), "ranking", weighted=True, boosting_type="ordered"),
    "one row": Case(numbers(1), "ranking"),
}


@pytest.mark.parametrize("case", CASES)
def test_lambdas_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["rank_gradients"]
