import numpy as np
import pytest

from tests.kernels.cases import Case, numbers, with_target

CASES = {
    "median": Case(numbers(), loss="absolute_error", boosting_type="ordered"),
    "three levels, weighted, in a bag": Case(
        numbers(), weighted=True, loss="quantile", quantile=[0.1, 0.5, 0.9], subsample=0.6
    ),
    "ties": Case(with_target(numbers(), np.round), loss="absolute_error"),
}


@pytest.mark.parametrize("case", CASES)
def test_leaf_quantiles_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["pick_digits"]
