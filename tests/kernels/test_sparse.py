from unittest import mock

import pytest

from tests.kernels.cases import Case, with_outlier, with_target
from tests.tables import sparse_table

CASES = {
    "nothing dense": Case(sparse_table(dense=0), evaluated=True),
    "ordered classes": Case(
        sparse_table(), 3, weighted=True, boosting_type="ordered", n_estimators=1
    ),
    "depthwise, beside categories": Case(
        sparse_table(), evaluated=True, grow_policy="depthwise", cat_features=[13], has_time=False
    ),
    "a wide tree": Case(with_target(sparse_table(2_100, 105), with_outlier), n_estimators=1),
}


@pytest.mark.parametrize("case", CASES)
def test_sparse_histograms_and_splits_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["add_sparse_histograms"]


def test_feature_batches_that_cut_the_sparse_features_equal_their_twins(twins):
    with mock.patch("gpuboost.engine.planning.HISTOGRAM_BYTES", 50_000):
        Case(sparse_table(), n_estimators=1).fit()
    assert twins.calls["add_sparse_histograms"] > twins.calls["partition"]
