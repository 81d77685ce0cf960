import numpy as np
import pytest

from tests.kernels.cases import Case, numbers, with_target
from tests.tables import mixed


def coded():
    """`mixed` as one matrix, its last two columns holding category numbers."""
    X, y = mixed()
    X["colour"], X["shop"] = (X[name].factorize()[0] for name in ("colour", "shop"))
    return X.to_numpy(np.float64), y


LONG = {"n_estimators": 30, "max_depth": 5}
CASES = {
    "combinations and pairs": Case(
        coded(), cat_features=[3, 4], max_ctr_complexity=3, rotated_splits=True, **LONG
    ),
    "depthwise, float32": Case(
        numbers(missing=0.1, dtype=np.float32), 2, grow_policy="depthwise", **LONG
    ),
    "softmax": Case(numbers(), 3),
    "exp": Case(with_target(numbers(), np.exp), loss="poisson"),
    "sorted": Case(numbers(), loss="quantile", quantile=[0.45, 0.5, 0.55], **LONG),
    "probabilities": Case(with_target(numbers(), lambda y: (y > 0) * 0.8), loss="log_loss"),
    "gaussian": Case(numbers(), loss="gaussian"),
}


@pytest.mark.parametrize("case", CASES)
def test_prediction_on_the_device_equals_the_cpu(each_gpu, case):
    import cupy

    model, X = CASES[case].fit(device="cpu").model_, CASES[case].table[0].copy()
    X[::7, -1] = 99  # for a category, a level never seen
    X[::5, 2] = np.nan  # in a column that may have had no gap
    methods = [model.predict, model.predict_raw] + [model.predict_proba] * (
        model.classes is not None
    )
    for method in methods:
        np.testing.assert_array_equal(method(cupy.asarray(X)).get(), method(X), strict=True)
