from unittest import mock

import numpy as np
import pytest

from tests.kernels.cases import Case, numbers, with_target

CASES = {
    "one row": Case(numbers(1)),
    "33 features": Case(numbers(150, 33), n_estimators=1),
    "tiles of 8": Case(numbers(150, 7), boosting_type="ordered"),
    "tiles of 16": Case(numbers(2100, 13), n_estimators=1),
    "tiles of 32": Case(numbers(150, 28), 3, n_estimators=1),
    "a narrower last tile": Case(numbers(3_000, 44), 2, n_estimators=1, max_depth=2, max_bin=16),
    "counts for hessians": Case(
        with_target(numbers(), lambda y: np.c_[y, y * y, -y]), subsample=0.7
    ),
    "all missing": Case(numbers(40, missing=1.0)),
    "empty leaves": Case(numbers(9), max_depth=6),
}


@pytest.mark.parametrize("case", CASES)
def test_histograms_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["build_histograms"]


def test_more_rows_than_one_flush_holds_do_not_overflow(twins):
    """Each block adds the largest hessian to one cell until 32 bits would wrap."""
    n_rows = twins.gpu.shapes.n_sms * 70_000
    X = (np.arange(n_rows) % 1000 == 0).astype(np.float32)[:, None]
    heavy = lambda y, raw: (raw - y, 1.9999)  # noqa: E731
    model = Case(
        (X, X[:, 0]), n_estimators=1, max_depth=1, learning_rate=1.0, reg_lambda=0, loss=heavy
    ).fit()
    assert np.ptp(model.predict(X[:2])) == pytest.approx(1 / 1.9999, rel=1e-5)


@pytest.mark.parametrize("boosting_type", ["plain", "ordered"])
def test_feature_groups_without_subtraction_equal_their_twins(twins, boosting_type):
    with mock.patch("gpuboost.engine.planning.HISTOGRAM_BYTES", 50_000):
        Case(numbers(150, 7), n_estimators=1, boosting_type=boosting_type).fit()
    assert twins.calls["build_histograms"] > twins.calls["partition"]
