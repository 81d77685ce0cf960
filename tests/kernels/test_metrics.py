import numpy as np
import pytest
from scipy.special import expit

from tests.kernels.cases import Case, numbers, with_target
from tests.tables import censored, with_gaps

CASES = {
    "regression": Case(
        numbers(),
        weighted=True,
        evaluated=True,
        loss="huber",
        eval_metric=["rmse", "mae", "mape", "r2", "pinball", "huber"],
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
        eval_metric=["log_loss", "exponential", "savage", "accuracy", "f1", "brier"],
    ),
    "four classes": Case(
        numbers(), 4, evaluated=True, eval_metric=["log_loss", "accuracy", "f1", "brier"]
    ),
    "probabilities": Case(
        with_target(numbers(), expit),
        evaluated=True,
        loss="log_loss",
        eval_metric=["log_loss", "mae"],
    ),
    "gaps": Case(with_gaps(numbers()), evaluated=True, eval_metric=["rmse", "mape"], subsample=0.6),
    **{
        f"{name} times": Case(
            censored(numbers()),
            evaluated=True,
            loss="aft",
            aft_loss_distribution=name,
            aft_loss_distribution_scale=0.1,
        )
        for name in ("normal", "logistic", "extreme")
    },
    "out of bag": Case(numbers(), 2, subsample=0.5),
}


@pytest.mark.parametrize("case", CASES)
def test_metric_sums_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["measure"]
