from unittest import mock

import pytest

from tests.kernels.cases import Case, one_hots

CASES = {
    "symmetric": Case(one_hots(8_200), 3, n_estimators=1, max_depth=2, max_bin=16),
}


@pytest.mark.parametrize("case", CASES)
def test_shared_bundles_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["find_clashes"] and twins.calls["decode_histograms"]


@pytest.mark.parametrize("n_bytes", [1 << 30, 50_000])
def test_shared_bundles_of_nodes_and_feature_batches_equal_their_twins(twins, n_bytes):
    case = Case(one_hots(), grow_policy="depthwise", boosting_type="ordered", n_estimators=1)
    with mock.patch.multiple("gpuboost.engine.planning", BUNDLING_ROWS=0, HISTOGRAM_BYTES=n_bytes):
        case.fit(rotated_splits=True, max_bin=12)
    assert twins.calls["decode_histograms"]
