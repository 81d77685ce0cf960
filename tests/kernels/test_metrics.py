import numpy as np
import pytest

from tests.kernels.cases import Case, numbers, with_target

CASES = {
    "regression": Case(
        numbers(),
        weighted=True,
        evaluated=True,
        loss="huber",
        eval_metric=["rmse", "mae", "r2", "pinball", "huber"],
    ),
    "quantiles": Case(numbers(), evaluated=True, loss="quantile", quantile=[0.4, 0.6]),
    "deviances": Case(
        with_target(numbers(), np.exp),
        evaluated=True,
        loss="tweedie",
        eval_metric=["poisson_deviance", "gamma_deviance", "tweedie_deviance", "rmse"],
    ),
    "gaussian": Case(numbers(), evaluated=True, loss="gaussian"),
    "two classes": Case(
        numbers(),
        2,
        weighted=True,
        evaluated=True,
        eval_metric=["log_loss", "exponential", "savage", "accuracy", "f1", "auc"],
    ),
    "four classes": Case(numbers(), 4, evaluated=True, eval_metric=["log_loss", "accuracy", "f1"]),
    "ranking": Case(
        numbers(), "ranking", weighted=True, evaluated=True, eval_metric=["ndcg", "ndcg@3"]
    ),
    "out of bag": Case(numbers(), 2, subsample=0.5),
}


@pytest.mark.parametrize("case", CASES)
def test_metric_sums_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["measure"] or twins.calls["measure_ndcg"]
