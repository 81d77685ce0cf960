import numpy as np
import pytest

from tests.kernels.cases import Case, numbers, with_target

CASES = {
    "squared error": Case(numbers(), weighted=True),
    "two targets": Case(with_target(numbers(), lambda y: np.column_stack([y, y * y]))),
    "huber": Case(numbers(), loss="huber"),
    "quantiles": Case(numbers(), loss="quantile", quantile=[0.1, 0.9]),
    "poisson": Case(with_target(numbers(), np.exp), loss="poisson"),
    "gamma": Case(with_target(numbers(), np.exp), loss="gamma"),
    "tweedie": Case(with_target(numbers(), lambda y: y.clip(0)), loss="tweedie"),
    "gaussian": Case(numbers(), loss="gaussian", newton_steps=2),
    "log loss": Case(numbers(), 2, boosting_type="ordered"),
    "softmax": Case(numbers(), 5, weighted=True, newton_steps=2),
    "exponential": Case(numbers(), 2, loss="exponential"),
    "savage": Case(numbers(), 2, loss="savage"),
    "a function of the user": Case(numbers(), weighted=True, loss=lambda y, raw: (raw - y, 1.0)),
}


@pytest.mark.parametrize("case", CASES)
def test_gradients_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["gradients"]
