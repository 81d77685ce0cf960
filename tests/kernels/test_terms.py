from itertools import islice

import numpy as np
import pytest
import scipy.sparse

from gpuboost.backends.cpu import CpuBackend
from gpuboost.cluster.shard import Shard
from gpuboost.cluster.workers import ALONE
from gpuboost.dataset.examples import Examples
from gpuboost.features.ridge import STRENGTH, Ridge
from tests.kernels.cases import Case
from tests.tables import embedded, reviews


@pytest.mark.parametrize("case", [Case(reviews(100), weighted=True), Case(embedded(60, 5), 3)])
def test_term_sums_equal_their_twins(twins, case):
    case.fit(n_estimators=1)
    assert twins.calls["term_sums"]


@pytest.mark.parametrize("in_time", [False, True])
def test_each_fit_reaches_the_ridge_regression_of_the_rows_that_it_sees(in_time):
    rng = np.random.default_rng(0)
    X = (rng.integers(-127, 128, (300, 6)) * (rng.random((300, 6)) < 0.5)).astype(np.int8)
    y, weights = rng.normal(size=300) + X[:, 0] / 50, rng.exponential(size=300)
    train = Examples(Shard.of(ALONE, 300), y[:, None], weights)
    ridge = Ridge(CpuBackend(1), train, scipy.sparse.csr_array(X), in_time)
    found, X = list(islice(ridge.steps(y), 8))[-1], X * 1.0
    for fit in (4, 15):
        folds = np.arange(300) // 20
        w = train.weights * (folds < fit if in_time else folds != fit)
        gram = X.T * w @ X + STRENGTH * np.mean(X[X != 0] ** 2) * np.eye(6)
        expected = np.linalg.solve(gram, X.T * w @ (y - np.average(y, weights=w)))
        assert found[:, fit] == pytest.approx(expected, abs=1e-6)
