import numba
import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, root_mean_squared_error

from gpuboost.runtime import float32, hashing
from tests.kernels.cases import Case, numbers, with_target
from tests.tables import censored, floats_with_nan, mixed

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
    "gaps": Case(
        floats_with_nan(numbers()), evaluated=True, eval_metric=["rmse", "mape"], subsample=0.6
    ),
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
    "weighted classes out of bag": Case(mixed(), 3, weighted=True, subsample=0.5),
    "huge and tiny errors": Case(
        with_target(numbers(), lambda y: np.c_[y**15, np.exp(30 * y)]),
        weighted=True,
        evaluated=True,
        eval_metric=["rmse", "mape", "pinball"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_metric_sums_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["measure"]


@pytest.mark.parametrize(
    ("function", "exact", "x"),
    [
        (float32.log32, np.log, np.geomspace(1e-30, 1e30, 5_001)),
        (float32.log1p32, np.log1p, np.geomspace(1e-30, 1e5, 5_001)),
        (float32.softplus32, lambda x: np.logaddexp(x, 0), np.linspace(-60, 60, 5_001)),
        (float32.exp_bend32, lambda x: np.expm1(x) - x, np.geomspace(1e-6, 60, 5_001)),
        (float32.exp_bend32, lambda x: np.expm1(x) - x, -np.geomspace(1e-6, 60, 5_001)),
    ],
)
def test_the_float32_functions_of_metrics_keep_six_digits(function, exact, x):
    x = x.astype(np.float32)
    found = numba.njit(lambda values: [function(value) for value in values])(x)
    assert found == pytest.approx(exact(x.astype(np.float64)), rel=1e-6, abs=0)


@pytest.mark.parametrize("task", ["regression", 3])
def test_the_out_of_bag_gain_is_that_of_the_rows_that_the_tree_left_out(task):
    case = Case(numbers(400), task, weighted=True, subsample=0.5, has_time=True, device="cpu")
    estimator, X, y, arguments = case.call(random_state=0)
    model = estimator.fit(X, y, **arguments)
    with np.errstate(over="ignore"):
        key = hashing.draw(hashing.stream(0, hashing.Purpose.ROUNDING, 1), 0)
    out = hashing.draw(key, np.arange(400)) >= 2**63
    stages, score = model.staged_predict, root_mean_squared_error
    if task == 3:
        stages, score = model.staged_predict_proba, log_loss
    weights = arguments["sample_weight"][out]
    before, after = (score(y[out], one, sample_weight=weights) for one in stages(X[out]))
    assert model.oob_improvement_[1] == pytest.approx(before - after, abs=1e-6)
