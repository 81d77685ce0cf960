"""What does not change a table's meaning does not change a default fit's loss by much."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

from gpuboost import GPUBoostClassifier, GPUBoostRegressor

N_TRAIN, N_TEST = 500, 3_000
SIGNALS = {
    "a line": lambda X: X["a"] + X["b"],
    "a step at zero": lambda X: 3.0 * (X["sign"] > 0),
    "a product": lambda X: X["a"] * np.sign(X["b"]) + X["b"],
    "a wave in a count": lambda X: 1.5 * np.sin(X["count"] / 4),
    "levels": lambda X: 2 * np.cos(2 * X["kind"].cat.codes) + X["a"] / 2,
    "a skewed amount": lambda X: np.log(X["amount"]) - (X["b"] > 1),
}
COLUMNS = ["a", "b", "sign", "count", "amount", "kind"]
TABLES = [(signal, task) for signal in SIGNALS for task in ("values", "classes")]


@cache
def table(signal, task):
    n, rng = N_TRAIN + N_TEST, np.random.default_rng(TABLES.index((signal, task)))
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"]).assign(
        sign=rng.choice([-2.0, -1, 1, 2], n),
        count=rng.integers(0, 40, n) * 1.0,
        amount=rng.lognormal(size=n),
        kind=pd.Categorical(rng.choice([*"pqrstu"], n)),
    )
    y = (SIGNALS[signal](X) + rng.normal(size=n)).to_numpy()
    return X, y if task == "values" else y > np.median(y)


def loss_of(model, X, y, order=slice(None)):
    with warnings.catch_warnings(action="ignore"):
        model.fit(X[:N_TRAIN].iloc[order], y[:N_TRAIN][order])
    if y.dtype == bool:
        return log_loss(y[N_TRAIN:], model.predict_proba(X[N_TRAIN:]))
    return root_mean_squared_error(y[N_TRAIN:], model.predict(X[N_TRAIN:]))


def our_loss(X, y, order=slice(None)):
    model = GPUBoostClassifier if y.dtype == bool else GPUBoostRegressor
    return loss_of(model(n_jobs=1), X, y, order)


def changed_losses(X, y, rng):
    for column in COLUMNS:
        yield f"sorted by {column}", our_loss(X, y, np.argsort(X[column][:N_TRAIN].to_numpy()))
    yield "sorted by the target", our_loss(X, y, np.argsort(y[:N_TRAIN], kind="stable"))
    numbers = X[COLUMNS[:-1]]
    yield "shifted", our_loss(X.assign(**numbers + rng.choice([-1e6, 3, 1e9], 5)), y)
    yield "rescaled", our_loss(X.assign(**numbers * rng.choice([-1, 1e-20, 1e12], 5)), y)
    if y.dtype != bool:
        yield "a shifted target", our_loss(X, y + 1e8)
        yield "a rescaled target", our_loss(X, y * -1e-7) / 1e-7
    yield "one-hot", our_loss(pd.get_dummies(X), y)
    for cell in (np.nan, -9e15):
        spoilt = X.copy()
        for column in COLUMNS[:-1]:
            spoilt.loc[rng.integers(N_TRAIN), column] = cell
        yield f"a cell of {cell}", our_loss(spoilt, y)


@pytest.mark.parametrize(("signal", "task"), TABLES)
def test_a_default_fit_is_about_as_good_in_every_form_of_a_table(signal, task):
    X, y = table(signal, task)
    peer = HistGradientBoostingRegressor if task == "values" else HistGradientBoostingClassifier
    usual, peers = our_loss(X, y), loss_of(peer(), X, y)
    losses = dict(changed_losses(X, y, np.random.default_rng(0)))
    assert {name: loss for name, loss in losses.items() if abs(loss / usual - 1) > 0.07} == {}
    assert max(losses.values()) < 1.03 * peers
