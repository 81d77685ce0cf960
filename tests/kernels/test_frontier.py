from unittest import mock

import numpy as np
import pytest

from tests.kernels.cases import Case, numbers

LEAF_WISE = {"grow_policy": "lossguide", "max_depth": 32, "n_estimators": 1, "max_bin": 8}


def equal_gains():
    """Each column splits every leaf alike, so that many leaves tie."""
    X = np.arange(256)[:, None] >> np.arange(8) & 1
    return X, X @ 2.0 ** np.arange(8)


CASES = {
    "several leaves a wave": Case(numbers(400, 2), max_leaves=120, **LEAF_WISE),
    "ties": Case(equal_gains(), max_leaves=110, reg_lambda=0, random_strength=0, **LEAF_WISE),
    "a level that only some leaves may split": Case(
        numbers(), grow_policy="depthwise", max_depth=5, max_leaves=11, boosting_type="ordered"
    ),
    "more splits than threads": Case(
        numbers(900, 1), grow_policy="depthwise", max_depth=8, n_estimators=1, reg_lambda=0
    ),
    "no split at all": Case(numbers(), max_leaves=5, min_split_gain=1e9, **LEAF_WISE),
}


@pytest.mark.parametrize("case", CASES)
def test_nodes_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["open_nodes"] and twins.calls["pick_splits"]


@pytest.mark.parametrize(("n_bytes", "n_batches"), [(5_000, 1), (1_000, 3)])
def test_nodes_whose_sums_are_not_kept_equal_their_twins(twins, n_bytes, n_batches):
    with mock.patch("gpuboost.engine.planning.HISTOGRAM_BYTES", n_bytes):
        Case(numbers(), grow_policy="depthwise", max_depth=5, max_bin=8, n_estimators=1).fit()
    assert twins.calls["scan"] == n_batches * twins.calls["open_nodes"]
    assert twins.calls["open_nodes"] > twins.calls["pick_splits"]
