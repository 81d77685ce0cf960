import numpy as np
import pytest
from scipy.special import expit

from gpuboost.backends.structs import (
    EVERYTHING,
    Distribution,
    Draws,
    Gradient,
    Gradients,
    Models,
    Objective,
    Rows,
    Summary,
)
from gpuboost.runtime.float32 import narrowed
from tests.kernels.cases import Case, numbers, with_target
from tests.tables import censored, floats_with_nan

AFT = {"loss": "aft", "aft_loss_distribution_scale": 0.3}
CASES = {
    "squared error": Case(numbers(), weighted=True),
    "two targets": Case(with_target(numbers(), lambda y: np.column_stack([y, y * y]))),
    "huber": Case(numbers(), loss="huber"),
    "quantiles": Case(numbers(), loss="quantile", quantile=[0.1, 0.9]),
    "an outer quantile": Case(numbers(), loss="quantile", quantile=0.99),
    "poisson": Case(with_target(numbers(), np.exp), loss="poisson"),
    "gamma": Case(with_target(numbers(), np.exp), loss="gamma"),
    "tweedie": Case(with_target(numbers(), lambda y: y.clip(0)), loss="tweedie"),
    "gaussian": Case(numbers(), loss="gaussian", newton_steps=2),
    "log loss": Case(numbers(), 2, boosting_type="ordered"),
    "softmax": Case(numbers(), 5, weighted=True, newton_steps=2),
    "exponential": Case(numbers(), 2, loss="exponential"),
    "savage": Case(numbers(), 2, loss="savage"),
    "a normal time": Case(censored(numbers()), **AFT, weighted=True, boosting_type="ordered"),
    "a logistic time": Case(censored(numbers()), **AFT, aft_loss_distribution="logistic"),
    "an extreme time": Case(
        censored(numbers()), **AFT, aft_loss_distribution="extreme", newton_steps=2
    ),
    "probabilities": Case(with_target(numbers(), expit), loss="log_loss", boosting_type="ordered"),
    "gaps": Case(floats_with_nan(numbers()), boosting_type="ordered"),
    "gaps in quantiles": Case(floats_with_nan(numbers()), loss="absolute_error"),
    "gaps in a function": Case(floats_with_nan(numbers()), loss=lambda y, raw: (raw - y, 1.0)),
    "a function that gives denormals": Case(
        numbers(), loss=lambda y, raw: ((raw - y) * 10 ** (-34 - 4 * y), 1e-39)
    ),
    "a function of the user": Case(numbers(), weighted=True, loss=lambda y, raw: (raw - y, 1.0)),
}


@pytest.mark.parametrize("case", CASES)
def test_gradients_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["gradients"]


PARAMETERS = {kind: [1e-30, 0.5] for kind in Gradient} | {Gradient.TWEEDIE: [1.0000001, 1.9]}
OBJECTIVES = [
    *(one for one in PARAMETERS.items() if one[0] not in (Gradient.GIVEN, Gradient.CENSORED)),
    *((Gradient.CENSORED, [distribution] * 2) for distribution in Distribution),
]


@pytest.mark.parametrize(("kind", "parameters"), OBJECTIVES)
def test_no_extreme_row_parts_the_twins(twins, kind, parameters):
    """A GPU flushes float32 denormals and a CPU keeps them, so none may reach a result."""
    rng, n = np.random.default_rng(0), 4_096

    def spread(low, high, *shape):
        return narrowed(rng.choice([-1, 1], shape) * 10 ** rng.uniform(low, high, shape))

    raw = np.where(rng.random((2, n)) < 0.6, spread(0.5, 2.2, 2, n), spread(-31, 31, 2, n))
    y = np.abs(spread(-31, 9, 1, n))
    if kind in (Gradient.LOGISTIC, Gradient.SOFTMAX, Gradient.EXPONENTIAL, Gradient.SAVAGE):
        y = np.float32(y > 1e-10)
    if kind == Gradient.CENSORED:
        y = np.sort(
            np.where(rng.random((2, n)) < 0.8, spread(-3, 2, 2, n), spread(-31, 31, 2, n)), 0
        )
        y[1, ::5] = y[0, ::5]
    rows = Rows(y, np.abs(spread(-20, 9, n)), True, len(y), n, n)
    models = Models(np.array([[0, n, n, 0]]), raw, np.zeros((2, 0)), 1, 1, 0, 2, n, 0, n)
    out = Gradients(np.zeros_like(raw), np.zeros_like(raw), np.zeros(len(Summary), np.int64))
    draws = Draws(np.zeros(1, np.int64), 0, EVERYTHING, EVERYTHING, EVERYTHING, 0)
    twins.gradients(Objective(np.float32(parameters), int(kind)), rows, models, out, draws, False)
    sizes = np.abs([out.g, out.h])
    assert sizes.any() and ((sizes == 0) | ((sizes >= 1e-30) & (sizes <= 1e30))).all()
