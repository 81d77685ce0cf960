import numpy as np
import pytest

from gpuboost import GPUBoostRegressor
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


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("level", [0.07, 0.5, 0.83])
def test_a_leaf_is_numpys_quantile_of_its_rows(either, level, weighted):
    rng = np.random.default_rng(0)
    side = np.arange(402) % 2
    y, weights = (
        rng.exponential(size=402) + 0.9 * side,
        rng.uniform(0.1, 3, 402) if weighted else np.ones(402),
    )
    model = GPUBoostRegressor(
        loss="quantile",
        quantile=level,
        quantile_shift=0,
        n_estimators=1,
        learning_rate=1,
        reg_lambda=0,
        device=either.name,
    )
    expected = [
        np.quantile(y[side == s], level, weights=weights[side == s], method="inverted_cdf")
        for s in (0, 1)
    ]
    assert model.fit(side[:, None], y, weights).predict([[0], [1]]) == pytest.approx(
        np.array(expected), abs=1e-6
    )
